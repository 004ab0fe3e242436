"""Stream a database's tables into Parquet files: all their rows, or those that an earlier fetch may lack."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from sqlalchemy import ColumnElement, Connection, column, or_, select, true

from ckd_core.ingest.cells import first_few
from ckd_core.ingest.database.connecting import NOTHING_STORED, FetchFailed, look, reading
from ckd_core.ingest.database.days import days_to_fetch, in_lists, summarise
from ckd_core.ingest.database.source import LOOK_BACK_DAYS, DatabaseSource
from ckd_core.ingest.database.tables import SourceTable, find_tables
from ckd_core.progress import Progress

_BATCH_CELLS = 100_000
_GROUP_CELLS = 1_000_000
_VOCABULARY = {"concept_ancestor": "descendant_concept_id", "concept": "concept_id"}
"""In the order of fetching, each with the column by which its rows are wanted."""
_COSTED = ("visit_occurrence", "procedure_occurrence", "drug_exposure")
_IF_MEANT = "If that is meant, run ckd update with --full, which fetches everything again."


@dataclass(frozen=True)
class TableSeen:
    headers: tuple[str, ...]
    rows: int
    """In the database. OMOP's vocabulary is not counted."""
    days: dict[int, str]


@dataclass(frozen=True)
class Seen:
    """What a database held when it was fetched, as far as the next fetch needs to know. It names no patient."""

    on: date
    tables: dict[str, TableSeen]


@dataclass(frozen=True)
class FetchPlan:
    source: DatabaseSource
    roles: Mapping[str, str]
    """Those that the user has given to headers."""
    before: Seen | None = None
    """The last fetch that was taken. The tables must still be as they were then."""
    everything: bool = False
    label: str = ""
    """Written into each file, to tell it from an earlier fetch of the same rows."""


def fetch(plan: FetchPlan, folder: Path, progress: Progress) -> Seen:
    """Write a file for each table that has rows to give, all as of one moment."""
    return look(plan.source, lambda connection, report: _Fetch(plan, folder, connection, report).run(), progress)


@dataclass
class _Fetch:
    plan: FetchPlan
    folder: Path
    connection: Connection
    progress: Progress
    done: float = 0

    def run(self) -> Seen:
        plan, today = self.plan, date.today()
        tables = find_tables(self.connection, plan.source, plan.roles)
        seen = {table.name: self._see(table) for table in tables}
        if plan.before and (changes := list(_changes(plan.before.tables, seen))):
            raise FetchFailed(f"The database's schema has changed: {'; '.join(changes)}. {NOTHING_STORED} {_IF_MEANT}")
        if any(table.omop == "drug_exposure" and seen[table.name].rows for table in tables):
            tables = [table for table in tables if table.omop != "drug_era"]
        wanted = {} if plan.everything else self._wanted(tables, seen)
        rows = max(sum(seen[table.name].rows for table in tables), 1)
        for table in (each for each in tables if each.omop not in _VOCABULARY):
            start = self.done
            self._write(table, [wanted.get(table.name, true())], per_row=1 / rows)
            self.done = start + seen[table.name].rows / rows
        for name, header in _VOCABULARY.items():
            for table in (each for each in tables if each.omop == name):
                if (key := table.column(header)) is not None:
                    self._write(table, [key.in_(some) for some in in_lists(self._concepts_used(tables))])
        if not any(self.folder.iterdir()):
            raise FetchFailed(f"The database's tables have no rows: {first_few(list(seen), 10)}. {NOTHING_STORED}")
        return Seen(today, seen)

    def _see(self, table: SourceTable) -> TableSeen:
        self.progress(0, f"Looking at {table.name}")
        with reading(f"the table {table.name}"):
            days, rows = ({}, 0) if table.omop in _VOCABULARY else summarise(self.connection, table)
        return TableSeen(table.headers, rows, dict(days))

    def _wanted(self, tables: Sequence[SourceTable], seen: Mapping[str, TableSeen]) -> dict[str, ColumnElement[bool]]:
        """For each table that need not come whole, the condition on its rows."""
        before, look_back = self.plan.before, self.plan.source.look_back_days or LOOK_BACK_DAYS
        wanted = {}
        for table in tables:
            if before and (earlier := before.tables.get(table.name)):
                days = days_to_fetch(table, seen[table.name].days, earlier.days, before.on, look_back)
                if days is not None:
                    wanted[table.name] = days
        # OMOP's costs have no date, and are read only beside their events.
        events = [
            select(own).select_from(table.rows).where(wanted.get(table.name, true()))
            for table in tables
            if table.omop in _COSTED and (own := table.column(f"{table.omop}_id")) is not None
        ]
        for table in tables:
            if wanted and events and table.omop == "cost" and (event := table.column("cost_event_id")) is not None:
                wanted[table.name] = or_(*map(event.in_, events))
        return wanted

    def _write(self, table: SourceTable, parts: Sequence[ColumnElement[bool]], per_row: float = 0) -> None:
        """As text, which is what every file is read into, and what no later row's type can contradict."""
        is_data = table.changed in (table.dated, *self.plan.roles)
        headers = [header for header in table.headers if header != table.changed or is_data]
        schema = pa.schema(dict.fromkeys(headers, pa.string()), {"fetch": self.plan.label})
        with ExitStack() as files:
            writer = None
            for group in _grouped(self._batches(table, schema, parts, per_row)):
                writer = writer or files.enter_context(pq.ParquetWriter(self._file(table), schema))
                writer.write_table(pa.Table.from_batches(group))

    def _batches(
        self, table: SourceTable, schema: pa.Schema, parts: Sequence[ColumnElement[bool]], per_row: float
    ) -> Iterator[pa.RecordBatch]:
        columns: list[ColumnElement[Any]] = [column(header) for header in schema.names]
        query = select(*columns).select_from(table.rows)
        query = query.execution_options(yield_per=max(_BATCH_CELLS // len(schema), 1))
        for part in parts:
            self.progress(min(self.done, 1), f"Fetching {table.name}")
            with reading(f"the table {table.name}"), self.connection.execute(query.where(part)) as result:
                for rows in result.partitions():
                    self.done += len(rows) * per_row
                    self.progress(min(self.done, 1), f"Fetching {table.name}")
                    yield pa.record_batch([_as_text(cells) for cells in zip(*rows, strict=True)], schema)

    def _concepts_used(self, tables: Sequence[SourceTable]) -> list[int]:
        """By the files so far. The whole vocabulary has millions of concepts, and tens of millions of ancestors."""
        used: set[str] = set()
        for path in filter(Path.exists, (self._file(table) for table in tables if table.omop != "concept")):
            with pq.ParquetFile(path) as file:
                ids = [name for name in file.schema_arrow.names if name.lower().endswith("_concept_id")]
                for batch in file.iter_batches(columns=ids):
                    used.update(*(pc.unique(cells.drop_null()).to_pylist() for cells in batch.columns))
        return sorted({int(text) for text in used if text.isdecimal()})

    def _file(self, table: SourceTable) -> Path:
        return self.folder / f"{table.name}.parquet"


def _changes(before: Mapping[str, TableSeen], now: Mapping[str, TableSeen]) -> Iterator[str]:
    """An emptied table is among them: it may be in the middle of a reload, and must not pass for nothing new."""
    for name, earlier in before.items():
        if name not in now:
            yield f"the table {name} is gone"
            continue
        if lost := [header for header in earlier.headers if header not in now[name].headers]:
            yield f"{name} no longer has {first_few(lost, 10)}"
        if gained := [header for header in now[name].headers if header not in earlier.headers]:
            yield f"{name} now also has {first_few(gained, 10)}"
        if earlier.rows and not now[name].rows:
            yield f"{name} has lost all its rows"


def _grouped(batches: Iterator[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
    """Python's objects are too large for a batch to be as long as a group of Parquet rows should be."""
    group = []
    for batch in batches:
        group.append(batch)
        if len(group) * _BATCH_CELLS >= _GROUP_CELLS:
            yield group
            group = []
    if group:
        yield group


def _decimal(number: Decimal) -> str:
    """Without the column's padding, by which 1.500 could be taken for fifteen hundred."""
    text = format(number, "f")
    return text.rstrip("0").rstrip(".") if "." in text else text


_AS_TEXT: dict[type, Callable[[Any], str | None]] = {
    type(None): lambda _: None,
    float: lambda number: repr(number).removesuffix(".0"),
    Decimal: _decimal,
    date: date.isoformat,
    # The clock in the session's time zone, which is the one that the server tells its days by.
    datetime: lambda moment: moment.replace(tzinfo=None).isoformat(" "),
    bytes: bytes.hex,
    memoryview: memoryview.hex,
}


def _as_text(cells: Sequence[object]) -> pa.Array:
    how = _AS_TEXT.get
    return pa.array([cell if type(cell) is str else how(type(cell), str)(cell) for cell in cells], pa.string())
