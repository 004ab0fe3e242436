"""The role of each column of a long table, in which a column may describe the visit or the patient."""

from collections import Counter
from dataclasses import replace

from ckd_core.ingest.cells import is_missing
from ckd_core.ingest.columns.headers import looks_like_future, recognise, title, words
from ckd_core.ingest.columns.matching import Matched, proposed_role
from ckd_core.ingest.columns.qualifiers import is_qualifier
from ckd_core.ingest.ledger import Column, ImportLog
from ckd_core.ingest.readers.baseline.outcomes import outcome_name
from ckd_core.ingest.readers.long_table.layout import LongTable, names_test
from ckd_core.ingest.readers.long_table.times import holds_dates
from ckd_core.ingest.readers.record_layout import possible_roles
from ckd_core.ingest.roles import EXTRA, IGNORE, OUTCOME_DATES
from ckd_core.ingest.values.numbers import is_numeric
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.records.events import System
from ckd_core.terminology.labs import lab_of

_OF_A_VISIT = ("type", "cost", "region", "procedure_code")
_OF_A_RESULT = ("type", "region", "unit", "abnormal")
_CALENDAR_DATES = (*OUTCOME_DATES, "birth_date", "egfr_date", "acr_date")
_OTHER_TEST = "other_test"


def with_long_roles(long: LongTable, ledger: ImportLog) -> Matched:
    """The roles that headers and first rows show. Just one column is the `date` or the `visit_time`."""
    columns = tuple(replace(column, role=_role(column, long, ledger)) for column in long.matched.columns)
    matched = replace(long.matched, columns=columns)
    if len(tests := matched.all("test")) > 1:
        # Beside "Test", a bare "Name" is the patient's.
        matched = matched.with_role([c for c in tests if not c.chosen and recognise(c.header) == "name"], "name")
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
    if column.role != EXTRA:
        return column.role
    if (dated := proposed_role(column, None, ledger)) in OUTCOME_DATES:
        return dated
    return next((role for role in possible if role in (_OF_A_RESULT if long.value else _OF_A_VISIT)), EXTRA)


def with_changing_roles(matched: Matched, ledger: ImportLog) -> Matched:
    """Settle the columns whose meaning depends on whether they change from visit to visit."""
    if (outcome := outcome_name(matched, ledger)) not in (None, KIDNEY_FAILURE):
        others = matched.all("event", "event_date")
        ledger.note(f"Not read as an outcome: that of a long table is kidney failure, not {outcome}.", others[0])
        matched = matched.with_role(others, EXTRA)
    for column in matched.all("end_date"):
        if words(title(column.header)).startswith("end") and not column.chosen and _changes(matched, column, ledger):
            matched = matched.with_role([column], "visit_end")
    # No diagnosis code means cardiovascular disease of any kind.
    for column in matched.all(EXTRA, "cardiovascular_disease"):
        role = EXTRA
        if lab_of(System.LOCAL, "", title(column.header)) and not column.chosen:
            role = _OTHER_TEST
        elif _changes(matched, column, ledger):
            # As a fact about the patient, its last value would be known at every earlier date.
            counts = Counter(text for text in ledger.sample(column) if not is_missing(text))
            role = _OTHER_TEST if is_numeric(counts) and not looks_like_future(column.header) else IGNORE
            if role == IGNORE and not is_qualifier(column):
                ledger.note("Not used, since it changes from visit to visit and is no test.", column)
        matched = matched.with_role([column], role)
    return matched


def _changes(matched: Matched, column: Column, ledger: ImportLog) -> bool:
    """Whether any patient's rows differ, or begin blank and are filled in later."""
    cell = column.field
    return bool(
        ledger.execute(
            f"SELECT 1 FROM {matched.table.relation} JOIN row_days USING (id) GROUP BY patient_key "
            f"HAVING min({cell}) <> max({cell}) OR min(visit_day) FILTER ({cell} NOT NULL) > min(visit_day) LIMIT 1"
        )
    )
