"""The reader for record tables: patients, with their dated diagnoses, procedures, drugs, labs and visits."""

from collections.abc import Sequence

from ckd_core.ingest.columns.headers import words
from ckd_core.ingest.columns.matching import Matched
from ckd_core.ingest.columns.qualifiers import set_aside_withdrawn
from ckd_core.ingest.finishing.finish import records_reader
from ckd_core.ingest.finishing.staging import Staging
from ckd_core.ingest.ledger import Column, ImportLog
from ckd_core.ingest.readers.long_table.layout import holds_long_table, long_table, stands_alone
from ckd_core.ingest.readers.reader import set_aside_misshapen, stack_alike
from ckd_core.ingest.readers.record_layout import table_of, table_of_codes, with_record_roles
from ckd_core.ingest.readers.record_rows import STAGE
from ckd_core.ingest.roles import EXTRA, IGNORE, KIDNEY_TESTS, ROLES
from ckd_core.ingest.values.cell_sql import CellSql

_BASELINE_ROLES = (*KIDNEY_TESTS, "event", "followup")
_EVENTS_NEED: list[tuple[str, ...]] = [("patient_id",), ("date", "encounter_id"), ("code", "name")]
_NEEDED: dict[str, list[tuple[str, ...]]] = {
    "patients": [("patient_id",)],
    "enrollment": [("patient_id",), ("start_date",)],
    "encounters": [("patient_id",), ("date",)],
    "labs": [*_EVENTS_NEED, ("value",)],
    "drugs": [("code",), ("ingredient", "atc")],
}


def _fits(tables: Sequence[Matched]) -> bool:
    # A table of visits would lose its columns of tests if it were read as encounters.
    if any(long and not long.value for long in map(long_table, tables)) and holds_long_table(tables):
        return False
    held = [(matched, table_of(matched)) for matched in tables]
    dated = {table for matched, table in held if table and with_record_roles(matched, "labs").first("date")}
    dated -= {"patients", "enrollment", "drugs"}
    for patients in (matched for matched, table in held if table == "patients"):
        # A baseline table may come with a file of diagnoses. It has its own tests or outcome, or ages at baseline.
        born, tested = patients.first("birth_date"), patients.first(*_BASELINE_ROLES)
        if dated - {"diagnoses", "codes"}:
            if born or not tested:
                return True
        elif dated and not tested and (born or not patients.first("age")):
            return True
    return False


def extends_records(tables: Sequence[Matched]) -> bool:
    """Whether the tables can add to records that already have their patients: any of them will do alone."""
    held = [(matched, table) for matched in tables if (table := table_of(matched))]
    baseline = any(table == "patients" and matched.first(*_BASELINE_ROLES) for matched, table in held)
    long = any(map(stands_alone, filter(None, map(long_table, tables)))) and holds_long_table(tables)
    return _fits(tables) or (bool(held) and not baseline and not long)


def stage_tables(tables: Sequence[Matched], staging: Staging) -> None:
    """Stage those of the tables that are record tables."""
    ledger = staging.ledger
    found: dict[str, list[Matched]] = {}
    for matched in tables:
        if table := table_of(matched):
            table = table_of_codes(matched, ledger) if table == "codes" else table
            found.setdefault(table, []).append(with_record_roles(matched, table))
    for table, parts in found.items():
        for stacked in stack_alike(parts, ledger):
            matched = _one_column_a_role(stacked, table, ledger)
            staging.tables.append(matched)
            if _has_needed_columns(matched, table, ledger):
                set_aside_misshapen(matched, ledger)
                if table not in ("patients", "enrollment"):
                    set_aside_withdrawn(matched, ledger)
                STAGE[table](matched, CellSql(matched.table, ledger), staging)


def _one_column_a_role(matched: Matched, table: str, ledger: ImportLog) -> Matched:
    def weakness(column: Column) -> tuple[bool, ...]:
        header = words(column.header)
        at_discharge = table in ("diagnoses", "procedures") and "disch" in header
        return not column.chosen, not at_discharge, header != words(column.role), header == "id", "name" not in header

    for role in {column.role for column in matched.columns} - {"code", "procedure_code", EXTRA, IGNORE}:
        kept, *losers = sorted((column for column in matched.columns if column.role == role), key=weakness)
        for column in losers:
            ledger.note(f'Not read as {role}, since "{kept.header}" is.', column)
        matched = matched.with_role(
            losers, EXTRA if table == "patients" and role not in ("patient_id", "name") else IGNORE
        )
    return matched


def _has_needed_columns(matched: Matched, table: str, ledger: ImportLog) -> bool:
    needed = _NEEDED.get(table, _EVENTS_NEED)
    lacking = [roles for roles in needed if not matched.first(*roles)]
    if lacking:
        role = lacking[0][0]
        ledger.problems.append(
            f"{matched.table.name} was taken for a table of {table}, but has no column for: {ROLES[role]}. "
            f"Give one the role {role}, or leave the file out."
        )
    return not lacking


RECORD_TABLES = records_reader(_fits, stage_tables)
