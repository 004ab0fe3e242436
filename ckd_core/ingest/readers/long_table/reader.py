"""The reader for one long table: a row for each visit or lab result, dated or timed from baseline."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from ckd_core.ingest.cells import is_missing
from ckd_core.ingest.columns.headers import looks_like_future, recognise, title, words
from ckd_core.ingest.columns.matching import Matched, proposed_role
from ckd_core.ingest.columns.qualifiers import is_qualifier, set_aside_withdrawn
from ckd_core.ingest.finishing.finish import records_reader
from ckd_core.ingest.finishing.staging import Staging
from ckd_core.ingest.ledger import Column, ImportLog
from ckd_core.ingest.proposal import folded
from ckd_core.ingest.readers.baseline.outcomes import outcome_name
from ckd_core.ingest.readers.long_table.layout import LongTable, holds_long_table, long_table, names_test, rivals
from ckd_core.ingest.readers.long_table.people import stage_people
from ckd_core.ingest.readers.long_table.times import date_rows, dated_cells
from ckd_core.ingest.readers.names import with_whole_name
from ckd_core.ingest.readers.reader import pick_table, set_aside_misshapen
from ckd_core.ingest.readers.record_layout import possible_roles, with_time_of_day
from ckd_core.ingest.readers.record_tables import read_result, sample_field, stage_codes, stage_labs, stage_tables
from ckd_core.ingest.roles import EXTRA, IGNORE, OF_A_LIST, OUTCOME_DATES, QUANTITIES, family
from ckd_core.ingest.values.categories import read_flag, read_smoking
from ckd_core.ingest.values.cell_sql import CellSql, read_sample
from ckd_core.ingest.values.dates import holds_dates
from ckd_core.ingest.values.numbers import is_numeric
from ckd_core.ingest.values.units import find_unit, stored_name
from ckd_core.records.baseline import KIDNEY_FAILURE, VARIABLES
from ckd_core.records.events import Kind, Setting, System
from ckd_core.terminology.labs import LABS, SMOKING_WORDS, lab_of

# The least specific code in each flag's code set. The event keeps the flag's own label as its name.
_FLAG_CODES = {
    "diabetes": (Kind.DIAGNOSIS, System.ICD10, "E14"),
    "hypertension": (Kind.DIAGNOSIS, System.ICD10, "I10"),
    "heart_failure": (Kind.DIAGNOSIS, System.ICD10, "I50.9"),
    "coronary_disease": (Kind.DIAGNOSIS, System.ICD10, "I25.9"),
    "atrial_fibrillation": (Kind.DIAGNOSIS, System.ICD10, "I48.91"),
    "acei_arb": (Kind.MEDICATION, System.ATC, "C09A"),
    "sglt2_inhibitor": (Kind.MEDICATION, System.ATC, "A10BK"),
    "statin": (Kind.MEDICATION, System.ATC, "C10AA"),
    "finerenone": (Kind.MEDICATION, System.ATC, "C03DA05"),
    "nsaid": (Kind.MEDICATION, System.ATC, "M01A"),
    "metformin": (Kind.MEDICATION, System.ATC, "A10BA02"),
    "bp_drug": (Kind.MEDICATION, System.ATC, "C02N"),
    "oral_diabetes_drug": (Kind.MEDICATION, System.ATC, "A10BD"),
    "insulin": (Kind.MEDICATION, System.ATC, "A10A"),
}
_VISIT = {"patient": "patient_key", "date": "visit_day"}
_OF_A_VISIT = ("type", "cost", "region", "procedure_code", "sample_id")
_OF_A_RESULT = ("type", "location", "region", "unit", "abnormal", "sample_id")
_CALENDAR_DATES = (*OUTCOME_DATES, "birth_date", "egfr_date", "acr_date")
_OTHER_TEST = "other_test"


def _stage(tables: Sequence[Matched], staging: Staging) -> None:
    ledger = staging.ledger
    # Whether a column changes between visits shows only in the whole table.
    ledger.needs_all_rows = True
    longs = [_with_long_roles(long, ledger) for long in map(long_table, tables) if long]
    # Beside a table of visits, one of results is a record table like any other.
    longs = [matched for matched in longs if matched.picked or not matched.first("value")] or longs
    candidates = [*longs, *rivals(tables)]
    matched = with_whole_name(pick_table(candidates, "table", "the patients", ledger), ledger)
    _date_apart([each.table.name for each in longs], ledger)
    set_aside_misshapen(matched, ledger)
    set_aside_withdrawn(matched, ledger)
    date_rows(matched, ledger)
    staging.own_calendars = not matched.first("date", "index_date")
    matched = _with_changing_roles(matched, ledger)
    stage_people(matched, staging)
    _stage_rows(matched, staging)
    taken = {candidate.table.relation for candidate in candidates}
    others = [] if staging.own_calendars else [other for other in tables if other.table.relation not in taken]
    staging.tables.append(matched)
    own_diagnoses = staging.count(Kind.DIAGNOSIS)
    stage_tables(others, staging)
    if staging.count(Kind.DIAGNOSIS) == own_diagnoses and not (matched.first("code") and not matched.first("value")):
        conditions = ("diabetes", "hypertension", "heart_failure", "cardiovascular_disease")
        staging.unrecorded = tuple(name for name in conditions if not matched.first(name))


def _date_apart(files: Sequence[str], ledger: ImportLog) -> None:
    """Each long table has both patients and records, so several in one folder are dated as so many extracts."""
    sharing = Counter(ledger.folders.get(file) for file in files)
    ledger.folders |= {file: file for file in files if sharing[ledger.folders.get(file)] > 1}


def _with_long_roles(long: LongTable, ledger: ImportLog) -> Matched:
    """The roles that headers and first rows show. Just one column is the `date` or the `visit_time`."""
    columns = tuple(replace(column, role=_role(column, long, ledger)) for column in long.matched.columns)
    matched = replace(long.matched, columns=columns)
    if matched.first("date"):
        matched = with_time_of_day(matched, ledger)
    if len(tests := matched.all("test")) > 1:
        # Beside "Test", a bare "Name" is the patient's.
        names = [c for c in tests if not c.chosen and recognise(c.header) == "name" and matched.held(c) != "test"]
        matched = matched.with_role(names, "name")
    if not matched.first("date", "index_date"):
        for column in matched.all(*_CALENDAR_DATES):
            ledger.note("Not used, since the visits have no dates to compare it with.", column)
        matched = matched.with_role(matched.all(*_CALENDAR_DATES), IGNORE)
    return matched


def _role(column: Column, long: LongTable, ledger: ImportLog) -> str:
    if column == long.when:
        return "date" if holds_dates(column, ledger) else "visit_time"
    if column == long.value:
        return "value"
    if column.role in ("date", "visit_time", "value", "position"):
        return IGNORE
    if column.chosen:
        return column.role
    possible = possible_roles(column)
    if long.value and names_test(column):
        return "test" if "name" in possible else "code"
    if column.role not in (EXTRA, *OF_A_LIST):
        return column.role
    if (dated := proposed_role(column, None, ledger)) in OUTCOME_DATES:
        return dated
    return next((role for role in possible if role in (_OF_A_RESULT if long.value else _OF_A_VISIT)), EXTRA)


def _with_changing_roles(matched: Matched, ledger: ImportLog) -> Matched:
    """Settle the columns whose meaning depends on whether they change from visit to visit."""
    if (outcome := outcome_name(matched, ledger)) not in (None, KIDNEY_FAILURE):
        others = matched.all("event", "event_date")
        ledger.note(f"Not read as an outcome: that of a long table is kidney failure, not {outcome}.", others[0])
        matched = matched.with_role(others, EXTRA)
    for column in matched.all("end_date"):
        may_be_of_visit = words(title(column.header)).startswith("end") and not column.chosen
        if may_be_of_visit and (matched.held(column) == "visit_end" or _changes(matched, column, ledger)):
            matched = matched.with_role([column], "visit_end")
    # No diagnosis code means cardiovascular disease of any kind.
    for column in matched.all(EXTRA, "cardiovascular_disease"):
        role = EXTRA
        if not column.chosen and (measure := lab_of(System.LOCAL, "", title(column.header))) not in (None, "smoking"):
            # Under its own name, a column that lost its role to another would still give that test's results.
            is_taken = measure in (stored_name(other.role) for other in matched.columns)
            role = IGNORE if is_taken or _is_new_beside_results(matched, column) else _OTHER_TEST
        elif _changed_before(matched, column) or _changes(matched, column, ledger):
            # As a fact about the patient, its last value would be known at every earlier date.
            counts = Counter(text for text in ledger.sample(column) if not is_missing(text))
            role = _OTHER_TEST if is_numeric(counts) and not looks_like_future(column.header) else IGNORE
            if role == IGNORE and not is_qualifier(column):
                ledger.note("Not used, since it changes from visit to visit and is no test.", column)
        matched = matched.with_role([column], role)
    return matched


def _is_new_beside_results(matched: Matched, column: Column) -> bool:
    before = matched.precedent.roles
    return bool(before and matched.first("value")) and before.get(folded(column.header)) != _OTHER_TEST


def _changed_before(matched: Matched, column: Column) -> bool:
    """One month's visits are too few to show it again."""
    return not column.chosen and matched.precedent.roles.get(folded(column.header)) in (_OTHER_TEST, IGNORE)


def _changes(matched: Matched, column: Column, ledger: ImportLog) -> bool:
    """Whether any patient's rows differ, or begin blank and are filled in later."""
    cell = column.field
    return bool(
        ledger.execute(
            f"SELECT 1 FROM {matched.table.relation} JOIN row_days USING (id) GROUP BY patient_key "
            f"HAVING min({cell}) <> max({cell}) OR min(visit_day) FILTER ({cell} NOT NULL) > min(visit_day) LIMIT 1"
        )
    )


def _stage_rows(matched: Matched, staging: Staging) -> None:
    ledger = staging.ledger
    cells = dated_cells(matched, ledger)
    setting = "visit_setting"
    if column := matched.first("under_nephrology"):
        flag = cells.decoded(column, read_flag, pa.int8())
        setting = f"coalesce({setting}, if({flag} = 1, '{Setting.NEPHROLOGY}', NULL))"
    visit = _VISIT | {"setting": setting, "encounter_id": cells.text(matched.first("encounter_id"))}
    ended = cells.date(matched.first("visit_end"))

    def own_cells() -> CellSql:
        return CellSql(matched.table, ledger, list(cells.joins))

    coded = matched.with_role(matched.all("name"), IGNORE)
    if matched.first("value"):
        of_tests = [column for column in matched.all("code") if names_test(column)]
        results = coded.with_role([column for column in matched.all("code") if column not in of_tests], IGNORE)
        stage_labs(results.with_role(matched.all("test"), "name"), own_cells(), staging, **visit)
        coded = coded.with_role([*of_tests, *matched.all("system")], IGNORE)
    else:
        own = own_cells()
        cost = own.amount(matched.first("cost"))
        staging.add_events(Kind.ENCOUNTER, own.source, **visit, end_date=ended, cost=cost)
    if coded.first("code", "procedure_code"):
        known_on = f"greatest(visit_day, {ended})"
        stage_codes(Kind.DIAGNOSIS, coded, own_cells(), staging, **visit | {"date": known_on})
    for column in matched.columns:
        if column.role in _FLAG_CODES:
            _stage_flag(column, own_cells(), staging, visit)
        elif column.role == "smoking":
            _stage_smoking(column, own_cells(), staging, visit)
        elif column.role in (_OTHER_TEST, "dipstick") or stored_name(column.role) in LABS:
            _stage_test(matched, column, own_cells(), staging, visit)


def _stage_flag(column: Column, cells: CellSql, staging: Staging, visit: dict[str, str]) -> None:
    kind, system, code = _FLAG_CODES[column.role]
    flag = cells.decoded(column, read_flag, pa.int8())
    term = {"system": f"'{system}'", "code": f"'{code}'", "name": f"'{VARIABLES[column.role].label}'"}
    staging.add_events(kind, f"{cells.source} WHERE {flag} = 1", **visit, **term)


def _stage_smoking(column: Column, cells: CellSql, staging: Staging, visit: dict[str, str]) -> None:
    status = cells.decoded(column, read_smoking, pa.int8())
    answer = {"name": f"'{LABS['smoking'].label}'", "typed": f"{list(SMOKING_WORDS)}[{status} + 1]"}
    staging.add_events(Kind.LAB, f"{cells.source} WHERE {status} NOT NULL", **visit, **answer)


def _stage_test(matched: Matched, column: Column, cells: CellSql, staging: Staging, visit: dict[str, str]) -> None:
    measure, name = stored_name(column.role) or column.role, family(column.role)
    label = LABS[measure].label if measure in LABS else title(column.header)
    unit = QUANTITIES[name].roles.get(column.role) if name in QUANTITIES else None
    if not unit and (name in QUANTITIES or measure not in LABS):
        bracketed = re.search(r"[(\[](.*/.*)[)\]]", column.header)
        unit = find_unit(column.header)[0] or (bracketed[1] if bracketed else None)
    if not unit and not matched.first(f"{name}_unit"):
        staging.ledger.unitless_headers[measure] = column.header
        _require_own_unit(column, f"{name}_unit", staging.ledger)
    # A header is the user's text, so it reaches the query through a table.
    about = f"about_{column.field}"
    staging.ledger.tabulate(about, [(label, unit)], test_name=pa.string(), test_unit=pa.string())
    cells.joins.append(f"CROSS JOIN {about}")
    fields = visit | read_result(column, cells, f"coalesce({cells.text(matched.first(f'{name}_unit'))}, test_unit)")
    fields["sample"] = sample_field(matched, cells)
    if own_date := matched.first({"creatinine": "egfr_date"}.get(name, f"{name}_date")):
        day, sample = cells.date(own_date), read_sample(cells, own_date, named=matched.first("sample_id"))
        fields |= {"date": f"coalesce({day}, visit_day)", "sample": f"if({day} IS NULL, {fields['sample']}, {sample})"}
    # A dipstick's "-" is a result.
    given = column.field if name == "dipstick" else f"coalesce({fields['value']}::TEXT, {fields['typed']})"
    filled = f"{given} NOT NULL AND ({cells.text(column)} NOT NULL OR {name == 'dipstick'})"
    staging.add_events(Kind.LAB, f"{cells.source} WHERE {filled}", **fields, name="test_name")


def _require_own_unit(column: Column, key: str, ledger: ImportLog) -> None:
    """A test's results without a unit are all read alike, so a new header would take the earlier extracts' unit."""
    earlier = {answers[key] for answers in ledger.answers.kept.values() if key in answers}
    is_new = key not in ledger.answers.kept.get(column.header, {})
    if ledger.earlier and earlier and is_new and {ledger.answers.choices.get(key)} != earlier:
        ledger.problems.append(
            f'Column "{column.header}" has no unit, and earlier extracts had this test under another header. '
            "Give it a role that names its unit."
        )


LONG_TABLE = records_reader(holds_long_table, _stage)
