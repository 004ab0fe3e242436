"""The tables of a published layout, whose columns are known by their headers, in any case."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ckd_core.ingest.columns.matching import Matched
from ckd_core.ingest.columns.precedents import note_shown
from ckd_core.ingest.finishing.staging import Staging
from ckd_core.ingest.ledger import Column, ImportLog
from ckd_core.ingest.readers.reader import set_aside_misshapen, stack_alike
from ckd_core.ingest.roles import IGNORE
from ckd_core.ingest.values.cell_sql import CellSql, read_sample
from ckd_core.ingest.values.codes import note_numbers


@dataclass(frozen=True)
class Layout:
    name: str
    tables: Mapping[str, str]
    """Each table's name, and the headers that tell it, separated by spaces. The first that a file has is what it is."""
    roles: Mapping[str, str]
    """Patterns of headers, and the role that each is shown in. Other columns are ignored."""
    lookups: Collection[str] = ()
    """The tables that only name what the others refer to."""
    id_roles: Mapping[str, str] = field(default_factory=dict)
    """The role that a column called just `id` is shown in, by table."""
    only_shown: bool = False
    """Whether the tables only show what is read from elsewhere, so that no column can be left out."""

    def table_of(self, matched: Matched) -> str | None:
        headers = {header.lower() for header in matched.table.headers}
        return next((name for name, telling in self.tables.items() if set(telling.lower().split()) <= headers), None)

    def holds(self, tables: Sequence[Matched], name: str) -> bool:
        return any(self.table_of(matched) == name for matched in tables)

    def is_extended_by(self, tables: Sequence[Matched]) -> bool:
        """Whether they add to records in this layout, and so need not have its table of patients."""
        return any(self.name in matched.adds_to and self.table_of(matched) for matched in tables)

    def parts(self, tables: Sequence[Matched], name: str, staging: Staging) -> list["LayoutTable"]:
        """Take up the files of one table, stacked where their headers are the same, without their misshapen rows."""
        ledger, parts = staging.ledger, []
        used = staging.lookups if name in self.lookups else staging.tables
        for stacked in stack_alike([matched for matched in tables if self.table_of(matched) == name], ledger):
            matched = replace(stacked, columns=tuple(self._in_role(stacked, each, ledger) for each in stacked.columns))
            set_aside_misshapen(matched, ledger)
            note_shown("layout", "", [self.name], ledger)
            parts.append(LayoutTable(matched, CellSql(matched.table, ledger)))
            used.append(matched.with_role(parts[-1].columns("id"), self.id_roles.get(name, IGNORE)))
        return parts

    def stage(
        self, tables: Sequence[Matched], steps: Mapping[str, Callable[["LayoutTable", Staging], None]], staging: Staging
    ) -> None:
        """Give each table's parts to its step, in the order of the steps."""
        for name, step in steps.items():
            for part in self.parts(tables, name, staging):
                step(part, staging)

    def _in_role(self, matched: Matched, column: Column, ledger: ImportLog) -> Column:
        role = next((role for pattern, role in self.roles.items() if _is(column, pattern)), IGNORE)
        if column.chosen and column.role == IGNORE and not self.only_shown:
            return column
        if column.chosen and column.role != role:
            ledger.problems.append(
                f'The {self.name} layout fixes the role of "{column.header}". Give it the role {role}.'
            )
        # An id that is stored as a number has lost no zeros.
        is_code = role in ("code", "procedure_code") and not _is(column, ".*concept_id|itemid")
        if is_code and column.header in matched.table.numeric_headers:
            note_numbers(column, ledger)
        return replace(column, role=role)


@dataclass(frozen=True)
class LayoutTable:
    """Methods take a pattern of headers, and give SQL for a query on `source`; null if there is no such column."""

    matched: Matched
    cells: CellSql

    @property
    def source(self) -> str:
        """Read it after the expressions, which add joins to it."""
        return self.cells.source

    def columns(self, pattern: str) -> list[Column]:
        return self.matched.oldest_first(column for column in self.matched.columns if _is(column, pattern))

    def column(self, pattern: str) -> Column | None:
        return next(iter(self.columns(pattern)), None)

    def cell(self, pattern: str) -> str:
        """As written."""
        return column.field if (column := self.column(pattern)) else "NULL::TEXT"

    def text(self, pattern: str) -> str:
        """Null where the cell says that it is missing."""
        return self.cells.text(self.column(pattern))

    def date(self, pattern: str) -> str:
        return self.cells.date(self.column(pattern))

    def amount(self, pattern: str) -> str:
        return self.cells.amount(self.column(pattern))

    def sample(self, dated: str, timed: str = "", named: str = "") -> str:
        """From the columns of a result's date and time, of its time of day alone, and of its sample's id."""
        return read_sample(
            self.cells, *(self.column(pattern) if pattern else None for pattern in (dated, timed, named))
        )


def _is(column: Column, pattern: str) -> bool:
    return bool(re.fullmatch(pattern, column.header, re.IGNORECASE))
