"""From a dataset's diagnoses to a disease map."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from ckd_core.embeddings.consensus import resample
from ckd_core.embeddings.cooccurrence import Cooccurrence
from ckd_core.embeddings.corpus import MIN_CODES, Corpus, write_corpus
from ckd_core.embeddings.embedding import Embedding
from ckd_core.embeddings.layout import lay_out
from ckd_core.embeddings.method import DIMENSIONS, NEGATIVE_SAMPLES, WINDOW, MapMethod
from ckd_core.embeddings.tree import Tree, davies_bouldin_curve, grow_tree, unit_length
from ckd_core.progress import Progress, portion, silent
from ckd_core.records.dataset import Dataset, scratch_folder
from ckd_core.statistics.arrays import FloatArray
from ckd_core.terminology.codes import chapter, describe

_FIRST_RATE, _LAST_RATE = 0.025, 0.0001
_TOKEN_BUDGET = 20_000_000
_MAX_EPOCHS = 50


def epochs_for(tokens: int) -> int:
    """Many passes over a small corpus and one over a huge one, for about the same amount of learning."""
    return min(_MAX_EPOCHS, math.ceil(_TOKEN_BUDGET / tokens))


def skip_gram(seed: int, sentences: Iterable[list[int]] | None = None, epochs: int = 1) -> Any:
    """gensim's word2vec, trained on the sentences if there are any."""
    from gensim.models import Word2Vec

    shape = {"sg": 1, "vector_size": DIMENSIONS, "window": WINDOW, "negative": NEGATIVE_SAMPLES, "min_count": 1}
    # With a second worker, the order of updates and so the vectors would differ from run to run.
    return Word2Vec(sentences, epochs=epochs, workers=1, seed=seed, **shape)


def learn_vectors(corpus: Corpus, seed: int, progress: Progress) -> FloatArray:
    """A vector for each code, learnt by predicting the other codes in its records: skip-gram (Mikolov 2013).

    The mean vector is removed. Negative sampling pushes all vectors one way, which would make any two rare codes look
    alike.
    """
    model = skip_gram(seed)
    counts = {str(row): int(records) for row, records in enumerate(corpus.vocabulary.records)}
    model.build_vocab_from_freq(counts)

    epochs = epochs_for(corpus.tokens)
    done = 0.0
    for epoch in range(epochs):
        for batch in corpus.batches():
            progress(done, f"Learning which diagnoses go together: pass {epoch + 1} of {epochs}")
            tokens = "".join(batch).count(" ") + len(batch)
            start, done = done, min(1.0, done + tokens / (epochs * corpus.tokens))
            first, last = np.interp([start, done], [0, 1], [_FIRST_RATE, _LAST_RATE])
            # Split as they are read: so many lists at once would keep the garbage collector busy.
            records = map(str.split, batch)
            model.train(records, total_examples=len(batch), epochs=1, start_alpha=first, end_alpha=last)

    vectors = np.asarray(model.wv[list(counts)], dtype=np.float64)
    return np.asarray(vectors - vectors.mean(axis=0))


def learn_embedding(
    dataset: Dataset,
    seed: int = 0,
    progress: Progress = silent,
    *,
    method: MapMethod = MapMethod.CONSENSUS,
    until: pd.DataFrame | None = None,
    with_map: bool = True,
    before_all_cores: Callable[[], object] = lambda: None,
) -> Embedding:
    """Learn vectors, clusters and a map from which codes share a record.

    Descriptions and chapters are added afterwards, as labels. Only the consensus uses a code's ICD category.
    `until` (person, date) limits each listed person to records up to that date, and everyone else to the latest of
    those dates. Undated codes, as in a baseline table, are kept. Without `with_map`, x and y are NaN.
    Skip-gram takes one core. `before_all_cores` is called after it, for a caller that has other work to finish first.
    """
    progress(0.0, "Gathering each record's diagnoses")
    with scratch_folder(dataset.folder) as scratch:
        corpus = write_corpus(dataset, scratch, until)
        vocabulary = corpus.vocabulary
        vectors = learn_vectors(corpus, seed, portion(progress, 0.05, 0.55))
        before_all_cores()
        levels = ckd_levels = papers_vectors = None
        if method == MapMethod.CONSENSUS:
            company, papers_vectors = Cooccurrence(corpus), vectors
            vectors = unit_length(np.hstack([unit_length(vectors), unit_length(company.vectors())]))
            resamples = resample(company, seed, portion(progress, 0.55, 0.75))
            levels = resamples.levels(np.arange(len(vectors)), corpus.by_patient())
            if vocabulary.with_ckd.sum() >= MIN_CODES:
                ckd_levels = resamples.levels(np.flatnonzero(vocabulary.with_ckd), corpus.by_patient())
        progress(0.75, "Grouping the codes into clusters")
        tree = grow_tree(vectors, vocabulary.records.to_numpy(), corpus.entries())
        ckd_tree = _ckd_tree(corpus, vectors)
    k_curve = davies_bouldin_curve(tree, vectors)

    progress(0.8, "Laying out the map")
    x, y = lay_out(vectors, seed).T if with_map else np.full((2, len(vectors)), np.nan)
    codes = vocabulary[["system", "code"]].assign(
        description=list(map(describe, vocabulary.system, vocabulary.code)),
        chapter=list(map(chapter, vocabulary.system, vocabulary.code)),
        records=vocabulary.records,
        also=vocabulary.also,
        with_ckd=vocabulary.with_ckd,
        x=x,
        y=y,
    )
    progress(1.0, "The disease map is ready")
    rare = corpus.distinct_codes - len(codes) - corpus.over_cap
    return Embedding(
        codes,
        vectors,
        corpus.records,
        rare,
        tree,
        k_curve,
        ckd_tree,
        corpus.over_cap,
        levels,
        ckd_levels,
        papers_vectors,
    )


def _ckd_tree(corpus: Corpus, vectors: FloatArray) -> Tree | None:
    """The tree of the codes that are recorded with CKD, or None if too few are. Its counts need the corpus."""
    kept = corpus.vocabulary[corpus.vocabulary.with_ckd]
    if len(kept) < MIN_CODES:
        return None
    is_kept = corpus.vocabulary.with_ckd.to_numpy()
    place = np.cumsum(is_kept) - 1
    entries = ((record[is_kept[code]], place[code[is_kept[code]]]) for record, code in corpus.entries())
    return grow_tree(vectors[kept.index], kept.records.to_numpy(), entries)
