"""A learnt disease map: vectors, clusters for any K, search and neighbours, and its files."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ckd_core.embeddings.naming import cluster_name
from ckd_core.embeddings.search import matching_codes
from ckd_core.embeddings.tree import Tree, choose_k, unit_length
from ckd_core.errors import Refused
from ckd_core.statistics.arrays import FloatArray, IntArray

_TOP_MEMBERS = 5


@dataclass(frozen=True, eq=False)
class Embedding:
    """A code's row number is the same in `codes`, `vectors` and every result."""

    codes: pd.DataFrame
    """system, code, description, chapter, records (how many carry the code), x and y; commonest first."""
    vectors: FloatArray
    records: int
    codes_left_out: int
    """Distinct codes of the dataset that are too seldom recorded with another code to be placed."""
    tree: Tree
    k_curve: pd.DataFrame
    """k and davies_bouldin, for each K in the sensible range."""

    @property
    def default_k(self) -> int:
        return choose_k(self.k_curve)

    @property
    def k_range(self) -> tuple[int, int]:
        """The least and the greatest sensible K, both included."""
        return int(self.k_curve.k.min()), int(self.k_curve.k.max())

    def clusters(self, k: int | None = None) -> IntArray:
        """Each code's cluster, numbered from 1, the one with most codes first."""
        _, cluster, sizes = np.unique(self._cut(k), return_inverse=True, return_counts=True)
        number = np.argsort(np.argsort(-sizes, kind="stable")) + 1
        return number[cluster].astype(np.int64)

    def cluster_table(self, k: int | None = None) -> pd.DataFrame:
        """cluster, name, codes, records and top_members. A record counts once however many members it has."""
        nodes, unit = self._cut(k), unit_length(self.vectors)
        rows = []
        for cluster, members in self.codes.groupby(self.clusters(k)):
            own = unit[members.index]
            top = members.nlargest(_TOP_MEMBERS, "records")
            rows.append(
                {
                    "cluster": cluster,
                    "name": cluster_name(members, own @ own.mean(axis=0)),
                    "codes": len(members),
                    "records": self.tree.records[nodes[members.index[0]]],
                    "top_members": "; ".join(map(code_label, top.code, top.description)),
                }
            )
        table = pd.DataFrame(rows)
        repeated = table.name.duplicated()
        table.loc[repeated, "name"] += " (cluster " + table.cluster[repeated].astype(str) + ")"
        return table

    def search(self, text: str, limit: int = 50) -> pd.DataFrame:
        """The rows of `codes` that match a code, with or without dots, or words; best first."""
        return matching_codes(self.codes, text).head(limit)

    def neighbours(self, row: int, count: int = 10) -> pd.DataFrame:
        """The rows of `codes` nearest to one, by the cosine `similarity` of vectors, not by map distance."""
        unit = unit_length(self.vectors)
        return self.codes.assign(similarity=unit @ unit[row]).drop(index=row).nlargest(count, "similarity")

    def table(self, k: int | None = None) -> pd.DataFrame:
        """system, code, description, cluster, x, y, v0, v1, ..."""
        described = self.codes.assign(cluster=self.clusters(k))
        columns = ["system", "code", "description", "cluster", "x", "y"]
        return described[columns].join(pd.DataFrame(self.vectors).add_prefix("v"))

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.codes.to_parquet(folder / "codes.parquet")
        self.k_curve.to_parquet(folder / "k_curve.parquet")
        np.save(folder / "vectors.npy", self.vectors)
        np.save(folder / "linkage.npy", self.tree.linkage)
        np.save(folder / "node_records.npy", self.tree.records)
        counts = {"records": self.records, "codes_left_out": self.codes_left_out}
        (folder / "counts.json").write_text(json.dumps(counts))

    @classmethod
    def load(cls, folder: Path) -> "Embedding":
        return cls(
            codes=pd.read_parquet(folder / "codes.parquet"),
            vectors=np.load(folder / "vectors.npy"),
            tree=Tree(np.load(folder / "linkage.npy"), np.load(folder / "node_records.npy")),
            k_curve=pd.read_parquet(folder / "k_curve.parquet"),
            **json.loads((folder / "counts.json").read_text()),
        )

    def _cut(self, k: int | None) -> IntArray:
        k = self.default_k if k is None else k
        if not 1 <= k <= len(self.codes):
            raise Refused(f"This map cannot have {k} clusters. Choose from 1 to {len(self.codes):,}.")
        return self.tree.cut(k)


def code_label(code: str, description: str) -> str:
    """A code with its description, or alone where it has none."""
    return code if description == code else f"{code} {description}"
