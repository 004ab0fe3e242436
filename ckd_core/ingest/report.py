"""The account of an import: what was read, converted and set aside. It is stored with the dataset."""

import json
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from pydantic import TypeAdapter

from ckd_core.ingest.proposal import KeptAnswers
from ckd_core.records.dataset import Dataset, connect

_REPORT = "import_report.json"
_ANSWERS = "answers.json"
# A whole row that was set aside has an empty `column`.
SET_ASIDE_COLUMNS = ["file", "line", "column", "value", "reason"]


@dataclass(frozen=True)
class FileReport:
    """One table's rows, not counting its header and empty rows: read = kept + set aside."""

    name: str
    rows_read: int
    rows_kept: int
    rows_set_aside: int


@dataclass(frozen=True)
class ColumnReport:
    """How one column was read, and how many kept rows have no usable value in it."""

    header: str
    role: str
    label: str
    missing: int


@dataclass(frozen=True)
class ImportReport:
    """What an import did."""

    files: tuple[FileReport, ...]
    rows_read: int
    rows_kept: int
    rows_set_aside: int
    values_set_aside: int
    patients: int
    columns: tuple[ColumnReport, ...]
    notes: tuple[str, ...]
    """Plain sentences: what was converted, derived, estimated or assumed."""
    unquoted_notes: tuple[str, ...] | None = None
    """The same, without the cells that were not understood. The first release did not store them."""


def write_report(dataset: Dataset, report: ImportReport) -> None:
    (dataset.folder / _REPORT).write_bytes(TypeAdapter(ImportReport).dump_json(report))


def read_report(dataset: Dataset) -> ImportReport:
    return TypeAdapter(ImportReport).validate_json((dataset.folder / _REPORT).read_bytes())


def write_answers(dataset: Dataset, answers: KeptAnswers) -> None:
    (dataset.folder / _ANSWERS).write_text(json.dumps(answers))


def read_answers(dataset: Dataset) -> KeptAnswers | None:
    """None for a version that the first release stored."""
    path = dataset.folder / _ANSWERS
    return json.loads(path.read_text()) if path.exists() else None


def read_set_aside(dataset: Dataset, limit: int | None = None) -> pd.DataFrame:
    """The rows and values that were not used, in file order: file, line, column, value, reason."""
    with connect() as connection:
        listed = connection.read_parquet(str(set_aside_path(dataset)))
        return (listed if limit is None else listed.limit(limit)).df()[SET_ASIDE_COLUMNS]


def set_aside_path(dataset: Dataset) -> Path:
    return dataset.folder / "set_aside.parquet"
