"""The average-linkage tree of the codes, which gives the clusters for any K without retraining."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ckd_core.statistics.arrays import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Tree:
    """With n codes, nodes 0 to n - 1 are the codes and node n + i is the result of merge i."""

    linkage: FloatArray
    """SciPy's form: a row for each merge, of left node, right node, cosine distance and size."""
    records: IntArray
    """For each node, the records that carry at least one code under it."""


def cut(linkage: FloatArray, k: int) -> IntArray:
    """The node that each code falls under when the last k - 1 merges are undone."""
    count = len(linkage) + 1
    top = list(range(2 * count - k))
    merges = linkage[: count - k, :2].astype(int).tolist()
    for node, (left, right) in reversed(list(enumerate(merges, start=count))):
        top[left] = top[right] = top[node]
    return np.array(top[:count], dtype=np.int64)


def cluster_stability(clusters: IntArray, replicates: Iterable[IntArray]) -> FloatArray:
    """How well each cluster, from 1, comes back in resamples: 1 if always and whole, near 0 if never.

    It is the mean Jaccard index, shared codes / codes in either, with its best match in each replicate (Hennig 2007).
    """
    return np.asarray(np.mean([best_jaccard(clusters, other) for other in replicates], axis=0)[1:])


def best_jaccard(groups: IntArray, others: IntArray) -> FloatArray:
    """By group number, the Jaccard index of the group with its best match among the others."""
    width = int(others.max()) + 1
    pairs, shared = np.unique(groups.astype(np.int64) * width + others, return_counts=True)
    own, other = np.divmod(pairs, width)
    best = np.zeros(groups.max() + 1)
    np.maximum.at(best, own, shared / (np.bincount(groups)[own] + np.bincount(others)[other] - shared))
    return best


def average_linkage(vectors: FloatArray) -> FloatArray:
    from scipy.cluster.hierarchy import linkage

    return np.asarray(linkage(vectors, method="average", metric="cosine"))


def unit_length(vectors: FloatArray) -> FloatArray:
    """Rows scaled so that their dot products are cosine similarities."""
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12))


def grow_tree(vectors: FloatArray, code_records: IntArray, batches: Iterable[tuple[IntArray, IntArray]]) -> Tree:
    """Cluster by average linkage on cosine distance. `batches` are as `Corpus.entries` gives them."""
    merges = average_linkage(vectors)
    records = code_records.tolist()
    for (left, right), both in zip(merges[:, :2].astype(int), _on_both_sides(merges, batches), strict=True):
        records.append(records[left] + records[right] - both)
    return Tree(merges, np.array(records, dtype=np.int64))


def _on_both_sides(merges: FloatArray, batches: Iterable[tuple[IntArray, IntArray]]) -> IntArray:
    """For each merge, the records with a code on each side, which a plain sum would count twice.

    With a record's codes in the tree's left-to-right order, those merges are where adjacent codes meet.
    """
    from scipy.cluster.hierarchy import cophenet, leaves_list

    count = len(merges) + 1
    numbered = merges.copy()
    numbered[:, 2] = np.arange(len(merges))
    meeting_merge = cophenet(numbered)
    leaves = leaves_list(merges).astype(np.int64)
    place = np.argsort(leaves)
    both = np.zeros(len(merges), dtype=np.int64)
    for record, unordered in batches:
        code = leaves[np.sort(record * count + place[unordered]) % count]
        low, high = np.sort([code[:-1], code[1:]], axis=0)[:, record[:-1] == record[1:]]
        pair = count * low - low * (low + 1) // 2 + high - low - 1  # SciPy's condensed index
        both += np.bincount(meeting_merge[pair].astype(int), minlength=len(merges))
    return both


def davies_bouldin_curve(tree: Tree, vectors: FloatArray) -> pd.DataFrame:
    """Two scores of how distinct the clusters are, the Davies-Bouldin index and the silhouette, for each sensible K.

    K runs from a quarter of the square root of the number of codes to three times that root.

    Fewer clusters are coarser than ICD chapters, and more are mostly splinters of one or two codes. A small vocabulary
    stops where clusters average three codes.
    """
    root = math.sqrt(len(vectors))
    ks = range(max(2, int(root / 4)), min(int(3 * root), len(vectors) // 3) + 1)
    unit, cuts = unit_length(vectors), (cut(tree.linkage, k) for k in ks)
    scores = [(_davies_bouldin(unit, labels), _silhouette(unit, labels)) for labels in cuts]
    return pd.DataFrame(scores, columns=["davies_bouldin", "silhouette"]).assign(k=ks)


def _silhouette(unit: FloatArray, labels: IntArray) -> float:
    """How much nearer codes are to their own cluster than to the next, from −1 to 1. Higher is better.

    It is the mean of (b − a) / max(a, b), where a is a code's mean cosine distance to its own cluster and b that to the
    nearest other (Rousseeuw 1987). The clusters' centres give those means without all the pairwise distances.
    """
    _, own, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    centres = np.array([unit[own == cluster].mean(axis=0) for cluster in range(len(sizes))])
    distances, rows, size = 1 - unit @ centres.T, np.arange(len(unit)), sizes[own]
    within = distances[rows, own] * size / np.maximum(size - 1, 1)
    distances[rows, own] = np.inf
    nearest = distances.min(axis=1)
    return float(np.where(size > 1, (nearest - within) / np.maximum(nearest, within), 0).mean())


def _davies_bouldin(points: FloatArray, labels: IntArray) -> float:
    """How much clusters overlap. Lower is better.

    It is the mean, over clusters, of the worst ratio of two clusters' summed spreads to the gap between their centres
    (Davies and Bouldin 1979).

    scikit-learn's gives the same, but checks its input once for each cluster, which slows a whole curve.
    """
    from scipy.spatial.distance import cdist

    groups = [points[labels == label] for label in np.unique(labels)]
    centres = np.array([group.mean(axis=0) for group in groups])
    spread = np.array([cdist([centre], group).mean() for centre, group in zip(centres, groups, strict=True)])
    gaps = cdist(centres, centres)
    np.fill_diagonal(gaps, np.inf)
    return float(((spread[:, None] + spread) / gaps).max(axis=1).mean())


def choose_k(curve: pd.DataFrame) -> int:
    """The default number of clusters: the best by silhouette, from the lowest index up to the curve's elbow onwards.

    On real codes the index falls for as long as single codes can split off, so its plain minimum is useless. Its elbow,
    the point furthest below the curve's chord, comes too soon where many groups are equally distinct. The silhouette
    gives a lone code no credit, so it rises past the elbow only while real groups are still parting.
    """
    index = curve.davies_bouldin.to_numpy()
    elbow = np.argmax(np.linspace(index[0], index[-1], len(index)) - index)
    onward = curve.iloc[int(np.argmin(index[: elbow + 1])) :]
    return int(onward.k.iloc[onward.silhouette.argmax() if "silhouette" in curve else 0])
