"""A baseline table's diagnosis codes, from its own columns or from a second table joined by id."""

import pandas as pd

from ckd_core.ingest.columns.matching import Matched
from ckd_core.ingest.ledger import ImportLog
from ckd_core.ingest.readers import diagnoses
from ckd_core.ingest.readers.baseline.patient_rows import Patients
from ckd_core.ingest.readers.reader import set_aside_misshapen, set_aside_repeats

_LATER = "Dated after follow-up began"


def own_codes(patients: Patients, index_dates: pd.Series) -> str:
    """SQL like `Diagnoses.sql` for the codes in the patients' own rows, less those from after baseline."""
    matched, ledger = patients.matched, patients.ledger
    found = diagnoses.read_diagnoses(matched, ledger)
    ledger.connection.register("own_rows", pd.DataFrame({"known": patients.ids, "began": index_dates}).reset_index())
    named = (
        "SELECT * EXCLUDE (known) REPLACE (coalesce(known, patient) AS patient) "
        f"FROM ({found.sql}) LEFT JOIN (SELECT id, known FROM own_rows) USING (id)"
    )
    if not (matched.first("date") and index_dates.notna().any()):
        return named
    later = f"SELECT DISTINCT codes.id FROM ({named}) AS codes JOIN own_rows ON known = patient WHERE day > began"
    for column in matched.all("code"):
        rows = ledger.execute(f"SELECT id FROM {column.relation} WHERE {column.field} NOT NULL AND id IN ({later})")
        ledger.set_aside_cells(column, [row_id for (row_id,) in rows], _LATER)
    return f"FROM ({named}) WHERE id NOT IN ({later})"


def joined_codes(matched: Matched, patients: Patients, index_dates: pd.Series) -> str | None:
    """SQL like `Diagnoses.sql` for a second table, less its rows for strangers or from after baseline."""
    ledger, relation = patients.ledger, matched.table.relation
    found = diagnoses.read_diagnoses(matched, ledger)
    column = matched.first("patient_id")
    if not (column and patients.matched.first("patient_id")):
        lacking = patients.matched if column else matched
        ledger.problems.append(
            f"{lacking.table.name} has no patient id, so the diagnoses cannot be joined to the patients. "
            "Give its id column the role patient_id."
        )
        return None
    ledger.connection.register("cohort", pd.DataFrame({"known": patients.ids, "began": index_dates}))
    set_aside_misshapen(matched, ledger)
    ledger.set_aside_rows(
        relation,
        "SELECT id, 'No patient in the baseline table has this id' AS reason "
        f"FROM {relation} ANTI JOIN cohort ON known = {column.field}",
        column,
    )
    if not ledger.sample(column, 1):
        ledger.problems.append(
            f'No id in column "{column.header}" of {matched.table.name} is in {patients.matched.table.name}. '
            "Check the role patient_id in both, and that neither has lost its ids' leading zeros."
        )
    set_aside_repeats(matched, ledger)
    diagnoses.set_aside_codeless(matched, found, ledger)
    if (dated := matched.first("date")) and index_dates.notna().any():
        ledger.set_aside_rows(
            relation,
            f"SELECT DISTINCT id, '{_LATER}' AS reason "
            f"FROM ({found.sql}) JOIN cohort ON known = patient WHERE day > began",
            column,
        )
    elif dated and patients.matched.first("event", "event_date") and not _all_at_baseline(matched, ledger):
        ledger.set_aside_rows(
            relation, f"SELECT id, 'May be from after follow-up began' AS reason FROM {relation}", column
        )
    return found.sql


def _all_at_baseline(matched: Matched, ledger: ImportLog) -> bool:
    """A code from during follow-up, such as one for dialysis, would give a model the outcome."""
    answer = ledger.ask(
        "codes_timing",
        f"The diagnoses in {matched.table.name} have dates, but the patients have no index_date to compare them "
        "with. Were all of them known when follow-up began?",
        {"baseline": "Yes: use them", "later": "No, or not sure: leave them out"},
    )
    return answer == "baseline"
