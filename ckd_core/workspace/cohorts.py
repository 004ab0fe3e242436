"""Cohorts, features and risks as files that are mapped, not loaded: a page reads only the rows or columns it shows."""

import mmap
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from threading import Lock
from weakref import WeakSet

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import feather
from pydantic import TypeAdapter
from scipy import sparse

from ckd_core import disk
from ckd_core.cohorts.cohort import Cohort, Step, joined
from ckd_core.features.matrix import Feature, FeatureMatrix, FeatureRows
from ckd_core.statistics.arrays import IntArray
from ckd_core.statistics.follow_up import FollowUp

_IDENTIFYING = ("patient_id", "name", "id_key")
_MAPPED: WeakSet[mmap.mmap] = WeakSet()
_mapping = Lock()
_ABOUT = TypeAdapter(tuple[str | None, tuple[Step, ...], bool, bool, bool])
_FEATURES = TypeAdapter(tuple[Feature, ...])
_ENTRIES = pa.schema({"columns": pa.large_list(pa.int32()), "values": pa.large_list(pa.float64())})


@dataclass(frozen=True, eq=False)
class CohortTable:
    """A cohort whose patients stay in an Arrow table. `about` has all else, and no patients."""

    patients: pa.Table
    about: Cohort

    @classmethod
    def of(cls, parts: Iterable[Cohort]) -> "CohortTable":
        cohort = joined(parts)
        return cls(as_table(cohort.patients), replace(cohort, patients=pd.DataFrame()))

    def anonymous(self) -> "CohortTable":
        kept = [name for name in self.patients.column_names if name not in _IDENTIFYING]
        return replace(self, patients=self.patients.select(kept))

    def cohort(self, rows: IntArray | None = None, columns: Iterable[str] | None = None) -> Cohort:
        """In memory: these rows, or all; and those of these columns that it has, or all."""
        follow_up, wanted = self.about.follow_up, None if columns is None else set(columns)
        if follow_up is not None and rows is not None:
            follow_up = follow_up[rows]
        names = [name for name in self.patients.column_names if wanted is None or name in wanted]
        patients = as_frame(self.patients, rows, names)
        patients.index = pd.RangeIndex(len(patients))
        return replace(self.about, patients=patients, follow_up=follow_up)


@dataclass(frozen=True, eq=False)
class StoredFeatures(FeatureRows):
    """Each patient's `_ENTRIES`, in batches.

    A file is mapped only while it is read, so a pass over everyone leaves nothing in memory.
    """

    features: tuple[Feature, ...]
    entries: pa.NativeFile | pa.Buffer

    @classmethod
    def of(cls, parts: Iterable[FeatureMatrix]) -> "StoredFeatures":
        memory = pa.BufferOutputStream()
        return cls(_write_entries(memory, parts), memory.getvalue())

    @property
    def whole(self) -> FeatureMatrix:
        return self._matrix(list(self._batches()))

    def of_rows(self, rows: IntArray) -> FeatureMatrix:
        rising, taken, start = np.sort(rows), [], 0
        for batch in self._batches():
            first, after = np.searchsorted(rising, [start, start + len(batch)])
            taken.append(batch.take(rising[first:after] - start))
            start += len(batch)
        matrix = self._matrix(taken)
        return matrix if np.array_equal(rows, rising) else matrix.of_rows(np.searchsorted(rising, rows))

    def _batches(self) -> Iterator[pa.RecordBatch]:
        held = self.entries
        if not isinstance(held, pa.Buffer):
            held = pa.py_buffer(mmap.mmap(held.fileno(), 0, access=mmap.ACCESS_READ))
        yield from pa.ipc.open_stream(held)

    def _matrix(self, batches: list[pa.RecordBatch]) -> FeatureMatrix:
        columns, values = (np.concatenate([batch[name].flatten() for batch in batches]) for name in _ENTRIES.names)
        ends = np.cumsum(np.concatenate([[0], *(np.diff(batch["columns"].offsets) for batch in batches)]))
        # SciPy would widen the columns' numbers to match.
        ends = ends.astype(sparse.get_index_dtype(maxval=ends[-1]))
        shape = len(ends) - 1, len(self.features)
        return FeatureMatrix(self.features, sparse.csr_array((values, columns, ends), shape))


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
    return pa.ipc.open_file(_mapped_file(folder / "table.arrow")).read_all()


def _mapped_file(path: Path) -> pa.BufferReader:
    with path.open("rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    with _mapping:
        _MAPPED.add(mapped)
    return pa.BufferReader(pa.py_buffer(mapped))


def release_tables() -> None:
    """Hand what has been read of them back to the system's file cache, from which the next read maps it again."""
    with _mapping:
        tables = list(_MAPPED)
    if sys.platform != "win32":
        for each in tables:
            each.madvise(mmap.MADV_DONTNEED)


def write_cohort(folder: Path, parts: Iterable[Cohort]) -> None:
    """A page needs each column in one piece, so the batches are put aside, and then joined a column at a time."""
    paths, schemas = [], []
    for number, cohort in enumerate(parts):
        table = as_table(cohort.patients)
        paths.append(folder / f"batch-{number}")
        schemas.append(table.schema)
        feather.write_feather(table, paths[-1], "uncompressed", chunksize=len(table) + 1)
    schema = pa.unify_schemas(schemas, promote_options="permissive")

    def column(field: pa.Field) -> pa.Table:
        pieces = (feather.read_table(path, memory_map=True)[field.name].cast(field.type) for path in paths)
        whole = pa.concat_arrays([pa.array([], field.type), *(chunk for piece in pieces for chunk in piece.chunks)])
        return pa.table({field.name: whole})

    with pa.OSFile(str(folder / "columns.arrows"), "w") as file:
        for table in chain([schema.empty_table()], map(column, schema)):
            with pa.ipc.new_stream(file, table.schema) as stream:
                stream.write_table(table)
    for path in paths:
        disk.remove(path)
    kind = False, False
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
    with _mapped_file(folder / "columns.arrows") as file:
        schema = pa.ipc.open_stream(file).read_all().schema
        patients = pa.table([pa.ipc.open_stream(file).read_all()[0] for _ in schema], schema=schema)
    return CohortTable(patients, Cohort(pd.DataFrame(), outcome, follow_up, attrition, in_retrospect))


def write_features(folder: Path, parts: Iterable[FeatureMatrix]) -> None:
    with pa.OSFile(str(folder / "entries.arrows"), "w") as file:
        features = _write_entries(file, parts)
    (folder / "features.json").write_bytes(_FEATURES.dump_json(features))


def read_features(folder: Path) -> StoredFeatures:
    features = _FEATURES.validate_json((folder / "features.json").read_bytes())
    return StoredFeatures(features, pa.OSFile(str(folder / "entries.arrows")))


def _write_entries(sink: pa.NativeFile, parts: Iterable[FeatureMatrix]) -> tuple[Feature, ...]:
    """A batch has only the features that someone in it has, so they are numbered as they first appear."""
    numbers: dict[Feature, int] = {}
    with pa.ipc.new_stream(sink, _ENTRIES) as stream:
        for part in parts:
            number = np.array([numbers.setdefault(each, len(numbers)) for each in part.features], dtype=np.int32)
            entries = number[part.values.indices], part.values.data
            lists = [pa.LargeListArray.from_arrays(part.values.indptr.astype(np.int64), each) for each in entries]
            stream.write_batch(pa.record_batch(lists, schema=_ENTRIES))
    return tuple(numbers)


def _mapped(folder: Path, name: str) -> np.ndarray:
    return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="c"))
