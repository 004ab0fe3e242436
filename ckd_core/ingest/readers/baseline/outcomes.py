"""What happened to each patient, and when: from flags or a status, and a duration or dates.

In a clinic's list, which has no outcome, columns of treatments or start dates show who is on dialysis or has a
transplant.
"""

import re
from dataclasses import replace
from datetime import date

import pandas as pd

from ckd_core.ingest.cells import counted, is_missing
from ckd_core.ingest.columns.fates import DEATH_ROLES
from ckd_core.ingest.columns.headers import recognise, title, words
from ckd_core.ingest.columns.matching import Matched
from ckd_core.ingest.ledger import Column, ImportLog
from ckd_core.ingest.readers.baseline.measurements import read_measurement
from ckd_core.ingest.readers.baseline.patient_rows import Patients
from ckd_core.ingest.roles import DURATIONS, EXTRA, OUTCOME_DATES
from ckd_core.ingest.values.categories import DIED, read_flag, read_status, says_neither
from ckd_core.ingest.values.dates import are_dates, read_dates
from ckd_core.ingest.values.numbers import NO_RESULT, parse
from ckd_core.records.baseline import KIDNEY_FAILURE

_FAILURE = re.compile(
    r"\b([rk]rt|kfrt|kf|es[rk][df]|dialysis|transplant\w*|(kidney|renal) (failure|replacement)|end stage)\b"
)
_FILLER = re.compile(
    r"\b(events?|outcomes?|end ?point|status|flag|date|dt|of|reached|developed|primary|y|\d+|censor\w*|cens|cnsr|free"
    r"|is|no|not|was|code|type|final|patient|pt|study|follow ?up|fu|exit|time|to|days|weeks|months|years|indicator)\b"
    r"|^end (?=status|outcome)"
)
_OTHER_OUTCOME = re.compile(
    r"progress|onset|incident|declin|stroke|mace|cvd|aki|\bmi\b|heart|hosp|admi|cancer|death|died"
)
_OUTCOME_ROLES = ("event", "event_date", "event_time")
_ENDS = ("end_date", "death_date")
# A follow-up in months is this far from the dates.
_SLACK_DAYS = 31
_UNNAMED = re.compile("class|classification|label|target")

_OF_TREATMENT = re.compile(
    r"(current )?((([rk]rt|dialysis|renal|treatment) )?modality"
    r"|([rk]rt|dialysis|renal) (type|status|treatment)|treatment)"
)
_KINDS = {
    "dialysis": re.compile(
        r"((home|unit|satellite|hospital|in cent(re|er)|on) )?"
        r"((ic|h)?hdf?|(c?a|cc)?pd|(ha?emo|peritoneal )?dialysis|ha?emodiafiltration)"
    ),
    "transplant": re.compile(r"((functioning|kidney|renal|live donor|deceased donor) )?(k?tx|transplant(ed)?|graft)"),
}
_OF_REPLACEMENT = re.compile(r"dialysis|transplant|[rk]rt|replacement")


def without_idle_outcomes(matched: Matched, ledger: ImportLog) -> Matched:
    """Follow-up with no outcome beside it, as in a template left blank, is only an extra. A death still counts."""
    if any(ledger.has_values(column) for column in matched.all(*_OUTCOME_ROLES)):
        return matched
    # An outcome column left blank beside a follow-up that is filled says that nobody had the outcome.
    if matched.first("event_date") and any(ledger.has_values(c) for c in matched.all("end_date")):
        return matched
    deaths = [column for column in matched.all(*DEATH_ROLES) if ledger.has_values(column)]
    idle = [column for column in matched.all("event", "death", *DURATIONS, *OUTCOME_DATES) if column not in deaths]
    if filled := [column for column in idle if ledger.has_values(column)]:
        ledger.note("No column gives an outcome, so this is not used. Give one the role event.", filled[0])
    return matched.with_role(idle, EXTRA)


def outcome_name(matched: Matched, ledger: ImportLog) -> str | None:
    """The outcome as it reads inside a sentence."""
    column = next(filter(None, map(matched.first, _OUTCOME_ROLES)), None)
    if not column:
        return None
    if chosen := " ".join((ledger.answers.outcome or "").split()):
        return KIDNEY_FAILURE if chosen.lower() == KIDNEY_FAILURE else chosen
    name = " ".join(_FILLER.sub("", words(title(column.header))).split())
    if _UNNAMED.fullmatch(name):
        labels = sorted({words(text) for text in ledger.texts(column) if not is_missing(text)}, key=len)
        name = labels[0] if len(labels) == 2 and labels[0].isalpha() and labels[0] in labels[1] else "the outcome"
    # A long table has no outcome but kidney failure, so that is what the user means by giving it the role.
    is_meant = column.chosen and matched.is_long and not _OTHER_OUTCOME.search(name)
    if name in ("", "kidney", "renal", "failure", "failed", "fail") or _FAILURE.search(name) or is_meant:
        return KIDNEY_FAILURE
    name = f"ckd {name}" if name == "progression" else name
    return re.sub(r"\b(ckd|aki|cvd|mace)\b", lambda found: found[0].upper(), name)


def read_outcomes(patients: Patients, index_dates: pd.Series) -> pd.DataFrame:
    """`event`; `death` and `followup_days` where known; `prevalent` where dates put the outcome first."""
    matched, ledger = patients.matched, patients.ledger
    outcomes = pd.DataFrame(index=patients.cells.index)
    statuses = [patients.counted(c, patients.flags(c, read_status(c, ledger))) for c in matched.all("event")]
    if statuses:
        outcomes["event"] = any_of([status.eq(1).astype(float).where(status.notna()) for status in statuses])
    deaths = [status.eq(DIED).astype(float).where(status.notna()) for status in statuses if status.eq(DIED).any()]
    if column := matched.first("death"):
        deaths.append(patients.counted(column, patients.flags(column, read_flag(column, ledger))))
    if deaths:
        outcomes["death"] = pd.concat(deaths, axis=1).max(axis=1)
    for column in matched.all("followup"):
        days = read_measurement(patients, column)["value"].round(6)
        outcomes["followup_days"] = outcomes.get("followup_days", days).fillna(days)
    if matched.first(*OUTCOME_DATES, "event_time", "death_time"):
        _add_times(outcomes, patients, index_dates)
    empty = [name for name in outcomes.filter(["followup_days", "death"]) if outcomes[name].isna().all()]
    outcomes = outcomes.drop(columns=empty)
    if "death" in outcomes:
        if both := (outcomes["event"].eq(1) & outcomes["death"].eq(1)).sum():
            ledger.note(f"For {counted(both, 'patient')} with the outcome and a death, the outcome counts.")
        outcomes["death"] = outcomes["death"].mask(outcomes["event"].eq(1), 0)
    if "followup_days" not in outcomes:
        ledger.note("There is no follow-up time, so the outcome is read as yes or no.")
    if unknown := outcomes.filter(["event", "followup_days"]).isna().any(axis=1).sum():
        ledger.note(f"The outcome or the follow-up is missing for {counted(unknown, 'patient')}.")
    return outcomes


def read_deaths(patients: Patients) -> pd.Series | None:
    """For a list with no outcome: who has died, by a flag or a date. None if it does not say."""
    matched, ledger = patients.matched, patients.ledger
    flags = [patients.counted(c, patients.flags(c, read_flag(c, ledger))) for c in matched.all("death")]
    flags += [_is_dated(patients, column) for column in matched.all("death_date", "death_time")]
    return any_of(flags) if flags else None


def any_of(flags: list[pd.Series]) -> pd.Series:
    """Yes if any says yes, no if all say no, and otherwise missing."""
    table = pd.concat(flags, axis=1)
    return table.max(axis=1, skipna=False).mask(table.eq(1).any(axis=1), 1)


def _add_times(outcomes: pd.DataFrame, patients: Patients, index_dates: pd.Series) -> None:
    """Follow-up runs to the outcome, else death, else its end. Each may have a time or a date of its own."""
    matched, ledger = patients.matched, patients.ledger
    dated = {role: patients.dates(role) for role in OUTCOME_DATES}
    days = {role: (dates - index_dates).dt.days.astype(float) for role, dates in dated.items()}
    own = {}
    for name in ("event", "death"):
        times = [read_measurement(patients, column)["value"].round(6) for column in matched.all(f"{name}_time")]
        own[name] = pd.concat([days[f"{name}_date"], *times], axis=1).min(axis=1)
        signs = [_is_dated(patients, column) for column in matched.all(f"{name}_date", f"{name}_time")]
        if signs and name not in outcomes:
            outcomes[name] = any_of(signs)
    event = outcomes["event"].eq(1)
    died = outcomes.get("death", patients.blank()).eq(1) & ~event
    given = outcomes.get("followup_days")
    if given is None and not matched.first("event_date", "end_date", "event_time"):
        return
    # Beside a flag, the outcome's own column often holds the day of censoring too.
    censored = own["event"].mask(event | own["event"].le(0) if given is not None else event)
    ended = (days["end_date"] if given is None else given).fillna(censored)
    if given is None and not matched.first("event_time") and (not matched.first("index_date") or ended.isna().all()):
        ledger.problems.append(
            "To compute follow-up from dates, one column needs the role index_date, and patients without the "
            "outcome need a date in a column with the role end_date. Give those roles, or ignore the dates."
        )
    followup = ended
    for name, happened in (("death", died), ("event", event)):
        is_own = given is None and matched.first(f"{name}_date", f"{name}_time")
        followup = followup.mask(happened, own[name] if is_own else own[name].fillna(ended))
    early = followup < 0
    if column := matched.first("index_date"):
        followup = patients.without(column, followup, early, "Follow-up ends before this date")
    outcomes["followup_days"] = followup
    outcomes["prevalent"] = early & event
    if given is None:
        ledger.note("Follow-up was computed to the outcome, else death, else its end.")
    elif moved := (followup.ne(given) & followup.notna()).sum():
        ledger.note(f"For {counted(moved, 'patient')}, follow-up ends at the outcome's or the death's own time.")
    if given is not None and (column := matched.first("event_date")) and index_dates.isna().all():
        _settle_undated_start(outcomes, dated["event_date"].where(event), column, patients)


def _settle_undated_start(outcomes: pd.DataFrame, failed_on: pd.Series, column: Column, patients: Patients) -> None:
    """With no index date, the outcome's date cannot time it. Other dates may show that follow-up ran past it."""
    ledger, given = patients.ledger, outcomes["followup_days"]
    options, times, last = {"outcome": "At the outcome"}, {"outcome": given}, failed_on
    for other in patients.matched.columns:
        role = other.role if other.chosen else recognise(other.header) or other.role
        if role not in (*_ENDS, EXTRA, "date", "egfr_date") or not are_dates(ledger.sample(other)):
            continue
        days = pd.to_datetime(patients.texts(other).map(read_dates(replace(other, role="date"), ledger)))
        since = (failed_on - days).dt.days.astype(float)
        is_start = since.ge(0).eq(since.notna()).all() and not since.gt(given + _SLACK_DAYS).any()
        if role in _ENDS:
            last = last.mask(days > last, days)
        elif is_start and since.lt(given - _SLACK_DAYS).any() and "start" not in options:
            options["start"], times["start"] = f'Later: count from "{other.header}" to the outcome', since.fillna(given)
    if (overrun := (last - failed_on).dt.days.astype(float).fillna(0)).any():
        options["last"], times["last"] = "At their last date: count back to the outcome", given - overrun
    if len(options) == 1:
        ledger.note("With no index_date, the follow-up is taken to stop at this date.", column)
        return
    text = f'Column "{column.header}" dates the outcome. Where does the follow-up of those patients stop?'
    followup = times[ledger.ask("followup_ends", text, options, column.header) or "outcome"]
    outcomes["followup_days"] = patients.without(column, followup, followup < 0, "Before follow-up began")


def _is_dated(patients: Patients, column: Column) -> pd.Series:
    """Yes where a date or a time was entered, even one that cannot be read."""
    entered = {text: int(_is_entered(text)) for text in patients.ledger.texts(column)}
    return patients.decoded(column, entered).fillna(0).where(patients.unusable.isna())


def _is_entered(text: str) -> bool:
    if number := parse(text):
        return number.value(".") not in NO_RESULT
    return not is_missing(text) and not says_neither(text)


def add_modalities(table: pd.DataFrame, patients: Patients) -> None:
    """For a table with no outcome. A start date that is still to come is a plan, and counts for nothing."""
    for column in patients.matched.all(EXTRA):
        found = {} if column.chosen else _by_words(column, patients) or _by_date(column, patients)
        if not (treated := pd.DataFrame(found, table.index).any(axis=1)).any():
            continue
        for name, has in (found | {"on_krt": treated}).items():
            table[name] = table.get(name, has.astype(float)).mask(has, 1)
        patients.ledger.note(f"Read as dialysis or a transplant, for {counted(treated.sum(), 'patient')}.", column)


def _by_words(column: Column, patients: Patients) -> dict[str, pd.Series]:
    if not _OF_TREATMENT.fullmatch(words(column.header)):
        return {}
    texts = patients.ledger.texts(column)
    return {
        kind: patients.texts(column).isin([text for text in texts if pattern.fullmatch(words(text))])
        for kind, pattern in _KINDS.items()
    }


def _by_date(column: Column, patients: Patients) -> dict[str, pd.Series]:
    header, ledger = column.header.lower(), patients.ledger
    is_start = recognise(column.header) == "event_date" and _OF_REPLACEMENT.search(header)
    if not (is_start and ledger.has_values(column) and are_dates(ledger.sample(column))):
        return {}
    begun = pd.to_datetime(patients.texts(column).map(read_dates(column, ledger))) <= pd.Timestamp(date.today())
    return {next((kind for kind in _KINDS if kind in header), "on_krt"): begun}
