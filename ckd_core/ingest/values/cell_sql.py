"""A large table's cells as typed SQL. Python reads each distinct text once, and DuckDB joins the result.

A result's `sample` tells it from others of the same day: its time of day, to the minute, and its sample id.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import count

import pyarrow as pa

from ckd_core.ingest.cells import is_missing
from ckd_core.ingest.files.tables import FileTable
from ckd_core.ingest.ledger import Column, ImportLog
from ckd_core.ingest.values import numbers
from ckd_core.ingest.values.dates import read_dates

# Three decimals are left to Python, since 1.234 may be a thousand and more.
_OBVIOUS_NUMBER = r"-?\d+(\.(\d\d?|\d{4,}))?"
_LOOKUP_NUMBERS = count()

# A spreadsheet that saves a file again drops the seconds, so they are never read.
_WITH_COLON = r"(?i)^(?:.*?[T ,:])??(\d\d?):(\d\d)[\d:.]* ?([ap]m)?.*"
_AFTER_A_DATE = r"^[\d/.-]{8,10}[T ](\d\d)(\d\d).*"
_ALONE = r"^(\d\d?)[.h]?(\d\d)(?:\d\d)?$"
_PART_OF_A_DAY = r"\d{5}[.,]\d+|0[.,](\d|\d{3,})"


@dataclass(frozen=True)
class NumberSql:
    value: str
    bound: str
    """1 for `>60`, -1 for `<3`, else 0."""
    unit: str
    """The unit typed in the cell, if any."""
    typed: str
    """The cell, unless it is a bare number."""


@dataclass
class CellSql:
    """Each method gives an expression, which is valid in a query on `source` as it stands afterwards."""

    table: FileTable
    ledger: ImportLog
    joins: list[str] = field(default_factory=list)

    @property
    def source(self) -> str:
        return " ".join([self.table.relation, *self.joins])

    def looked_up(self, column: Column, meanings: Mapping[str, object], kind: pa.DataType) -> str:
        name = f"lookup_{next(_LOOKUP_NUMBERS)}"
        self.ledger.tabulate(name, meanings.items(), written=pa.string(), meant=kind)
        self.joins.append(f"LEFT JOIN {name} ON {name}.written = {column.sql}")
        return f"{name}.meant"

    def decoded(
        self, column: Column | None, read: Callable[[Column, ImportLog], Mapping[str, object]], kind: pa.DataType
    ) -> str:
        """What `read` makes of each text; null if there is no column."""
        return self.looked_up(column, read(column, self.ledger), kind) if column else "NULL"

    def text(self, column: Column | None) -> str:
        """The cell, or null where it says that it is missing."""
        if not column:
            return "NULL::TEXT"
        cell = column.field
        wordlike = f"strlen({cell}) <= 12 AND ({cell} < '1' OR {cell} >= ':')"
        missing = [text for text in self.ledger.texts_unlike(column, ".*[1-9].*", wordlike) if is_missing(text)]
        if not missing:
            return column.field
        return f"if({self.looked_up(column, dict.fromkeys(missing, True), pa.bool_())}, NULL, {column.field})"

    def date(self, column: Column | None) -> str:
        if not column:
            return "NULL::DATE"
        # Without their times, dates are few. The year 9999 is how databases write "not yet".
        cell = column.field
        column = replace(
            column,
            narrowed=f"CASE WHEN {cell} LIKE '9999%' OR {cell} LIKE '%/9999%' THEN NULL WHEN strlen({cell}) > 10 "
            rf"THEN regexp_replace({cell}, '[T ,:]+\d\d?:\d\d.*', '') ELSE {cell} END",
        )
        return self.looked_up(column, read_dates(column, self.ledger), pa.date32())

    def amount(self, column: Column | None) -> str:
        """A cost or a count. Other texts are listed."""
        return self.number(column, list_unreadable=True).value if column else "NULL::DOUBLE"

    def number(self, column: Column, list_unreadable: bool = False) -> NumberSql:
        obvious = f"regexp_full_match({column.field}, '{_OBVIOUS_NUMBER}')"
        others = self.ledger.texts_unlike(column, _OBVIOUS_NUMBER)
        typed = {text: numbers.parse(re.sub("[$£€]", "", text).strip()) for text in others}
        if not typed:
            return NumberSql(f"{column.field}::DOUBLE", "0", "NULL::TEXT", "NULL::TEXT")
        if list_unreadable:
            unreadable = [text for text, cell in typed.items() if not cell and not is_missing(text)]
            self.ledger.set_aside_texts(column, unreadable, "Not a number")
        pointed = self.ledger.execute(
            f"SELECT {column.field} FROM {column.relation} WHERE {column.field} LIKE '%.%' AND {obvious} LIMIT 1"
        )
        shown = typed | {text: numbers.parse(text) for (text,) in pointed}
        mark = numbers.decimal_mark(column, shown, {".", ","} if self.table.delimiter == ";" else set(), self.ledger)
        meanings = {
            text: (cell.value(mark), cell.bound, cell.unit) if cell else (None, 0, None) for text, cell in typed.items()
        }
        kind = pa.struct([("value", pa.float64()), ("bound", pa.int8()), ("unit", pa.string())])
        meant = self.looked_up(column, meanings, kind)
        return NumberSql(
            f"if({meant} IS NULL, try_cast({column.field} AS DOUBLE), {meant}.value)",
            f"coalesce({meant}.bound, 0)",
            f"{meant}.unit",
            f"if({meant} IS NULL, NULL, {column.field})",
        )


def sample_of(time: str, sample_id: str = "NULL") -> str:
    """SQL for the staged `sample`, from a time such as 09:05 and an id. Midnight is how databases write no time."""
    # A column of numbers with blanks is often saved as 21.0.
    own = f"if(suffix({sample_id}, '.0'), left({sample_id}, -2), {sample_id})"
    return f"nullif(concat_ws(' ', nullif({time}, '00:00'), {own}), '')"


def read_sample(cells: CellSql, dated: Column | None, timed: Column | None = None, named: Column | None = None) -> str:
    """SQL for the staged `sample`, from a table's columns of dates, of times of day and of sample ids."""
    times = [_time_of_day(timed.field, _ALONE)] if timed else []
    if dated and _has_times(dated, cells):
        times.append(_time_of_day(dated.field, _AFTER_A_DATE))
    if not times and not named:
        return "NULL::TEXT"
    return sample_of(f"coalesce({', '.join(times)})" if times else "NULL", cells.text(named))


def _has_times(column: Column, cells: CellSql) -> bool:
    cell = column.field
    is_serial = f"{cell}[6] IN ('.', ',') AND try_cast({cell}[:5] AS DOUBLE) >= 10000"
    return bool(
        cells.ledger.execute(f"SELECT 1 FROM {column.relation} WHERE strlen({cell}) > 10 OR {is_serial} LIMIT 1")
    )


def _time_of_day(cell: str, without_colon: str) -> str:
    def clock(pattern: str, rewritten: str) -> str:
        read = f"try_strptime(regexp_replace({cell}, '{pattern}', '{rewritten}'), ['%H:%M', '%I:%M%p'])"
        return f"strftime({read}, '%H:%M')"

    seconds = f"round(replace({cell}, ',', '.')::DOUBLE % 1 * 86400)"
    with_colon, bare = clock(_WITH_COLON, r"\1:\2\3"), clock(without_colon, r"\1:\2")
    # The first case is nearly every large file's, and needs no regular expression.
    return f"""CASE WHEN {cell} LIKE '____-__-_____:__%' AND {cell}[12] <> ' ' AND {cell}[-1] NOT IN ('m', 'M')
            THEN {cell}[12:16]
        WHEN contains({cell}, ':') THEN {with_colon}
        WHEN regexp_full_match({cell}, '{_PART_OF_A_DAY}') THEN left((TIME '00:00' + to_seconds({seconds}))::TEXT, 5)
        ELSE {bare} END"""
