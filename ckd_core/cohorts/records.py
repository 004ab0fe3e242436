"""A study's cohort from dated records: who is eligible at the index date, and what became of them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import pandas as pd

from ckd_core.cohorts.cohort import DIED, Cohort, Step, batches
from ckd_core.cohorts.conditions import egfr_fall, had_by, onset
from ckd_core.cohorts.falls import FALLS
from ckd_core.cohorts.snapshot import RESULT_AGE_DAYS, ages, dates_of, snapshots
from ckd_core.cohorts.source import Source, day_number, day_numbers
from ckd_core.cohorts.timing import index_days, visits
from ckd_core.records.events import Kind
from ckd_core.statistics.arrays import BoolArray, FloatArray
from ckd_core.statistics.follow_up import FollowUp, Status
from ckd_core.studies.study import Study
from ckd_core.terminology.code_sets import CODE_SETS, CURRENT_BOOK

RECENTLY_SEEN_DAYS = 730
ENROLLMENT_GAP_DAYS = 31
_FOR_EVER_DAYS = 36_525.0


@dataclass(frozen=True, eq=False)
class KeyDays:
    """Day numbers for every person in the dataset; NaN where there is none."""

    index: FloatArray
    death: FloatArray
    outcome: FloatArray
    had_outcome: BoolArray
    """As it seemed on the index date, even to someone who later recovered."""
    observed_from: FloatArray
    observed_to: FloatArray
    """The span of enrolment that holds the index date; without enrolment, from the first record onwards."""


def described(source: Source, who: Cohort, study: Study, columns: Collection[str] | None = None) -> Iterator[Cohort]:
    """In batches, with what was known of each patient at their index date: all of it, or at least these columns."""
    people, index = who.patients["person"].to_numpy(np.int64), day_numbers(who.patients["index_date"])
    settled = who.patients.drop(columns=["person", "index_date"])
    found = snapshots(source, people, index, study.features.gap_days, columns)
    for rows, patients in zip(batches(len(who)), found, strict=True):
        yield replace(who, patients=patients.assign(**{name: settled[name].to_numpy()[rows] for name in settled}))


def past_members(source: Source, study: Study) -> Cohort:
    """Those who are `eligible`, with their `patient_id` too."""
    cohort = eligible(source, study)
    ids = source.query("SELECT patient_id FROM patients ORDER BY person")["patient_id"].to_numpy()
    cohort.patients.insert(1, "patient_id", ids[cohort.patients["person"]])
    return cohort


def eligible(source: Source, study: Study) -> Cohort:
    """Those eligible at the index date, followed until the outcome, death, disenrolment or the end of the data.

    Their only columns are `person` and `index_date`.
    """
    lead_days = study.retrospective.lead_days if study.retrospective else None
    index = index_days(source, study)
    timeline, end_of_data = timeline_at(source, study, index), source.last_days
    kept = np.ones(len(index), dtype=bool)
    steps = [Step("Patients in the data", 0, len(kept))]
    undated = [(_not_yet(study.index.first), ~(index < end_of_data))] if study.index.first else []
    if source.contents.own_calendars and not study.index.first:
        undated = [("No records after their days of history", ~(index < end_of_data))]
    undated = [("Neither a case nor a control", np.isnan(index))] if lead_days else undated
    for rule, fails in (*undated, *absences(source, timeline), *_exclusions(source, study, timeline)):
        steps.append(Step(rule, int((kept & fails).sum()), int((kept & ~fails).sum())))
        kept &= ~fails

    lost = np.fmin(timeline.observed_to, end_of_data)
    status = np.select(
        [timeline.outcome <= lost, timeline.death <= lost], [Status.EVENT, Status.DEATH], Status.CENSORED
    )
    # A yearly summary's flag is dated 31 December, even for someone who died earlier that year.
    days = np.choose(status, [lost, np.fmin(timeline.outcome, timeline.death), timeline.death]) - index
    if lead_days:
        # The design calls everyone without the outcome a control, however soon they were lost.
        case = timeline.outcome <= end_of_data
        status, days = np.where(case, Status.EVENT, Status.CENSORED), np.where(case, lead_days, _FOR_EVER_DAYS)
    follow_up = FollowUp(days[kept], status[kept], deaths_known=bool((status == Status.DEATH)[kept].any()))
    return Cohort(_on_their_days(kept, index), study.outcome.name, follow_up, tuple(steps))


def _on_their_days(kept: BoolArray, index: FloatArray) -> pd.DataFrame:
    return pd.DataFrame({"person": np.flatnonzero(kept).astype(np.int32), "index_date": dates_of(index[kept])})


def present(source: Source, study: Study, as_of: date, is_newest: bool = False) -> Cohort:
    """Everyone alive and enrolled or recently seen. Those outside the study stay, with the reason.

    On the newest day, a death counts even if it is dated after all other records.
    Where patients have their own calendars there is no day to be present on, so all stay, at their last contact.
    """
    own = source.contents.own_calendars
    index = np.full(source.contents.patients, float(day_number(as_of)))
    index = np.where(np.isnan(source.last_days), index, source.last_days) if own else index
    timeline = timeline_at(source, study, index, None if own else _last_roll_call(source, as_of))
    here = own | ~np.any([fails for _, fails in absences(source, timeline)], axis=0)
    if is_newest and not own:
        here &= np.isnan(timeline.death)
    exclusions = [(DIED, ~np.isnan(timeline.death)), ("No records", np.isnan(source.last_days))] if own else []
    exclusions += _exclusions(source, study, timeline)
    if study.index.first:
        began = onset(source, [study.index.first], -np.inf) + study.index.offset_days
        exclusions.append((_not_yet(study.index.first), ~(began <= index)))
    first_failed = np.select([fails[here] for _, fails in exclusions], range(len(exclusions)), -1)
    patients = _on_their_days(here, index)
    if source.code_book != CURRENT_BOOK:
        patients["on_krt"] = had_by(source.read_by(CURRENT_BOOK), ["kidney-failure"], index)[here].astype(float)
    patients["outside_study"] = np.array([*(rule for rule, _ in exclusions), None], dtype=object)[first_failed]
    return Cohort(patients, in_retrospect=as_of < source.complete_through)


def _last_roll_call(source: Source, as_of: date) -> int:
    """The latest day, up to `as_of`, on which the records can show that someone was no longer a patient."""
    day = day_number(min(as_of, source.complete_through))
    if not source.contents.kinds.get(Kind.ENROLLMENT):
        return day
    ends = source.query(f"SELECT max(coalesce(end_day, {day})) AS last_day FROM facts WHERE kind = 'enrollment'")
    return min(day, int(ends["last_day"].item()))


def _not_yet(condition: str) -> str:
    return f"No record of: {CODE_SETS[condition].label if condition in CODE_SETS else condition}"


def timeline_at(source: Source, study: Study, index: FloatArray, since_day: int | None = None) -> KeyDays:
    """With `since_day`, whoever was a patient on any day from then to the index date still is one."""
    since = "index_day" if since_day is None else since_day
    dated = np.flatnonzero(~np.isnan(index))
    source.load("indexed", pd.DataFrame({"person": dated, "index_day": index[dated].astype(np.int32)}))
    if source.contents.kinds.get(Kind.ENROLLMENT):
        # A short gap breaks neither history nor follow-up. On the index date it does, since its end is not yet known.
        spans = f"""
            WITH gaps AS (
                SELECT person, day, end_day, index_day,
                       day - lag(end_day) OVER (PARTITION BY person ORDER BY day) - 1 AS gap
                FROM facts JOIN indexed USING (person) WHERE kind = 'enrollment'
            ), runs AS (
                SELECT *, count(CASE WHEN gap > {ENROLLMENT_GAP_DAYS} THEN 1 END)
                    OVER (PARTITION BY person ORDER BY day) AS run
                FROM gaps
            )
            SELECT person, min(day) AS first_day, CASE WHEN count(end_day) = count(*) THEN max(end_day) END AS last_day
            FROM runs GROUP BY person, run
            HAVING count(CASE WHEN day <= index_day AND coalesce(end_day, index_day) >= {since} THEN 1 END) > 0"""
    else:
        spans = f"""
            SELECT person, min(day) AS first_day, CAST(NULL AS INT) AS last_day FROM facts JOIN indexed USING (person)
            WHERE day <= index_day GROUP BY person HAVING min({since} - day) < {RECENTLY_SEEN_DAYS}"""
    observed = source.query(spans)
    if observed["person"].duplicated().any():
        observed = observed.sort_values("first_day").drop_duplicates("person", keep="last")
    observed = observed.set_index("person").reindex(range(len(index))).astype(float)
    outcome = onset(source, [name for name in study.outcome.any if name not in FALLS])
    had_outcome = (outcome <= index) | had_by(source, {"kidney-failure"} & set(study.outcome.any), index)
    if limit := study.outcome.egfr_falls_under:
        outcome = np.fmin(outcome, egfr_fall(source, limit, study.outcome.sustained))
    for fall in filter(None, map(FALLS.get, study.outcome.any)):
        outcome = np.fmin(outcome, fall.first_day(source, RESULT_AGE_DAYS))
    return KeyDays(
        index,
        death=source.lives["died"].to_numpy(),
        outcome=outcome,
        had_outcome=had_outcome,
        observed_from=observed["first_day"].to_numpy(),
        observed_to=observed["last_day"].to_numpy(),
    )


def absences(source: Source, timeline: KeyDays) -> Iterator[tuple[str, BoolArray]]:
    """The ways of not being a patient at all on the index date."""
    yield "Died on or before the index date", timeline.death <= timeline.index
    enrolment = source.contents.kinds.get(Kind.ENROLLMENT)
    unseen = "Not enrolled on the index date" if enrolment else "Not seen in the two years to the index date"
    yield unseen, np.isnan(timeline.observed_from)


def _exclusions(source: Source, study: Study, timeline: KeyDays) -> Iterator[tuple[str, BoolArray]]:
    population, index = study.population, timeline.index
    yield f"Already on record: {study.outcome.name}", timeline.had_outcome
    for rule in population.exclude:
        yield rule.label, had_by(source, rule.any, index)
    for rule in population.include:
        yield f"Outside the study, which needs: {rule.label}", ~had_by(source, rule.any, index)
    if population.min_age:
        age = ages(source.lives["born"].to_numpy(), index)
        yield f"Under {population.min_age}, or age unknown", ~(age >= population.min_age)
    if population.earlier_records:
        earlier = source.by_person("""
            SELECT person, count(DISTINCT day) AS value FROM facts JOIN indexed USING (person)
            WHERE kind = 'diagnosis' AND day < index_day GROUP BY person""")
        yield f"Fewer than {population.earlier_records} earlier records", ~(earlier >= population.earlier_records)
    if population.visits:
        # Today's patients have gone past their first months, so every visit since those began counts.
        began = onset(source, [study.index.first], -np.inf) if study.index.first else index - study.index.offset_days
        yield f"Fewer than {population.visits} visits", ~(visits(source, began, index)[0] >= population.visits)
    if limit := study.outcome.egfr_falls_under:
        latest = source.by_person(f"""
            SELECT person, value FROM (
                SELECT person, CASE WHEN bound < 0 THEN value - 1 ELSE value END AS value,
                       row_number() OVER (PARTITION BY person ORDER BY day DESC) AS recency
                FROM results JOIN indexed USING (person)
                WHERE measure = 'egfr' AND NOT inpatient AND day <= index_day AND day > index_day - {RESULT_AGE_DAYS}
            ) AS ranked WHERE recency = 1""")
        yield "No outpatient eGFR in the past two years", np.isnan(latest)
        yield f"Latest eGFR under {limit}", latest < limit
    for fall in filter(None, map(FALLS.get, study.outcome.any)):
        yield from fall.exclusions(source, RESULT_AGE_DAYS)
    if population.history_days:
        # Both days count, so a calendar year's enrolment is 365 days of history on 31 December.
        history = index - timeline.observed_from + 1
        yield f"Less than {population.history_days} days of history", history < population.history_days
