"""Which of a database's tables are read, and which of their columns say when a row happened and when it changed."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import (
    ColumnClause,
    Connection,
    FromClause,
    Select,
    column,
    false,
    inspect,
    literal_column,
    select,
    table,
    text,
)

from ckd_core.ingest.cells import first_few
from ckd_core.ingest.columns.headers import words
from ckd_core.ingest.database.connecting import NOTHING_STORED, FetchFailed, reading
from ckd_core.ingest.database.source import DatabaseSource
from ckd_core.ingest.formats.omop import TABLES as OMOP_TABLES
from ckd_core.ingest.formats.omop_events import CODED_TABLES
from ckd_core.ingest.ledger import Column
from ckd_core.ingest.readers.record_layout import FILE_NAMES, possible_roles

_OMOP_DATES = {"visit_occurrence": "visit_start_date"} | {name: dated for name, (*_, dated) in CODED_TABLES.items()}
_CHANGED = "(updated?|modified|changed|edited)"
_CHANGE_TIME = re.compile(f"(row)?(last)?{_CHANGED}(at|on|date|time|datetime|dt|ts|timestamp)|(last|date){_CHANGED}")
_PLAIN = {kind: re.compile(f"({pattern})( results?)?") for kind, pattern in FILE_NAMES.items()}


@dataclass(frozen=True)
class SourceTable:
    """A table, view or query."""

    name: str
    rows: FromClause
    headers: tuple[str, ...]
    omop: str | None
    """Which of OMOP's tables it is, if any."""
    dated: str | None
    """The header of its records' date. None for patients, enrolment and lists, which are only of use whole."""
    changed: str | None

    def column(self, header: str) -> ColumnClause[Any] | None:
        """In any case."""
        return next((column(own) for own in self.headers if own.lower() == header.lower()), None)


def find_tables(connection: Connection, source: DatabaseSource, roles: Mapping[str, str]) -> list[SourceTable]:
    """`roles` are those that the user has given to headers."""
    found = _queries(source.queries) if source.queries else _in_schema(connection, source.schema)
    headers = {name: _headers(connection, name, found[name]) for name in found if name.lower() == "person"}
    is_omop = any("year_of_birth" in map(str.lower, own) for own in headers.values())
    tables = []
    for name, rows in found.items():
        omop, kind = _omop_table(name) if is_omop else None, _plain_table(name)
        if source.queries or ((omop or name.lower() == "drugs") if is_omop else kind):
            own = headers.get(name) or _headers(connection, name, rows)
            dated = _omop_date(omop, own) if is_omop else _plain_date(kind, own, roles)
            tables.append(SourceTable(name, rows, own, omop, dated, _change_time(own, source.changed_column)))
    if not tables:
        raise FetchFailed(
            "The database's schema has neither OMOP's tables nor record tables, such as patients and labs. "
            f"It has {first_few(list(found), 10) if found else 'no tables'}. {NOTHING_STORED} "
            "Name the schema with --schema, or say what to read with --queries."
        )
    if source.changed_column and not any(source.changed_column.lower() == str(t.changed).lower() for t in tables):
        raise FetchFailed(f"No table has the column {source.changed_column}. Correct --changed-column.")
    return tables


def _queries(queries: Mapping[str, str]) -> dict[str, FromClause]:
    """A colon marks no parameter, and a last comment must not swallow the bracket after it."""
    bare = {name: sql.strip().rstrip(";").replace(":", r"\:") for name, sql in queries.items()}
    return {name: text(f"{sql}\n").columns().subquery("q") for name, sql in bare.items()}


def _in_schema(connection: Connection, schema: str | None) -> dict[str, FromClause]:
    inspector = inspect(connection)
    names = [*inspector.get_table_names(schema), *inspector.get_view_names(schema)]
    if connection.dialect.name == "postgresql":
        names += [*inspector.get_materialized_view_names(schema), *inspector.get_foreign_table_names(schema)]  # type: ignore[attr-defined]
    return {name: table(name, schema=schema) for name in sorted(set(names))}


def _headers(connection: Connection, name: str, rows: FromClause) -> tuple[str, ...]:
    nothing: Select[Any] = select(literal_column("*")).select_from(rows).where(false())
    # As a cursor's, a query can be nothing but one SELECT.
    nothing = nothing.execution_options(stream_results=True)
    with reading(f"the table {name}"), connection.execute(nothing) as result:
        headers = tuple(result.keys())
    if len(set(headers)) < len(headers):
        raise FetchFailed(f"The query {name} gives two columns the same name. Give each a name of its own.")
    return headers


def _omop_table(name: str) -> str | None:
    """A site's own concepts are often beside the standard ones, as in `2b_concept`."""
    return (
        "concept" if re.fullmatch(r"(?i)\w+_concept", name) else name.lower() if name.lower() in OMOP_TABLES else None
    )


def _plain_table(name: str) -> str | None:
    """Stricter than for files: a schema also holds `labs_backup` and `patient_logins`."""
    if re.fullmatch(r"[A-Za-z_ ]+", name):
        return next((kind for kind, pattern in _PLAIN.items() if pattern.fullmatch(words(name))), None)
    return None


def _omop_date(omop: str | None, headers: tuple[str, ...]) -> str | None:
    return next((header for header in headers if header.lower() == _OMOP_DATES.get(omop or "")), None)


def _plain_date(kind: str | None, headers: tuple[str, ...], roles: Mapping[str, str]) -> str | None:
    if kind in (None, "patients", "enrollment"):
        return None
    given = {header.lower(): role for header, role in roles.items()}
    columns = (Column("", "", header, given.get(header.lower(), ""), header.lower() in given) for header in headers)
    dates = [each for each in columns if "date" in possible_roles(each)]
    # A column called "time" may hold only the time of day.
    dates.sort(key=lambda each: (not each.chosen, each.header.lower() != "date", "date" not in each.header.lower()))
    return dates[0].header if dates else None


def _change_time(headers: tuple[str, ...], named: str | None) -> str | None:
    chosen = [header for header in headers if named and header.lower() == named.lower()]
    usual = [header for header in headers if _CHANGE_TIME.fullmatch(words(header).replace(" ", ""))]
    return next(iter(chosen or usual), None)
