"""The rows of each kind of record table, staged as patients, events or drugs."""

import re
from collections.abc import Callable
from functools import partial

import pyarrow as pa

from ckd_core.ingest.cells import is_missing, plain
from ckd_core.ingest.columns.headers import words
from ckd_core.ingest.columns.matching import Matched
from ckd_core.ingest.columns.qualifiers import with_specimen
from ckd_core.ingest.finishing.staging import Staging
from ckd_core.ingest.ledger import Column
from ckd_core.ingest.readers import diagnoses
from ckd_core.ingest.roles import EXTRA
from ckd_core.ingest.values.categories import read_sex, yes_or_no
from ckd_core.ingest.values.cell_sql import CellSql
from ckd_core.ingest.values.codes import named_system, note_numbers, read_codes, read_procedure_codes, read_systems
from ckd_core.ingest.values.numbers import NO_RESULT
from ckd_core.records.events import Kind, Setting, System

# "Hospital outpatient" is not a stay, and "inpatient nephrology" is one.
_SETTINGS = (
    (Setting.INPATIENT, r".*\b(in ?patients?|admi\w+|hospitali[sz]ation)\b.*|hospital|ip|i|imp|acute|icu"),
    (Setting.EMERGENCY, r".*\bemergency\b.*|e|ed|er|emer|a e"),
    (Setting.NEPHROLOGY, r".*\b(nephro\w*|renal|kidney)\b.*"),
    (
        Setting.OUTPATIENT,
        r".*\b(out ?patients?|office|ambulatory|clinic|primary|wellness|urgent\w*|tele\w+)\b.*|op?|amb|gp",
    ),
)
_ABNORMAL = re.compile(r"abn(ormal)?|a{1,2}|h{1,2}|l{1,2}|hi|lo|(critical(ly)? )?(high|low)|critical|\*|1(\.0)?")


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
    """SQL for each row's `Setting`, from its type of encounter."""
    if not (column := matched.first("type")):
        return "NULL"
    settings = {text: _setting(text) for text in cells.ledger.texts(column) if not is_missing(text)}
    if others := [text for text, known in settings.items() if not known]:
        cells.ledger.note("Read as neither inpatient, emergency nor outpatient", column, quoting=others)
    return cells.looked_up(column, settings, pa.string())


def _setting(text: str) -> Setting | None:
    return next((setting for setting, pattern in _SETTINGS if re.fullmatch(pattern, words(text))), None)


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


def stage_labs(matched: Matched, cells: CellSql, staging: Staging, **fields: str) -> None:
    """Stage a result from each row. `fields`, if given, say whose it is and when."""
    fields = (fields or _identity(matched, cells)) | _one_code(matched, cells)
    fields["name"] = with_specimen(fields["name"], matched, cells)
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


STAGE: dict[str, Callable[[Matched, CellSql, Staging], None]] = {
    "patients": _stage_patients,
    "diagnoses": partial(stage_codes, Kind.DIAGNOSIS),
    "procedures": partial(stage_codes, Kind.PROCEDURE),
    "medications": _stage_medications,
    "labs": stage_labs,
    "encounters": _stage_encounters,
    "enrollment": _stage_enrollment,
    "drugs": _stage_drugs,
}
