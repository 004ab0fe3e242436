"""From a dataset's diagnoses to a disease map."""

from pathlib import Path
from tempfile import TemporaryDirectory

from ckd_core.embeddings.corpus import write_corpus
from ckd_core.embeddings.embedding import Embedding
from ckd_core.embeddings.layout import lay_out
from ckd_core.embeddings.skip_gram import learn_vectors
from ckd_core.embeddings.tree import davies_bouldin_curve, grow_tree
from ckd_core.progress import Progress, portion, silent
from ckd_core.records.dataset import Dataset
from ckd_core.terminology.codes import chapter, describe


def learn_embedding(dataset: Dataset, seed: int = 0, progress: Progress = silent) -> Embedding:
    """Learn vectors, clusters and a map from which codes share a record.

    Descriptions and chapters are added afterwards, as labels: nothing is learnt from them.
    """
    progress(0.0, "Gathering each record's diagnoses")
    with TemporaryDirectory(prefix="ckd-corpus-") as scratch:
        corpus = write_corpus(dataset, Path(scratch))
        vocabulary = corpus.vocabulary
        vectors = learn_vectors(corpus, seed, portion(progress, 0.05, 0.7))
        progress(0.7, "Grouping the codes into clusters")
        tree = grow_tree(vectors, vocabulary.records.to_numpy(), corpus.batches())
    k_curve = davies_bouldin_curve(tree, vectors)

    progress(0.8, "Laying out the map; the first time on a computer takes a minute or two")
    x, y = lay_out(vectors, seed).T
    codes = vocabulary[["system", "code"]].assign(
        description=list(map(describe, vocabulary.system, vocabulary.code)),
        chapter=list(map(chapter, vocabulary.system, vocabulary.code)),
        records=vocabulary.records,
        x=x,
        y=y,
    )
    progress(1.0, "The disease map is ready")
    return Embedding(codes, vectors, corpus.records, corpus.distinct_codes - len(codes), tree, k_curve)
