"""One row for each patient, and the typed values of those rows' cells.

Where a patient has several different rows, they are refused, set aside, or made into one that hides no danger.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd
import pyarrow as pa

from ckd_core.ingest.cells import counted, first_few, is_missing
from ckd_core.ingest.columns.matching import Matched
from ckd_core.ingest.ledger import Column, ImportLog
from ckd_core.ingest.readers.reader import misshapen_rows
from ckd_core.ingest.roles import CARE_FLAGS, CODE_ROLES, DRUG_LIST, EXTRA, IGNORE, NAME_PARTS, TEXT_ROLES
from ckd_core.ingest.values import numbers
from ckd_core.ingest.values.dates import read_dates
from ckd_core.records.baseline import VARIABLES
from ckd_core.terminology.labs import LABS

_LINES_NAMED = 8
_SAMPLED = 1000
_NOT_NUMBERS = ("patient_id", IGNORE, DRUG_LIST, *TEXT_ROLES, *NAME_PARTS, *CODE_ROLES)

_WITH_THE_RESULT = {
    "egfr": ("egfr_typed", "egfr_source", "egfr_date"),
    "acr_mg_g": ("acr_typed", "acr_source", "acr_unit", "acr_date"),
}
# A yes to any of the other flags opens rules; a yes to these closes some, so every row must say it.
_REASSURING = ("male", "on_krt", "under_nephrology", "frail", "palliative", "statin", "sglt2_inhibitor")
_WARNINGS = {name for name, variable in VARIABLES.items() if variable.yes_no}.union(CARE_FLAGS).difference(_REASSURING)


@dataclass(frozen=True)
class Patients:
    """A baseline table's patients. Every series here is indexed by the id of the patient's row.

    A patient whose rows conflict has several, until their values have been read.
    """

    matched: Matched
    ledger: ImportLog
    cells: pd.DataFrame
    ids: pd.Series
    real_id: pd.Series
    """False where a row number stands in for the id."""
    unusable: pd.Series
    """Why none of a row's values can be trusted, else null."""
    decimal_marks: set[str]
    conflicts: pd.Series
    """For each row of a patient whose rows differ, the lines that they are on; else null."""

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
        distinct = numbers.read_numbers(column, self.decimal_marks, self.ledger)
        rows = distinct.reindex(self.texts(column)).set_axis(self.cells.index)
        return rows.assign(value=rows["value"].astype(float), is_bound=rows["is_bound"].eq(True))

    def dates(self, role: str) -> pd.Series:
        """The earliest day in the columns with this role; all missing if there is none."""
        if not (columns := self.matched.all(role)):
            return pd.Series(pd.NaT, index=self.cells.index, dtype="datetime64[ns]")
        days = [self.counted(c, pd.to_datetime(self.texts(c).map(read_dates(c, self.ledger)))) for c in columns]
        return reduce(lambda first, other: first.mask(first.isna() | (other < first), other), days)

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
    """Collapse repeats. A misshapen row stays without values, and rows that conflict all stay."""
    table = matched.table
    sql = f"SELECT *, {misshapen_rows(matched, ledger)} AS misshapen FROM {table.relation} ORDER BY id"
    rows = ledger.connection.sql(sql).df().set_index("id")
    ids, real_id = _ids(matched, rows, ledger)
    unusable = pd.Series(None, index=rows.index, dtype=object)
    for row_id, line, cells in rows.loc[rows["misshapen"], ["line", "cells"]].itertuples():
        unusable[row_id] = f"Line {line} has {cells} cells where the header has {table.width}"
    conflicts = _set_aside_repeats(matched, rows, ids, ledger).reindex(rows.index)
    read = ~ids.duplicated() | conflicts.notna()
    _empty_unusable(matched, rows, unusable[read].dropna(), ledger)
    samples = (ledger.sample(column) for column in matched.columns if column.role not in _NOT_NUMBERS)
    sampled = pa.array({text for sample in samples for text in sample}, pa.string())
    marks = numbers.marks_shown(numbers.telling_cells(sampled).values())
    # Semicolons are the delimiter wherever a comma is the decimal mark, so 1.234 is not safe there.
    marks = marks or ({".", ","} if table.delimiter == ";" else set())
    return Patients(matched, ledger, rows[read], ids[read], real_id[read], unusable[read], marks, conflicts[read])


def _ids(matched: Matched, rows: pd.DataFrame, ledger: ImportLog) -> tuple[pd.Series, pd.Series]:
    """Each row's id, and whether the file gave it."""
    row_numbers = pd.Series(np.arange(1, len(rows) + 1), index=rows.index).astype(str)
    if not (column := matched.first("patient_id")):
        if "id_column" not in ledger.questions and not _may_have_ids_elsewhere(matched, rows):
            ledger.note("The table has no patient id, so row numbers serve.")
            return row_numbers, pd.Series(False, rows.index)
        ledger.note("The table has no patient id, so patients are called (row 1), (row 2) and so on.")
        return "(row " + row_numbers + ")", pd.Series(False, rows.index)
    ids = rows[column.field]
    # One NA may be an id; several are not.
    ids = ids.mask(ids.isin([text for text in ids[ids.duplicated()].dropna().unique() if is_missing(text)]))
    if ids.isna().any():
        ledger.note(f"With no id, {counted(ids.isna().sum(), 'patient')} got a row number.", column)
    return ids.fillna("(row " + row_numbers + ")"), ids.notna()


def _may_have_ids_elsewhere(matched: Matched, rows: pd.DataFrame) -> bool:
    """Whether a reader could take a bare row number for an id: one that was left out, or that a named patient has."""
    if matched.first("name") or any(column.chosen for column in matched.all(IGNORE)):
        return True
    others = (rows[column.field].dropna() for column in matched.all(EXTRA, IGNORE, "encounter_id"))
    return any(
        len(texts) and texts.head(_SAMPLED).str.isdigit().all() and texts.nunique() > 0.8 * len(rows)
        for texts in others
    )


def _set_aside_repeats(matched: Matched, rows: pd.DataFrame, ids: pd.Series, ledger: ImportLog) -> pd.Series:
    """Take out the rows that repeat an earlier one. Gives the `conflicts` among the others."""
    if ids.is_unique:
        return pd.Series(dtype=object)
    repeated = rows[ids.duplicated(keep=False)].assign(patient=ids)
    compared = [column.field for column in matched.columns if column.role not in (IGNORE, *CODE_ROLES)]
    coded = [column.field for column in matched.all(*CODE_ROLES)]
    several_files = rows["file"].nunique() > 1
    places = repeated["line"].astype(str) + (" of " + repeated["file"] if several_files else "")
    patient, is_new = repeated["patient"], ~repeated.duplicated(compared)
    conflicted = is_new & patient.isin(patient[patient.duplicated() & is_new])
    named = places[conflicted].groupby(patient).agg(_conflict)
    if len(named) >= 10 and 2 * len(named) > ids.nunique():
        ledger.problems.append(
            f"{matched.table.name} has several different rows for most patients ({len(named):,} of "
            f"{ids.nunique():,}). A baseline table has one row for each: if these are visits, give the role "
            "date or visit_time to the column that says when; else give the role patient_id to another column."
        )
    # Rows that differ only in their codes all stay, to supply those codes.
    originals = places.groupby([repeated[field] for field in compared], dropna=False).transform("first")
    listed = pd.DataFrame({"reason": ("Repeats line " + originals).astype("string"), "is_repeat": True})
    ledger.connection.register("repeats", listed[repeated.duplicated(compared + coded)].reset_index())
    ledger.set_aside_rows(matched.table.relation, "FROM repeats", matched.first("patient_id"))
    return patient[conflicted].map(named).astype(object)


def set_aside_conflicts(patients: Patients) -> None:
    """List the later of a patient's conflicting rows, once the first stands for them all."""
    ledger, matched = patients.ledger, patients.matched
    later = patients.conflicts[patients.ids.duplicated()]
    if not later.empty:
        ledger.connection.register("conflicts", later.astype("string").rename("reason").reset_index())
        ledger.set_aside_rows(matched.table.relation, "FROM conflicts", matched.first("patient_id"))


def _conflict(places: pd.Series) -> str:
    return f"Lines {first_few(list(places), _LINES_NAMED)} differ for this patient; the worse results are used"


def _empty_unusable(matched: Matched, rows: pd.DataFrame, reasons: pd.Series, ledger: ImportLog) -> None:
    fields = [c.field for c in matched.columns if c.role not in ("patient_id", "name", "provider", "clinic")]
    if reasons.empty or not fields:
        return
    rows.loc[reasons.index, fields] = None
    relation = matched.table.relation
    ledger.connection.register("unusable", reasons.rename("reason").reset_index())
    ledger.execute(
        "INSERT INTO set_aside SELECT file, line, '(all)', '', reason, false, false "
        f"FROM {relation} JOIN unusable USING (id)"
    )
    ledger.update(relation, f"{', '.join(f'{field} = NULL' for field in fields)} WHERE id IN (SELECT id FROM unusable)")
    ledger.note(f"{counted(len(reasons), 'patient')} with a misshapen row cannot be scored.")


def one_row_at_worst(table: pd.DataFrame) -> pd.DataFrame:
    """Keep each patient's first row, with what their rows agree on, the worse of their results, and any warning."""
    rows = table[table["patient_id"].duplicated(keep=False)]
    if rows.empty:
        return table
    by_patient = rows.groupby("patient_id", sort=False)
    first = by_patient.first()
    merged = first.where(by_patient.nunique() == 1)
    for name in merged.columns:
        if name in TEXT_ROLES:
            merged[name] = first[name]
        elif name in _WARNINGS:
            merged[name] = by_patient[name].max()
        elif name == DRUG_LIST:
            merged[name] = by_patient[name].agg(lambda lists: "; ".join(lists.dropna().unique()) or None)
    for name in filter(rows.__contains__, LABS):
        worst = rows.loc[_harm(rows, name).sort_values(ascending=False, kind="stable").index]
        worst = worst.drop_duplicates("patient_id").set_index("patient_id").reindex(merged.index)
        if name == "egfr" and "egfr_source" in rows:
            # The clinic works such an eGFR out again, by its region's equation.
            for given in filter(rows.__contains__, ("age", "male")):
                merged[given] = merged[given].mask(worst["egfr_source"] == "creatinine", worst[given])
        for column in filter(rows.__contains__, (name, *_WITH_THE_RESULT.get(name, ()))):
            merged[column] = worst[column]
    kept = table[~table["patient_id"].duplicated()].copy()
    places = rows.index[~rows["patient_id"].duplicated()]
    for name in merged.columns:
        kept.loc[places, name] = merged[name].astype(kept[name].dtype).to_numpy()
    return kept


def _harm(rows: pd.DataFrame, name: str) -> pd.Series:
    """Higher for a worse result. For a test that can err either way, too high outranks too low."""
    lab, values = LABS[name], rows[name]
    if lab.worse in ("higher", "lower"):
        return values if lab.worse == "higher" else -values
    low, high = lab.normal
    return values.where(values > high, (low - values).clip(lower=0))
