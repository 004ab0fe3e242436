"""From a dataset's diagnoses to a disease map."""

import numpy as np
import pandas as pd

from ckd_core.embeddings.corpus import MIN_CODES, Corpus, write_corpus
from ckd_core.embeddings.embedding import Embedding
from ckd_core.embeddings.layout import lay_out
from ckd_core.embeddings.skip_gram import learn_vectors
from ckd_core.embeddings.tree import Tree, davies_bouldin_curve, grow_tree
from ckd_core.progress import Progress, portion, silent
from ckd_core.records.dataset import Dataset
from ckd_core.records.scratch import scratch_folder
from ckd_core.statistics.arrays import FloatArray
from ckd_core.terminology.codes import chapter, describe


def learn_embedding(
    dataset: Dataset,
    seed: int = 0,
    progress: Progress = silent,
    *,
    until: pd.DataFrame | None = None,
    with_map: bool = True,
) -> Embedding:
    """Learn vectors, clusters and a map from which codes share a record.

    Descriptions and chapters are added afterwards, as labels: nothing is learnt from them.
    `until` (person, date) limits each listed person to records up to that date, and everyone else to the latest of
    those dates. Undated codes, as in a baseline table, are kept. Without `with_map`, x and y are NaN.
    """
    progress(0.0, "Gathering each record's diagnoses")
    with scratch_folder(dataset.folder) as scratch:
        corpus = write_corpus(dataset, scratch, until)
        vocabulary = corpus.vocabulary
        vectors = learn_vectors(corpus, seed, portion(progress, 0.05, 0.7))
        progress(0.7, "Grouping the codes into clusters")
        tree = grow_tree(vectors, vocabulary.records.to_numpy(), corpus.entries())
        ckd_tree = _ckd_tree(corpus, vectors)
    k_curve = davies_bouldin_curve(tree, vectors)

    progress(0.8, "Laying out the map; the first time on a computer takes a minute or two")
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
    return Embedding(codes, vectors, corpus.records, corpus.distinct_codes - len(codes), tree, k_curve, ckd_tree)


def _ckd_tree(corpus: Corpus, vectors: FloatArray) -> Tree | None:
    """Grown now, while the records are at hand to be counted."""
    kept = corpus.vocabulary[corpus.vocabulary.with_ckd]
    if len(kept) < MIN_CODES:
        return None
    is_kept = corpus.vocabulary.with_ckd.to_numpy()
    place = np.cumsum(is_kept) - 1
    entries = ((record[is_kept[code]], place[code[is_kept[code]]]) for record, code in corpus.entries())
    return grow_tree(vectors[kept.index], kept.records.to_numpy(), entries)
