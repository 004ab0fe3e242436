"""A baseline table's diagnosis codes, from its own columns or from a second table joined by id."""

from collections.abc import Sequence

import pandas as pd

from ckd_core.ingest.columns.matching import Matched
from ckd_core.ingest.readers import diagnoses
from ckd_core.ingest.readers.baseline.patient_rows import Patients
from ckd_core.ingest.readers.unsound_rows import set_aside_misshapen, set_aside_repeats


def own_codes(patients: Patients) -> str:
    """SQL like `Diagnoses.sql` for the codes in the patients' own rows."""
    found = diagnoses.read_diagnoses(patients.matched, patients.ledger)
    patients.ledger.connection.register("row_ids", patients.ids.rename("known").reset_index())
    return (
        "SELECT * EXCLUDE (known) REPLACE (coalesce(known, patient) AS patient) "
        f"FROM ({found.sql}) LEFT JOIN row_ids USING (id)"
    )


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
            "SELECT DISTINCT id, 'Dated after follow-up began' AS reason "
            f"FROM ({found.sql}) JOIN cohort ON known = patient WHERE day > began",
            column,
        )
    elif dated:
        ledger.note("With no index date to compare them with, all codes count as known at baseline.", dated)
    return found.sql


def as_known_at_baseline(parts: Sequence[str]) -> str:
    """Each patient's codes as one record. The day stays only until it has settled the ICD version."""
    return f"SELECT * REPLACE (patient AS record) FROM ({' UNION ALL BY NAME '.join(parts)})"
