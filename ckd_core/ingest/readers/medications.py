"""What a table of medications says of each course: whether it goes on, and when it was stopped."""

import re

import pyarrow as pa

from ckd_core.ingest.cells import is_missing, plain
from ckd_core.ingest.columns.headers import recognise, words
from ckd_core.ingest.columns.matching import Matched
from ckd_core.ingest.finishing.courses import CourseStatus
from ckd_core.ingest.ledger import Column, ImportLog
from ckd_core.ingest.roles import IGNORE
from ckd_core.ingest.values.categories import yes_or_no
from ckd_core.ingest.values.cell_sql import CellSql
from ckd_core.ingest.values.dates import holds_dates

_STOPPING = re.compile(r"stop|discontinu|ceas|cancel|inactive")
_ORDINARY = re.compile(r"issued|dispensed|filled|paid|acute|repeat")
_STATUSES = {
    CourseStatus.NOT_TAKEN: r"not (taken|taking|started)|never (taken|started)|cancell?ed|declined|refused",
    CourseStatus.STOPPED: r"(stop|discontinu|ceas|suspend|paus|withh[eo]ld|withdrawn|on hold|no longer).*"
    r"|hold|held|inactive|not (active|current)|past|previous|historical|ended|d ?c( ?d)?",
    CourseStatus.COMPLETED: r"completed?|finished|expired",
    CourseStatus.ACTIVE: r"(active|current|ongoing|continu(e|ed|ing)|taking)( repeat)?",
}


def course_fields(matched: Matched, cells: CellSql, began: str, supply: str) -> dict[str, str]:
    """The staged fields that say when a drug was taken. `began` and `supply` are SQL for the row's date and days."""
    ledger, ends, status = cells.ledger, matched.all("end_date"), "NULL::TEXT"
    # "Discontinued" heads a date as often as a yes or no.
    column = matched.first("status")
    if column and holds_dates(column, ledger):
        ends.insert(0, column)
    elif column:
        status = cells.looked_up(column, _read_statuses(column, ledger), pa.string())
    stop = "NULL::DATE"
    if ends:
        stop = cells.date(ends[0])
        if not _STOPPING.search(ends[0].header.lower()):
            # The day on which a supply runs out says nothing of whether another will follow.
            runs_out = f"abs({stop} - {began} - {supply}) <= 1"
            stop = f"if({runs_out} AND {status} IS DISTINCT FROM '{CourseStatus.STOPPED}', NULL, {stop})"
    dated = matched.first("date")
    if not (dated or matched.first("encounter_id")):
        _require_no_dates(matched, ledger)
        ledger.note(f"{matched.table.name} has no dates, so it is read as the drugs taken on the extract's last day.")
        active = f"'{CourseStatus.ACTIVE}'"
        status = f"if(coalesce({status}, {active}) = {active}, {active}, '{CourseStatus.NOT_TAKEN}')"
        return {"status": status, "stop_date": stop, "listed": "true"}
    if ends and dated and re.search("start|beg[ia]n|from|commenc", dated.header.lower()):
        is_open = f"{cells.text(ends[0])} IS NULL OR {ends[0].field} LIKE '%9999%'"
        status = f"coalesce({status}, if(({is_open}) AND {supply} IS NULL, '{CourseStatus.ACTIVE}', NULL))"
    return {"status": status, "stop_date": stop}


def _read_statuses(column: Column, ledger: ImportLog) -> dict[str, CourseStatus | None]:
    """A yes or no answers the header: "Active" or "Stopped"."""
    header = words(column.header)
    flags: dict[int | None, CourseStatus] = {}
    if _STOPPING.search(header):
        flags = {1: CourseStatus.STOPPED}
    elif "status" not in header:
        flags = {1: CourseStatus.ACTIVE, 0: CourseStatus.STOPPED}
    statuses, unknown = {}, []
    for text in (text for text in ledger.texts(column) if not is_missing(text)):
        flag = int(text[0]) if text in ("0", "1", "0.0", "1.0") else yes_or_no(plain(text))
        named = (status for status, pattern in _STATUSES.items() if re.fullmatch(pattern, words(text)))
        statuses[text] = flags.get(flag) or next(named, None)
        if not (statuses[text] or (flags and flag is not None) or _ORDINARY.fullmatch(words(text))):
            unknown.append(text)
    if stopped := [text for text, its in statuses.items() if its in (CourseStatus.STOPPED, CourseStatus.NOT_TAKEN)]:
        ledger.note("Read as no longer taken", column, quoting=stopped)
    if unknown:
        ledger.note("Not known as a status, so these rows count as ordinary prescriptions", column, quoting=unknown)
    return statuses


def _require_no_dates(matched: Matched, ledger: ImportLog) -> None:
    """Read as a list, years of prescriptions would all be current."""
    for column in matched.all(IGNORE):
        is_of_patient = recognise(column.header) in ("birth_date", "death_date", "patient_id")
        has_parts = any(re.search(r"\d[-/ ]|[-/ ]\d|\d\.\d+\.\d|^(19|20)\d{6}$", t) for t in ledger.sample(column))
        if not (column.chosen or is_of_patient) and has_parts and holds_dates(column, ledger):
            ledger.problems.append(
                f'Column "{column.header}" of {matched.table.name} holds dates. Give it the role date if they are '
                "those of the prescriptions, or the role ignore if the file lists the drugs now taken."
            )
