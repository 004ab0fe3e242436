"""What happened to each patient, and when: from flags or a status, and a duration or dates."""

import re

import pandas as pd

from ckd_core.ingest.cells import counted, is_missing
from ckd_core.ingest.columns.headers import title, words
from ckd_core.ingest.columns.matching import Matched
from ckd_core.ingest.ledger import Column, ImportLog
from ckd_core.ingest.readers.baseline.measurements import read_measurement
from ckd_core.ingest.readers.baseline.patient_rows import Patients
from ckd_core.ingest.roles import EXTRA, OUTCOME_DATES
from ckd_core.ingest.values.categories import DIED, read_flag, read_status
from ckd_core.records.baseline import KIDNEY_FAILURE

_FAILURE = re.compile(
    r"\b([rk]rt|kfrt|kf|es[rk][df]|dialysis|transplant\w*|(kidney|renal) (failure|replacement)|end stage)\b"
)
_FILLER = re.compile(r"\b(events?|outcomes?|end ?point|status|flag|date|dt|of|reached|developed|primary|y|\d+)\b")
_UNNAMED = re.compile("class|classification|label|target")


def without_idle_outcomes(matched: Matched, ledger: ImportLog) -> Matched:
    """Follow-up with no outcome beside it, as in a template left blank, is only an extra. A death still counts."""
    if any(ledger.has_values(column) for column in matched.all("event", "event_date")):
        return matched
    # An outcome column left blank beside a follow-up that is filled says that nobody had the outcome.
    if matched.first("event_date") and any(ledger.has_values(c) for c in matched.all("end_date")):
        return matched
    deaths = [column for column in matched.all("death", "death_date") if ledger.has_values(column)]
    idle = [column for column in matched.all("event", "death", "followup", *OUTCOME_DATES) if column not in deaths]
    if filled := [column for column in idle if ledger.has_values(column)]:
        ledger.note("No column gives an outcome, so this is not used. Give one the role event.", filled[0])
    return matched.with_role(idle, EXTRA)


def outcome_name(matched: Matched, ledger: ImportLog) -> str | None:
    """The outcome as it reads inside a sentence."""
    column = matched.first("event") or matched.first("event_date")
    if not column:
        return None
    if chosen := " ".join((ledger.answers.outcome or "").split()):
        return KIDNEY_FAILURE if chosen.lower() == KIDNEY_FAILURE else chosen
    name = " ".join(_FILLER.sub("", words(title(column.header))).split())
    if _UNNAMED.fullmatch(name):
        labels = sorted({words(text) for text in ledger.texts(column) if not is_missing(text)}, key=len)
        name = labels[0] if len(labels) == 2 and labels[0].isalpha() and labels[0] in labels[1] else "the outcome"
    if name in ("", "kidney", "renal") or _FAILURE.search(name):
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
    if matched.first(*OUTCOME_DATES):
        _add_dated(outcomes, patients, index_dates)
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
    flags += [_is_dated(patients, column) for column in matched.all("death_date")]
    return any_of(flags) if flags else None


def any_of(flags: list[pd.Series]) -> pd.Series:
    """Yes if any says yes, no if all say no, and otherwise missing."""
    table = pd.concat(flags, axis=1)
    return table.max(axis=1, skipna=False).mask(table.eq(1).any(axis=1), 1)


def _add_dated(outcomes: pd.DataFrame, patients: Patients, index_dates: pd.Series) -> None:
    matched, ledger = patients.matched, patients.ledger
    days = {role: (patients.dates(role) - index_dates).dt.days.astype(float) for role in OUTCOME_DATES}
    for name in ("event", "death"):
        if (column := matched.first(f"{name}_date")) and name not in outcomes:
            outcomes[name] = _is_dated(patients, column)
    if "followup_days" in outcomes:
        return
    event = outcomes["event"].eq(1)
    died = outcomes.get("death", patients.blank()).eq(1) & ~event
    # Beside a flag, the outcome's date column often holds the day of censoring too.
    ended = days["end_date"].fillna(days["event_date"].mask(event))
    if not matched.first("index_date") or ended.isna().all():
        ledger.problems.append(
            "To compute follow-up from dates, one column needs the role index_date, and patients without the "
            "outcome need a date in a column with the role end_date. Give those roles, or ignore the dates."
        )
    to_event = days["event_date"] if matched.first("event_date") else ended
    to_death = days["death_date"] if matched.first("death_date") else ended
    followup = ended.mask(died, to_death).mask(event, to_event)
    early = followup < 0
    if column := matched.first("index_date"):
        followup = patients.without(column, followup, early, "Follow-up ends before this date")
    outcomes["followup_days"] = followup
    outcomes["prevalent"] = early & event
    ledger.note("Follow-up was computed from the dates, to the outcome, else death, else its end.")


def _is_dated(patients: Patients, column: Column) -> pd.Series:
    """Yes where a date was entered, even one that cannot be read."""
    entered = {text: int(not is_missing(text) and text != "0") for text in patients.ledger.texts(column)}
    return patients.decoded(column, entered).fillna(0).where(patients.unusable.isna())
