"""One row for each patient, and the typed values of those rows' cells."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ckd_core.ingest.cells import counted, first_few, is_missing
from ckd_core.ingest.columns.matching import Matched
from ckd_core.ingest.ledger import Column, ImportLog
from ckd_core.ingest.readers.reader import misshapen_rows
from ckd_core.ingest.roles import CODE_ROLES, DRUG_LIST, IGNORE, TEXT_ROLES
from ckd_core.ingest.values import numbers
from ckd_core.ingest.values.dates import read_dates

_LINES_NAMED = 8
_NOT_NUMBERS = ("patient_id", IGNORE, DRUG_LIST, *TEXT_ROLES, *CODE_ROLES)


@dataclass(frozen=True)
class Patients:
    """A baseline table's patients. Every series here is indexed by the id of the patient's row."""

    matched: Matched
    ledger: ImportLog
    cells: pd.DataFrame
    ids: pd.Series
    real_id: pd.Series
    """False where a row number stands in for the id."""
    unusable: pd.Series
    """Why none of a row's values can be trusted, else null."""
    decimal_marks: set[str]

    def texts(self, column: Column) -> pd.Series:
        return self.cells[column.field]

    def decoded(self, column: Column, meanings: Mapping[str, float]) -> pd.Series:
        return self.texts(column).map(meanings).astype(float)

    def flags(self, column: Column, meanings: Mapping[str, int]) -> pd.Series:
        """Like `decoded`, for yes/no columns: one that only ever says yes leaves no blank."""
        values = self.decoded(column, meanings)
        blank = self.texts(column).isna() & self.unusable.isna()
        if meanings and 0 not in meanings.values() and blank.any():
            self.ledger.note(f"Read {counted(blank.sum(), 'blank')} as no, since no cell says no.", column)
            return values.mask(blank, 0)
        return values

    def numbers(self, column: Column) -> pd.DataFrame:
        """Each row's `value`, `is_bound`, and the `unit` typed beside it."""
        found = numbers.read_numbers(column, self.decimal_marks, self.ledger)
        distinct = pd.DataFrame(list(found.values()), index=list(found), columns=numbers.Number._fields)
        rows = distinct.reindex(self.texts(column)).set_axis(self.cells.index)
        return rows.assign(value=rows["value"].astype(float), is_bound=rows["is_bound"].eq(True))

    def dates(self, role: str) -> pd.Series:
        """The days in the column with this role; all missing if there is none."""
        if not (column := self.matched.first(role)):
            return pd.Series(pd.NaT, index=self.cells.index, dtype="datetime64[ns]")
        days = self.texts(column).map(read_dates(column, self.ledger))
        return self.counted(column, pd.to_datetime(days))

    def without(
        self, column: Column, values: pd.Series, wrong: pd.Series, reason: str, implausible: bool = False
    ) -> pd.Series:
        """Set some of a column's values aside."""
        self.ledger.set_aside_cells(column, values.index[wrong], reason, implausible)
        return values.mask(wrong)

    def counted(self, column: Column, values: pd.Series) -> pd.Series:
        """Tell the report how many patients the column leaves without a value."""
        self.ledger.missing[column.place] = int(values.isna().sum())
        return values

    def blank(self) -> pd.Series:
        return pd.Series(np.nan, index=self.cells.index)


def one_row_each(matched: Matched, ledger: ImportLog) -> Patients:
    """Collapse repeats. A patient whose rows conflict, or whose row is misshapen, stays without values."""
    table = matched.table
    sql = f"SELECT *, {misshapen_rows(matched, ledger)} AS misshapen FROM {table.relation} ORDER BY id"
    rows = ledger.connection.sql(sql).df().set_index("id")
    ids, real_id = _ids(matched, rows, ledger)
    unusable = pd.Series(None, index=rows.index, dtype=object)
    for row_id, line, cells in rows.loc[rows["misshapen"], ["line", "cells"]].itertuples():
        unusable[row_id] = f"Line {line} has {cells} cells where the header has {table.width}"
    _set_aside_later_rows(matched, rows, ids, unusable, ledger)
    first = ~ids.duplicated()
    _empty_unusable(matched, rows, unusable[first].dropna(), ledger)
    samples = (ledger.sample(column) for column in matched.columns if column.role not in _NOT_NUMBERS)
    marks = numbers.marks_shown(numbers.parse(text) for sample in samples for text in sample)
    # Semicolons are the delimiter wherever a comma is the decimal mark, so 1.234 is not safe there.
    marks = marks or ({".", ","} if table.delimiter == ";" else set())
    return Patients(matched, ledger, rows[first], ids[first], real_id[first], unusable[first], marks)


def _ids(matched: Matched, rows: pd.DataFrame, ledger: ImportLog) -> tuple[pd.Series, pd.Series]:
    """Each row's id, and whether the file gave it."""
    row_numbers = pd.Series(np.arange(1, len(rows) + 1), index=rows.index).astype(str)
    if not (column := matched.first("patient_id")):
        ledger.note("The table has no patient id, so row numbers serve.")
        return row_numbers, pd.Series(False, rows.index)
    ids = rows[column.field]
    # One NA may be an id; several are not.
    ids = ids.mask(ids.isin([text for text in ids[ids.duplicated()].dropna().unique() if is_missing(text)]))
    if ids.isna().any():
        ledger.note(f"With no id, {counted(ids.isna().sum(), 'patient')} got a row number.", column)
    return ids.fillna("(row " + row_numbers + ")"), ids.notna()


def _set_aside_later_rows(
    matched: Matched, rows: pd.DataFrame, ids: pd.Series, unusable: pd.Series, ledger: ImportLog
) -> None:
    """Later rows repeat a patient's first or conflict with it. The first of conflicting rows is marked `unusable`."""
    repeated = rows.assign(patient=ids)[ids.duplicated(keep=False)]
    if repeated.empty:
        return
    compared = [column.field for column in matched.columns if column.role not in (IGNORE, *CODE_ROLES)]
    coded = [column.field for column in matched.all(*CODE_ROLES)]
    several_files = rows["file"].nunique() > 1
    places = repeated["line"].astype(str) + (" of " + repeated["file"] if several_files else "")
    patient = repeated["patient"]
    conflicted = patient.isin(patient[patient.duplicated() & ~repeated.duplicated(compared)])
    named = places[conflicted].groupby(patient).agg(_conflict)
    reasons = patient.map(named).where(conflicted, "Repeats line " + places.groupby(patient).transform("first"))
    later = patient.duplicated()
    unusable[repeated.index[conflicted & ~later]] = reasons[conflicted & ~later]
    if len(named) >= 10 and 2 * len(named) > ids.nunique():
        ledger.problems.append(
            f"{matched.table.name} has several different rows for most patients ({len(named):,} of "
            f"{ids.nunique():,}). A baseline table has one row for each: if these are visits, give the role "
            "date or visit_time to the column that says when; else give the role patient_id to another column."
        )
    # Rows that differ only in their codes all stay, to supply those codes.
    leaving = later & (conflicted | repeated.duplicated(compared + coded))
    listed = pd.DataFrame({"reason": reasons.astype("string"), "is_repeat": ~conflicted})[leaving]
    ledger.connection.register("repeats", listed.reset_index())
    ledger.set_aside_rows(matched.table.relation, "FROM repeats", matched.first("patient_id"))


def _conflict(places: pd.Series) -> str:
    return f"Lines {first_few(list(places), _LINES_NAMED)} give different values for this patient"


def _empty_unusable(matched: Matched, rows: pd.DataFrame, reasons: pd.Series, ledger: ImportLog) -> None:
    fields = [c.field for c in matched.columns if c.role not in ("patient_id", "name", "provider", "clinic")]
    if reasons.empty or not fields:
        return
    rows.loc[reasons.index, fields] = None
    relation = matched.table.relation
    ledger.connection.register("unusable", reasons.rename("reason").reset_index())
    ledger.execute(
        "INSERT INTO set_aside SELECT file, line, '(all)', '', reason, false, false "
        f"FROM {relation} JOIN unusable USING (id); "
        f"UPDATE {relation} SET {', '.join(f'{field} = NULL' for field in fields)} "
        "WHERE id IN (SELECT id FROM unusable)"
    )
    ledger.note(f"{counted(len(reasons), 'patient')} with conflicting or misshapen rows cannot be scored.")
