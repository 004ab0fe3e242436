"""The day of each row of a long table: its date, or its time from baseline placed on a calendar."""

import re
from datetime import date

import pyarrow as pa

from ckd_core.errors import Refused
from ckd_core.ingest.cells import plain
from ckd_core.ingest.columns.headers import words
from ckd_core.ingest.columns.matching import Matched
from ckd_core.ingest.ledger import Column, ImportLog, place_of
from ckd_core.ingest.readers.long_table.layout import is_visit_label
from ckd_core.ingest.readers.record_tables import read_setting
from ckd_core.ingest.roles import KIDNEY_TESTS, QUANTITIES, family
from ckd_core.ingest.values import numbers
from ckd_core.ingest.values.cell_sql import CellSql
from ckd_core.ingest.values.units import DAYS_IN, find_unit, stored_name
from ckd_core.terminology.labs import LABS

NOMINAL_BASELINE = date(2000, 1, 1)

_LONGEST_DAYS = 100 * DAYS_IN["years"]
_UNIT = "(?P<unit>d|days?|w|wks?|weeks?|m|mos?|months?|y|yrs?|years?)"
_COUNT = r"(?P<count>-?\d+([.,]\d+)?)"
_LABELS = [
    re.compile(rf"(?<![a-z\d]){form}(?![a-z\d])") for form in (f"{_COUNT}[ _-]?{_UNIT}", f"{_UNIT}[ _]?{_COUNT}")
]
_BASELINE = re.compile(r"(?<![a-z\d])(baseline|bl|enroll?ment)(?![a-z\d])")
_BY_INITIAL = {unit[0]: days for unit, days in DAYS_IN.items()}


def date_rows(matched: Matched, ledger: ImportLog) -> None:
    """Make `row_days(id, patient_key, visit_day, baseline_day, visit_setting)`, without unplaceable rows.

    `people_rows` also has the rows that only describe a patient who has no dated one.
    """
    cells, relation = CellSql(matched.table, ledger), matched.table.relation
    patient, when = matched.all("patient_id")[0], matched.all("date", "visit_time")[0]
    of_patient = f"OVER (PARTITION BY {patient.field})"
    baseline = f"min({cells.date(matched.first('index_date'))}) {of_patient}"
    if when.role == "date":
        day, lacking = cells.date(when), "Has no date"
        baseline = f"coalesce({baseline}, min({day}) {of_patient})"
    else:
        if not matched.first("index_date"):
            baseline = f"DATE '{NOMINAL_BASELINE}'"
            _note_nominal(when, ledger)
        day, lacking = f"{baseline} + {_visit_days(when, cells)}", "Has no time from baseline"
    setting = read_setting(matched, cells)
    ledger.execute(
        f"CREATE TABLE row_days AS SELECT id, {patient.field} AS patient_key, {day} AS visit_day, "
        f"{baseline} AS baseline_day, {setting}::TEXT AS visit_setting FROM {cells.source}"
    )
    results = [
        column
        for column in matched.columns
        if family(column.role) in (*KIDNEY_TESTS, "value", "date")
        or (column.header in matched.varying and (column.role == "code" or stored_name(column.role) in LABS))
    ]
    has_no_result = " AND ".join(f"{column.field} IS NULL" for column in results) if when.role == "date" else "false"
    ledger.execute(
        f"CREATE TABLE people_rows AS SELECT row_days.* FROM row_days JOIN {relation} USING (id) "
        f"WHERE patient_key NOT NULL QUALIFY visit_day NOT NULL OR (count(visit_day) {of_patient} = 0 "
        f"AND {has_no_result})"
    )
    unplaced = "FROM row_days ANTI JOIN people_rows USING (id)"
    reason = f"if(patient_key IS NULL, 'Has no patient id', '{lacking}')"
    ledger.set_aside_rows(relation, f"SELECT id, {reason} AS reason {unplaced}", when)
    ledger.execute("DELETE FROM row_days WHERE patient_key IS NULL OR visit_day IS NULL")
    if not ledger.execute("FROM row_days LIMIT 1"):
        ledger.problems.append(
            f'Column "{when.header}" gives no row a date or a time from baseline. '
            "Give the column that does the role date or visit_time."
        )


def dated_cells(matched: Matched, ledger: ImportLog) -> CellSql:
    """The table's cells, beside the columns of `row_days`."""
    return CellSql(matched.table, ledger, ["JOIN row_days USING (id)"])


def people_cells(matched: Matched, ledger: ImportLog) -> CellSql:
    """Likewise with `people_rows`, in which `visit_day` may be null."""
    return CellSql(matched.table, ledger, ["JOIN people_rows USING (id)"])


def duration_days(column: Column, cells: CellSql, key: str) -> str:
    """SQL for whole days. The unit is the cell's (`6M`, `Month 6`), else the header's, else it is asked."""
    ledger = cells.ledger
    texts = ledger.texts(column)
    labelled = {text: told for text in texts if (told := labelled_days(text)) is not None}
    days = cells.looked_up(column, labelled, pa.float64())
    if bare := [text for text in texts if text not in labelled and numbers.parse(text)]:
        unit = QUANTITIES["followup"].roles.get(column.role) or find_unit(words(column.header))[0]
        if unit not in DAYS_IN and set(bare) != {"0"}:
            place = place_of(column, bare[-1], ledger)
            text = f'Column "{column.header}" holds times with no unit, as on {place}. Which unit is it in?'
            unit = ledger.ask(key, text, {name: name for name in DAYS_IN}, column.header)
        count = cells.number(column).value
        count = f"if({count} IN {numbers.NO_RESULT}, NULL, {count})"
        days = f"coalesce({days}, {count} * {DAYS_IN.get(unit or '', 1)})"
    return _whole(days)


def _whole(days: str) -> str:
    return f"round(if(abs({days}) <= {_LONGEST_DAYS}, {days}, NULL))::INTEGER"


def _visit_days(column: Column, cells: CellSql) -> str:
    if is_visit_label(column):
        # Visits 1, 2 and 3 are in order, but nothing says how far apart.
        texts = cells.ledger.texts(column)
        labelled = {text: labelled_days(text) for text in texts}
        return _whole(cells.looked_up(column, labelled if any(labelled.values()) else {}, pa.float64()))
    return duration_days(column, cells, "time_unit")


def labelled_days(text: str) -> float | None:
    """The days from baseline in a cell such as `Month 6`."""
    text = plain(text)
    if found := _LABELS[0].search(text) or _LABELS[1].search(text):
        return float(found["count"].replace(",", ".")) * _BY_INITIAL[found["unit"][0]]
    return 0 if _BASELINE.search(text) else None


def _note_nominal(when: Column, ledger: ImportLog) -> None:
    if ledger.earlier and not ledger.earlier.contents.own_calendars:
        raise Refused(
            f'Column "{when.header}" gives times from baseline, so these rows cannot be added to dated records. '
            "Add a column index_date, or give the dataset another name."
        )
    ledger.note(
        f"With no calendar, every baseline is placed on 1 January {NOMINAL_BASELINE.year}, "
        "and each patient's last contact stands for today.",
        when,
    )
