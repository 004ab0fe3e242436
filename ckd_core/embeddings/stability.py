"""Whether a cluster comes back when the map is learnt again, with another seed and a resample of the records."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ckd_core.embeddings.corpus import Corpus, write_corpus
from ckd_core.embeddings.embedding import Embedding
from ckd_core.embeddings.learning import learn_vectors
from ckd_core.embeddings.tree import average_linkage, cut
from ckd_core.progress import Progress, portion, silent
from ckd_core.records.dataset import Dataset, scratch_folder
from ckd_core.statistics.arrays import FloatArray, IntArray

REPLICATES = 5


def replicate_trees(dataset: Dataset, embedding: Embedding, progress: Progress = silent) -> dict[str, FloatArray]:
    """Each replicate's linkage of `all` the map's codes and, where it has them, of its `ckd` comorbidities."""
    scopes = {"all": embedding, "ckd": embedding.ckd_comorbidities}
    trees: dict[str, list[FloatArray]] = {name: [] for name, scope in scopes.items() if scope}
    with scratch_folder(dataset.folder) as scratch:
        progress(0.0, "Gathering each record's diagnoses")
        corpus = write_corpus(dataset, scratch)
        vocabulary = pd.MultiIndex.from_frame(corpus.vocabulary[["system", "code"]])
        for seed in range(1, REPLICATES + 1):
            share = portion(progress, (seed - 1) / REPLICATES, seed / REPLICATES)
            vectors = learn_vectors(_resampled(corpus, seed), seed, share)
            for name, scope in scopes.items():
                if scope:
                    rows = [vocabulary.get_loc(code) for code in zip(scope.codes.system, scope.codes.code, strict=True)]
                    trees[name].append(average_linkage(vectors[np.array(rows)]))
    return {name: np.array(linkages) for name, linkages in trees.items()}


def cluster_stability(clusters: IntArray, linkages: FloatArray) -> pd.Series:
    """By cluster: its Jaccard index with its best match among as many clusters of a replicate, averaged (Hennig)."""
    numbers, own = np.unique(clusters, return_inverse=True)
    best = []
    for linkage in linkages:
        _, other = np.unique(cut(linkage, len(numbers)), return_inverse=True)
        shared = np.zeros((len(numbers), len(numbers)))
        np.add.at(shared, (own, other), 1)
        best.append((shared / (shared.sum(axis=1, keepdims=True) + shared.sum(axis=0) - shared)).max(axis=1))
    return pd.Series(np.mean(best, axis=0), pd.Index(numbers, name="cluster"), name="stability")


def _resampled(corpus: Corpus, seed: int) -> Corpus:
    """The Poisson form of the bootstrap, which needs only one record in memory."""
    random, path, tokens = np.random.default_rng(seed), corpus.path.with_name("resampled.txt"), 0
    with corpus.path.open() as lines, path.open("w") as file:
        for line in lines:
            copies = random.poisson()
            file.write(line * copies)
            tokens += copies * len(line.split())
    return replace(corpus, path=path, tokens=tokens)
