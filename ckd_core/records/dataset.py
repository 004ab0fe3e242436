"""A dataset's folder: what is in it, and how to read it."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow.parquet as pq
from pydantic import TypeAdapter


class Shape(StrEnum):
    """How a dataset's rows are laid out."""

    BASELINE = "baseline"
    DISCHARGES = "discharges"


@dataclass(frozen=True)
class ExtraColumn:
    """A column that is a predictor only once the user picks it."""

    header: str
    looks_like_future: bool = False


@dataclass(frozen=True)
class Contents:
    """What a dataset holds, known without reading its tables."""

    shape: Shape
    patients: int
    diagnoses: int = 0
    outcome: str | None = None
    """The outcome's name, as it reads inside a sentence; None where there are no outcomes."""
    extra_columns: tuple[ExtraColumn, ...] = ()


@dataclass(frozen=True)
class Dataset:
    """An imported dataset. Its folder never changes once written."""

    folder: Path

    @property
    def baseline_path(self) -> Path:
        return self.folder / "baseline.parquet"

    @property
    def events_path(self) -> Path:
        return self.folder / "events.parquet"

    @property
    def contents(self) -> Contents:
        return TypeAdapter(Contents).validate_json((self.folder / "contents.json").read_bytes())

    def write_contents(self, contents: Contents) -> None:
        (self.folder / "contents.json").write_bytes(TypeAdapter(Contents).dump_json(contents))

    def baseline(self) -> pd.DataFrame:
        return pd.read_parquet(self.baseline_path)

    def baseline_columns(self) -> list[str]:
        return list(pq.read_schema(self.baseline_path).names) if self.baseline_path.exists() else []

    def connect(self) -> duckdb.DuckDBPyConnection:
        """A connection on which the dataset's events, if it has any, are the view `events`."""
        connection = connect()
        if self.events_path.exists():
            connection.read_parquet(str(self.events_path)).create_view("events")
        return connection


def connect() -> duckdb.DuckDBPyConnection:
    """An in-memory DuckDB that never reaches for the network, and never prints."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET enable_progress_bar = false")
    return connection
