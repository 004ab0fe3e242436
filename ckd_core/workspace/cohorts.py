"""Cohorts, features and risks as files that are mapped, not loaded: a page reads only the rows or columns it shows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import feather
from pydantic import TypeAdapter
from scipy import sparse

from ckd_core.cohorts.cohort import Cohort, Step
from ckd_core.features.matrix import Feature, FeatureMatrix
from ckd_core.statistics.arrays import IntArray
from ckd_core.statistics.follow_up import FollowUp

_ABOUT = TypeAdapter(tuple[str | None, tuple[Step, ...], bool, bool, bool])
_FEATURES = TypeAdapter(tuple[Feature, ...])
_SPARSE_PARTS = ("data", "indices", "indptr")


@dataclass(frozen=True, eq=False)
class CohortTable:
    """A cohort whose patients stay in an Arrow table. `about` has all else, and no patients."""

    patients: pa.Table
    about: Cohort

    @classmethod
    def of(cls, cohort: Cohort) -> "CohortTable":
        return cls(as_table(cohort.patients), replace(cohort, patients=pd.DataFrame()))

    def cohort(self, rows: IntArray | None = None) -> Cohort:
        """In memory: these rows, or all."""
        follow_up = self.about.follow_up
        if follow_up is not None and rows is not None:
            follow_up = follow_up[rows]
        return replace(self.about, patients=as_frame(self.patients, rows).reset_index(drop=True), follow_up=follow_up)


def as_table(frame: pd.DataFrame) -> pa.Table:
    return pa.Table.from_pandas(frame, preserve_index=False)


def as_frame(table: pa.Table, rows: IntArray | None = None, columns: Iterable[str] | None = None) -> pd.DataFrame:
    """Those of the columns that it has, indexed by row."""
    if columns is not None:
        table = table.select([name for name in columns if name in table.column_names])
    index = pd.RangeIndex(len(table)) if rows is None else pd.Index(rows)
    if not table.num_columns:
        return pd.DataFrame(index=index)
    frame = (table if rows is None else table.take(rows)).to_pandas()
    frame.index = index
    return frame


def write_table(folder: Path, table: pa.Table) -> None:
    feather.write_feather(table.combine_chunks(), folder / "table.arrow", "uncompressed", chunksize=len(table) + 1)


def read_table(folder: Path) -> pa.Table:
    return feather.read_table(folder / "table.arrow", memory_map=True)


def write_cohort(folder: Path, stored: CohortTable) -> None:
    write_table(folder, stored.patients)
    cohort, kind = stored.about, (False, False)
    if (follow_up := cohort.follow_up) is not None:
        np.save(folder / "days.npy", follow_up.days)
        np.save(folder / "status.npy", follow_up.status)
        kind = follow_up.deaths_known, follow_up.timed
    (folder / "about.json").write_bytes(
        _ABOUT.dump_json((cohort.outcome, cohort.attrition, cohort.in_retrospect, *kind))
    )


def read_cohort(folder: Path) -> CohortTable:
    outcome, attrition, in_retrospect, deaths_known, timed = _ABOUT.validate_json((folder / "about.json").read_bytes())
    follow_up = FollowUp(_mapped(folder, "days"), _mapped(folder, "status"), deaths_known, timed) if outcome else None
    return CohortTable(read_table(folder), Cohort(pd.DataFrame(), outcome, follow_up, attrition, in_retrospect))


def write_features(folder: Path, matrix: FeatureMatrix) -> None:
    (folder / "features.json").write_bytes(_FEATURES.dump_json(matrix.features))
    for part in _SPARSE_PARTS:
        np.save(folder / f"{part}.npy", getattr(matrix.values, part))


def read_features(folder: Path) -> FeatureMatrix:
    features = _FEATURES.validate_json((folder / "features.json").read_bytes())
    data, indices, indptr = (_mapped(folder, part) for part in _SPARSE_PARTS)
    return FeatureMatrix(features, sparse.csr_array((data, indices, indptr), (len(indptr) - 1, len(features))))


def _mapped(folder: Path, name: str) -> np.ndarray:
    """Copied on writing, since SciPy may sort a matrix in place."""
    return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="c"))
