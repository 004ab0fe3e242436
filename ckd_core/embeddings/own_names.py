"""Names that a researcher has given, each tied to the codes that its cluster then had."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ckd_core.embeddings.embedding import Embedding
from ckd_core.statistics.arrays import IntArray


@dataclass(frozen=True)
class OwnName:
    name: str
    members: tuple[tuple[str, str], ...]
    """The system and code of each."""

    def match(self, embedding: Embedding, clusters: IntArray) -> tuple[float, int] | None:
        """The Jaccard index and number of the cluster that is still mostly these codes. There is at most one."""
        rows = embedding.rows_of(*zip(*self.members, strict=True))
        rows = np.unique(rows[rows >= 0])
        sizes = np.bincount(clusters)
        shared = np.bincount(clusters[rows], minlength=len(sizes))
        jaccard = shared / np.maximum(sizes + len(rows) - shared, 1)
        return (float(jaccard.max()), int(jaccard.argmax())) if jaccard.max() > 0.5 else None


def names_by_cluster(names: Sequence[OwnName], embedding: Embedding, clusters: IntArray) -> dict[int, str]:
    """Where several names fit a cluster, it takes the closest, and of equals the last given."""
    matched = [(match, own.name) for own in names if (match := own.match(embedding, clusters))]
    return {cluster: name for (_, cluster), name in sorted(matched, key=lambda each: each[0][0])}
