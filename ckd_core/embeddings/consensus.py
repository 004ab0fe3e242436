"""Clusters on which resamples of the patients agree, at each level of detail, with their stability."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ckd_core.embeddings.cooccurrence import ChanceTest, Cooccurrence, indicator
from ckd_core.embeddings.tree import cluster_stability, unit_length
from ckd_core.progress import Progress
from ckd_core.statistics.arrays import FloatArray, IntArray

RESAMPLES = 20
CUTS = ((0.7, 0.8, 0.9), (0.55, 0.65, 0.75), (0.4, 0.5, 0.6), (0.3, 0.4, 0.5), (0.2, 0.3, 0.4))
"""For each level, coarsest first, the cosine distances at which a resample's tree is cut.

Each gives another K. A distance suits six families and six hundred alike, which no fixed K does.
"""
DEFAULT_LEVEL = 3
FEWEST_CODES = 5
LEAST_Z = 5
"""High, because hundreds of clusters are tested, and small counts have long tails."""


@dataclass(frozen=True, eq=False)
class ClusterLevels:
    """Each array has a row for each level of detail and a column for each code."""

    clusters: IntArray
    """From 1, the one with most codes first; 0 for a code in no cluster."""
    stability: FloatArray
    """That of the code's cluster."""
    records: IntArray
    """The records that carry at least one code of the code's cluster."""


@dataclass(frozen=True, eq=False)
class Resamples:
    """How each resample grouped the codes."""

    groupings: IntArray
    """By level, then resample and cut, then code."""
    evidence: ChanceTest

    def levels(self, rows: IntArray, batches: Iterable[tuple[IntArray, sparse.csr_array]]) -> ClusterLevels:
        """The consensus clusters of these codes alone. `batches` are as `Corpus.by_patient` gives them."""
        evidence = ChanceTest(self.evidence.score[rows], self.evidence.variance[rows])
        clusters, stability = [], []
        for groupings in self.groupings[:, :, rows]:
            clusters.append(agreed := _agreed(groupings, evidence))
            stability.append(np.append(np.nan, cluster_stability(agreed, groupings))[agreed])
        records = np.zeros((len(clusters), len(rows)), dtype=np.int64)
        for _, batch in batches:
            for level, agreed in enumerate(clusters):
                records[level] += ((batch[:, rows] @ indicator(agreed)) > 0).sum(axis=0)[agreed]
        return ClusterLevels(np.array(clusters), np.array(stability), records)


def resample(company: Cooccurrence, seed: int, progress: Progress) -> Resamples:
    """Learn co-occurrence vectors and their average-linkage tree on each Poisson bootstrap of the patients."""
    from scipy.cluster.hierarchy import fcluster

    random, groupings = np.random.default_rng(seed), []
    for done in range(RESAMPLES):
        progress(done / RESAMPLES, f"Finding the clusters that come back: resample {done + 1} of {RESAMPLES}")
        tree = _cosine_tree(company.vectors(random.poisson(size=company.corpus.patients)))
        groupings.append([[fcluster(tree, cut, "distance") for cut in cuts] for cuts in CUTS])
    return Resamples(np.concatenate(groupings, axis=1), company.evidence(random))


def _agreed(groupings: IntArray, evidence: ChanceTest) -> IntArray:
    """Each code's consensus cluster, or 0. Codes join if they are, on average, together in most groupings.

    A cluster is kept if it has `FEWEST_CODES`, and its codes share records more often than by chance.
    """
    from scipy.cluster.hierarchy import fcluster

    labels = np.ascontiguousarray(groupings, dtype=np.int16)
    tree = _tree(labels.shape[1], lambda row: (labels[:, row + 1 :] != labels[:, [row]]).sum(axis=0, dtype=np.int16))
    groups = fcluster(tree, len(labels) / 2, "distance")
    sizes = np.bincount(groups)
    kept = np.flatnonzero((sizes >= FEWEST_CODES) & (evidence.z(groups) >= LEAST_Z))
    number = np.zeros(len(sizes), dtype=np.int64)
    number[kept[np.argsort(-sizes[kept], kind="stable")]] = np.arange(len(kept)) + 1
    return np.asarray(number[groups])


def _cosine_tree(vectors: FloatArray) -> FloatArray:
    unit = unit_length(vectors).astype(np.float32)
    return _tree(len(unit), lambda row: np.maximum(1 - unit[row + 1 :] @ unit[row], 0))


def _tree(count: int, to_later_rows: Callable[[int], FloatArray]) -> FloatArray:
    """Average linkage. Distances found a row at a time take a fraction of the time of SciPy's `pdist`."""
    from scipy.cluster.hierarchy import linkage

    distances, start = np.empty(count * (count - 1) // 2), 0
    for row in range(count - 1):
        distances[start : start + count - row - 1] = to_later_rows(row)
        start += count - row - 1
    return np.asarray(linkage(distances, "average"))
