"""What runs cohort and feature SQL, which is written for DuckDB."""

from pathlib import Path
from typing import Protocol

import pandas as pd

from ckd_core.records.dataset import Dataset


class Engine(Protocol):
    """Starts with a table for each of a dataset's files. A name that is given again replaces its table."""

    def query(self, sql: str) -> pd.DataFrame: ...

    def write(self, sql: str, folder: Path) -> None:
        """As Parquet files in an empty folder. In order of name, they hold the rows in the query's order."""
        ...

    def load(self, name: str, table: pd.DataFrame) -> None: ...

    def define(self, name: str, sql: str) -> None: ...

    def close(self) -> None: ...


class DuckDb:
    def __init__(self, dataset: Dataset) -> None:
        self._connection = dataset.connect()

    def query(self, sql: str) -> pd.DataFrame:
        return self._connection.sql(sql).to_arrow_table().to_pandas()

    def write(self, sql: str, folder: Path) -> None:
        self._connection.sql(sql).write_parquet(str(folder / "rows.parquet"))

    def load(self, name: str, table: pd.DataFrame) -> None:
        self._connection.register(name, table)

    def define(self, name: str, sql: str) -> None:
        self._connection.execute(f"CREATE OR REPLACE VIEW {name} AS {sql}")

    def close(self) -> None:
        self._connection.close()
