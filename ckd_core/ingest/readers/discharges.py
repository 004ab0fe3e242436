"""The reader for discharge diagnoses: wide, long, or several codes in a cell; patient and date optional."""

from collections.abc import Sequence

from ckd_core.ingest.cells import counted
from ckd_core.ingest.columns.matching import Matched
from ckd_core.ingest.ledger import ImportLog
from ckd_core.ingest.readers import diagnoses
from ckd_core.ingest.readers.baseline.reader import is_patient_table
from ckd_core.ingest.readers.reader import Reader, Reading, pick_table, set_aside_misshapen, set_aside_repeats
from ckd_core.ingest.readers.record_layout import named_table
from ckd_core.records.dataset import Contents, Dataset, Shape


def _fits(tables: Sequence[Matched]) -> bool:
    return any(matched.first("code") for matched in tables) and not any(map(is_patient_table, tables))


def _read(tables: Sequence[Matched], ledger: ImportLog) -> Reading:
    coded = [table for table in tables if table.first("code")]
    # Procedures and drugs come under the same headers as diagnoses.
    coded = [table for table in coded if named_table(table) not in ("procedures", "medications", "labs")] or coded
    matched = pick_table(coded, "table", "the diagnoses", ledger)
    set_aside_misshapen(matched, ledger)
    matched = diagnoses.only_code_roles(matched)
    found = diagnoses.read_diagnoses(matched, ledger)
    has_record, has_patient = bool(matched.first("encounter_id")), bool(matched.first("patient_id"))
    if not ledger.execute(f"SELECT 1 FROM ({found.sql}) LIMIT 1"):
        ledger.problems.append(
            f"{matched.table.name} holds no diagnosis code. Give the role code to the columns that have them."
        )
    elif found.one_code_a_row and not (has_record or has_patient):
        ledger.problems.append(
            f"{matched.table.name} has one code in each row and no id, so nothing says which codes belong "
            "together. Give the column that identifies a discharge the role encounter_id."
        )

    def write(dataset: Dataset) -> Contents:
        # Without an id or a date, two identical rows may well be two discharges.
        if has_record or (has_patient and matched.first("date")):
            set_aside_repeats(matched, ledger)
        diagnoses.set_aside_codeless(matched, found, ledger)
        count = diagnoses.write_events(_with_records(found), dataset.events_path, ledger)
        ((patients, records),) = ledger.execute("SELECT count(DISTINCT patient), count(DISTINCT record) FROM coded")
        ledger.note(f"Read {counted(count, 'diagnosis code')} in {counted(records, 'record')}.")
        if found.one_code_a_row and not has_record:
            together = "on one date " if matched.first("date") else ""
            ledger.note(f"With no record id, a patient's codes {together}count as one record.")
        return Contents(Shape.DISCHARGES, patients, diagnoses=count)

    return Reading((matched,), write)


def _with_records(found: diagnoses.Diagnoses) -> str:
    """Give every code a record id of its own discharge, even where ids restart with each patient or file."""
    row = "'line ' || line"
    unnamed = f"coalesce(patient || coalesce(' ' || day, ''), {row})" if found.one_code_a_row else row
    return (
        "WITH named AS (SELECT * REPLACE (coalesce(record, "
        f"{unnamed}) AS record), coalesce(patient, file) AS owner FROM ({found.sql})), "
        "owners AS (SELECT record, owner, row_number() OVER (PARTITION BY record ORDER BY owner) AS nth "
        "FROM (SELECT DISTINCT record, owner FROM named)) "
        "SELECT named.* EXCLUDE (owner) REPLACE (if(nth = 1, record, record || ' #' || nth) AS record) "
        "FROM named JOIN owners USING (record, owner)"
    )


DISCHARGES = Reader(Shape.DISCHARGES, _fits, _read)
