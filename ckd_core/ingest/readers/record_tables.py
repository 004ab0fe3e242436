"""The reader for record tables: patients, with their dated diagnoses, procedures, drugs, labs and visits."""

import re
from collections.abc import Callable, Sequence
from functools import partial

import pyarrow as pa

from ckd_core.ingest.cells import plain
from ckd_core.ingest.columns.headers import words
from ckd_core.ingest.columns.matching import Matched
from ckd_core.ingest.columns.qualifiers import set_aside_withdrawn, with_specimen
from ckd_core.ingest.finishing.finish import records_reader
from ckd_core.ingest.finishing.staging import Staging
from ckd_core.ingest.ledger import Column, ImportLog
from ckd_core.ingest.readers import diagnoses
from ckd_core.ingest.readers.long_table.layout import holds_long_table, long_table, stands_alone
from ckd_core.ingest.readers.medications import course_fields
from ckd_core.ingest.readers.names import with_whole_name
from ckd_core.ingest.readers.reader import set_aside_misshapen, stack_alike
from ckd_core.ingest.readers.record_layout import (
    ask_table,
    table_of,
    table_of_codes,
    table_question,
    with_record_roles,
    with_time_of_day,
)
from ckd_core.ingest.roles import EXTRA, IGNORE, KIDNEY_TESTS, ROLES
from ckd_core.ingest.values.categories import read_sex, yes_or_no
from ckd_core.ingest.values.cell_sql import CellSql, read_sample
from ckd_core.ingest.values.codes import named_system, note_numbers, read_codes, read_procedure_codes, read_systems
from ckd_core.ingest.values.numbers import NO_RESULT
from ckd_core.ingest.values.settings import read_places, read_types
from ckd_core.records.events import Kind, System

_BASELINE_ROLES = (*KIDNEY_TESTS, "event", "followup")
_EVENTS_NEED: list[tuple[str, ...]] = [("patient_id",), ("date", "encounter_id"), ("code", "name")]
_NEEDED: dict[str, list[tuple[str, ...]]] = {
    "patients": [("patient_id",)],
    "enrollment": [("patient_id",), ("start_date",)],
    "encounters": [("patient_id",), ("date",)],
    "medications": [("patient_id",), ("code", "name")],
    "labs": [*_EVENTS_NEED, ("value",)],
    "drugs": [("code",), ("ingredient", "atc")],
}
_ABNORMAL = re.compile(r"abn(ormal)?|a{1,2}|h{1,2}|l{1,2}|hi|lo|(critical(ly)? )?(high|low)|critical|\*|1(\.0)?")


def _fits(tables: Sequence[Matched]) -> bool:
    # A table of visits would lose its columns of tests if it were read as encounters.
    if any(long and not long.value for long in map(long_table, tables)) and holds_long_table(tables):
        return False
    held = [(matched, table_of(matched)) for matched in tables]
    dated = {
        table
        for matched, table in held
        if table and with_record_roles(matched, table if table == "medications" else "labs").first("date")
    }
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
    people = [matched for matched, table in held if table == "patients" and not matched.precedent.kind]
    baseline = any(matched.first(*_BASELINE_ROLES) for matched in people)
    longs = filter(None, map(long_table, tables))
    long = any(stands_alone(each) or each.matched.precedent.stood_alone for each in longs) and holds_long_table(tables)
    return _fits(tables) or (bool(held) and not baseline and not long)


def stage_tables(tables: Sequence[Matched], staging: Staging) -> None:
    """Stage those of the tables that are record tables."""
    ledger = staging.ledger
    found: dict[str, list[Matched]] = {}
    for matched in tables:
        if table := table_of(matched):
            if table_question(matched) in ledger.answers.choices:
                table = ask_table(matched, ledger)
            elif table == "codes":
                table = table_of_codes(matched, ledger)
            found.setdefault(table, []).append(with_record_roles(matched, table))
    for table, parts in found.items():
        for stacked in stack_alike(parts, ledger):
            timed = with_time_of_day(stacked, ledger) if table == "labs" else stacked
            matched = with_whole_name(_one_column_a_role(timed, table, ledger), ledger)
            staging.tables.append(matched)
            if _has_needed_columns(matched, table, ledger):
                set_aside_misshapen(matched, ledger)
                if table not in ("patients", "enrollment"):
                    set_aside_withdrawn(matched, ledger)
                _STEPS[table](matched, CellSql(matched.table, ledger), staging)


def _one_column_a_role(matched: Matched, table: str, ledger: ImportLog) -> Matched:
    def weakness(column: Column) -> tuple[bool, ...]:
        header = words(column.header)
        at_discharge = table in ("diagnoses", "procedures") and "disch" in header
        # A repeat prescription was started years ago, and is current by its last issue.
        is_latest = at_discharge or (table == "medications" and bool(re.search("issue|stop|discontinu", header)))
        by_header = not is_latest, header != words(column.role), header == "id", "name" not in header
        return not column.chosen, matched.held(column) != column.role, *by_header

    for role in {column.role for column in matched.columns} - {"code", "procedure_code", "location", EXTRA, IGNORE}:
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


def _stage_patients(matched: Matched, cells: CellSql, staging: Staging) -> None:
    fields = {role: cells.text(matched.first(role)) for role in ("race", "provider", "clinic", "region")}
    fields |= {role: cells.date(matched.first(role)) for role in ("birth_date", "death_date")}
    fields["male"] = cells.decoded(matched.first("sex"), read_sex, pa.int8())
    fields |= {staging.extra_field(column.header): column.field for column in matched.all(EXTRA)}
    staging.add_patients(cells.source, patient=matched.cell("patient_id"), name=matched.cell("name"), **fields)


def _identity(matched: Matched, cells: CellSql) -> dict[str, str]:
    encounter = matched.cell("encounter_id")
    return {
        "patient": matched.cell("patient_id"),
        "date": cells.date(matched.first("date", "start_date")),
        "encounter_id": f"if({encounter} IN ('NA', 'N/A', 'NULL', '.', '-'), NULL, {encounter})",
    }


def stage_codes(kind: Kind, matched: Matched, cells: CellSql, staging: Staging, **fields: str) -> None:
    """Stage the columns with the role `code` as `kind`, and those with `procedure_code` as procedures."""
    fields = fields or _identity(matched, cells)
    own = {
        "system": cells.decoded(matched.first("system"), read_systems, pa.string()),
        "name": cells.text(matched.first("name")),
        "rank": cells.decoded(matched.first("position"), diagnoses.read_positions, pa.float64()),
    }
    if kind is Kind.PROCEDURE:
        own["cost"] = cells.amount(matched.first("cost"))
    for role, its_kind, its_own in (("code", kind, own), ("procedure_code", Kind.PROCEDURE, {})):
        columns = sorted(matched.all(role), key=diagnoses.order_in_record)
        read = read_codes if its_kind is Kind.DIAGNOSIS else read_procedure_codes
        codes = [read(column, column.header in matched.table.numeric_headers, cells.ledger) for column in columns]
        staging.add_codes(its_kind, cells.source, columns, codes, **fields, **its_own)


def _stage_encounters(matched: Matched, cells: CellSql, staging: Staging) -> None:
    fields = _identity(matched, cells)
    end, setting = cells.date(matched.first("end_date")), read_setting(matched, cells)
    cost = cells.amount(matched.first("cost"))
    staging.add_events(Kind.ENCOUNTER, cells.source, **fields, end_date=end, setting=setting, cost=cost)
    known_on = f"greatest({fields['date']}, {end})"
    stage_codes(Kind.DIAGNOSIS, matched, cells, staging, **fields | {"date": known_on, "setting": setting})


def read_setting(matched: Matched, cells: CellSql) -> str:
    """SQL for each row's `Setting`. Of those that its type and its locations give, the first in their order."""
    settings = [cells.decoded(column, read_types, pa.string()) for column in matched.all("type")[:1]]
    settings += [cells.decoded(column, read_places, pa.string()) for column in matched.all("location")]
    return f"least({', '.join(f'{each}::setting' for each in settings)})" if settings else "NULL"


def _one_code(matched: Matched, cells: CellSql) -> dict[str, str]:
    """A drug's or lab's code, from the first code column that has one, and its system, stated or in the header."""
    columns = sorted(matched.all("code"), key=lambda c: named_system(c.header) not in (System.ATC, System.LOINC))
    stated = cells.decoded(matched.first("system"), read_systems, pa.string())
    code, system = "NULL::TEXT", stated
    for column in reversed(columns):
        if column.header in matched.table.numeric_headers and named_system(column.header) is not System.RXNORM:
            note_numbers(column, cells.ledger)
        text, named = cells.text(column), named_system(column.header)
        code = f"coalesce({text}, {code})"
        system = f"if({text} IS NULL, {system}, {f'{named.value!r}' if named else stated})"
    return {"code": code, "system": system, "name": cells.text(matched.first("name"))}


def _stage_medications(matched: Matched, cells: CellSql, staging: Staging) -> None:
    fields = _identity(matched, cells) | _one_code(matched, cells)
    supply, cost = cells.amount(matched.first("days_supply")), cells.amount(matched.first("cost"))
    fields |= course_fields(matched, cells, fields["date"], supply)
    staging.add_events(Kind.MEDICATION, cells.source, **fields, value=supply, cost=cost)


def read_result(column: Column, cells: CellSql, unit: str) -> dict[str, str]:
    """A lab result's staged fields. `unit` is SQL for the unit of a cell that states none."""
    result = cells.number(column)
    return {
        "value": f"if({result.value} IN {NO_RESULT}, NULL, {result.value})",
        "bound": result.bound,
        "typed": result.typed,
        "unit": f"coalesce({result.unit}, {unit})",
    }


def sample_field(matched: Matched, cells: CellSql) -> str:
    """SQL for the `sample` of each row's results."""
    return read_sample(cells, *map(matched.first, ("date", "time_of_day", "sample_id")))


def stage_labs(matched: Matched, cells: CellSql, staging: Staging, **fields: str) -> None:
    """Stage a result from each row. `fields`, if given, say whose it is, when and where."""
    fields = (fields or _identity(matched, cells) | {"setting": read_setting(matched, cells)}) | _one_code(
        matched, cells
    )
    fields |= {"name": with_specimen(fields["name"], matched, cells), "sample": sample_field(matched, cells)}
    fields |= read_result(matched.all("value")[0], cells, cells.text(matched.first("unit")))
    if column := matched.first("abnormal"):
        flags = {text: _is_abnormal(plain(text)) for text in cells.ledger.texts(column)}
        fields["abnormal"] = cells.looked_up(column, flags, pa.bool_())
    staging.add_events(Kind.LAB, cells.source, **fields)


def _is_abnormal(flag: str) -> bool | None:
    if _ABNORMAL.fullmatch(flag) or yes_or_no(flag) == 1:
        return True
    return False if flag in ("normal", "0", "0.0") or yes_or_no(flag) == 0 else None


def _stage_enrollment(matched: Matched, cells: CellSql, staging: Staging) -> None:
    fields = _identity(matched, cells) | {"end_date": cells.date(matched.first("end_date"))}
    staging.add_events(Kind.ENROLLMENT, cells.source, **fields)


def _stage_drugs(matched: Matched, cells: CellSql, staging: Staging) -> None:
    fields = {role: cells.text(matched.first(role)) for role in ("ingredient", "atc")}
    for column in matched.all("code"):
        named = named_system(column.header)
        system = repr(named.value) if named else cells.decoded(matched.first("system"), read_systems, pa.string())
        code = cells.text(column)
        staging.add_drugs(cells.source, system=system, code=code, **fields)


_STEPS: dict[str, Callable[[Matched, CellSql, Staging], None]] = {
    "patients": _stage_patients,
    "diagnoses": partial(stage_codes, Kind.DIAGNOSIS),
    "procedures": partial(stage_codes, Kind.PROCEDURE),
    "medications": _stage_medications,
    "labs": stage_labs,
    "encounters": _stage_encounters,
    "enrollment": _stage_enrollment,
    "drugs": _stage_drugs,
}

RECORD_TABLES = records_reader(_fits, stage_tables)
