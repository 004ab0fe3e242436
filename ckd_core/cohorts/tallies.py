"""Count each cohort patient's events by concept, and find their current drugs, never looking past their cutoff day."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pandas as pd

from ckd_core.cohorts.source import Source, day_number
from ckd_core.statistics.arrays import FloatArray, IntArray

USUAL_SUPPLY_DAYS = 90
REFILL_GRACE_DAYS = 90
SUPPLY_LASTS = f"coalesce(value, {USUAL_SUPPLY_DAYS}) + {REFILL_GRACE_DAYS}"
"""In SQL, for how many days a prescription shows that the drug is being taken."""
TAKING = f"day <= cutoff AND day + {SUPPLY_LASTS} > complete"
"""A refill may be among the records that have yet to arrive, so no supply runs out after the complete-through date."""
COUNTING = "(SELECT place, person, complete AS cutoff FROM cohort) AS counting"
"""Stands in for `cohort` wherever records are counted, which a thin last month would deflate."""


def load_cohort(source: Source, people: IntArray, cutoff_days: FloatArray) -> None:
    """Make the table `cohort(place, person, cutoff, complete)`, in which `place` is the patient's row."""
    columns = {"place": np.arange(len(people)), "person": people, "cutoff": cutoff_days}
    source.load("cohort", pd.DataFrame(columns | {"complete": complete_days(source, cutoff_days)}).astype(np.int32))


@contextmanager
def cohort_loaded(source: Source, people: IntArray, cutoff_days: FloatArray) -> Iterator[None]:
    """`load_cohort` for a batch. Meanwhile queries skip the parts of the files that hold none of its patients."""
    load_cohort(source, people, cutoff_days)
    with source.only(people):
        yield


def complete_days(source: Source, cutoff_days: FloatArray) -> FloatArray:
    """Each cutoff or, if it is earlier, the complete-through date."""
    if not source.dated or source.contents.own_calendars:
        return cutoff_days
    return np.asarray(np.minimum(cutoff_days, day_number(source.complete_through)))


def tally(source: Source, terms_by_concept: Iterable[Iterable[int]], window_days: int | None) -> pd.DataFrame:
    """`place, concept, days`: on how many days of the window, or ever, each concept was recorded."""
    source.load_concepts(terms_by_concept)
    return source.query(
        f"SELECT place, concept, count(DISTINCT day) AS days FROM {_coded(window_days)} GROUP BY place, concept"
    )


def recorded(source: Source, terms_by_concept: Iterable[Iterable[int]], window_days: int | None) -> pd.DataFrame:
    """`tally` without its `days`, which is quicker."""
    source.load_concepts(terms_by_concept)
    return source.query(f"SELECT DISTINCT place, concept FROM {_coded(window_days)}")


def _coded(window_days: int | None) -> str:
    cohort = COUNTING if window_days else "cohort"
    return f"facts JOIN concepts USING (term) JOIN {cohort} USING (person) WHERE {within(window_days)}"


def by_concept(found: pd.DataFrame, column: str, concepts: int, patients: int, absent: float = 0.0) -> FloatArray:
    """A column of a table with `place` and `concept`, as a row of patients for each concept."""
    values = np.full((concepts, patients), absent)
    values[found["concept"], found["place"]] = found[column]
    return values


def use_of_care(source: Source, window_days: int) -> pd.DataFrame:
    """Visits, stays, prescriptions, tests and cost by `place`.

    A stay counts in any window that it reaches into, but one still under way has no cost yet.
    """

    def counted(condition: str) -> str:
        return f"count(CASE WHEN {condition} THEN 1 END)"

    return source.query(f"""
        SELECT place,
            {counted("kind = 'encounter' AND coalesce(setting, '') NOT IN ('inpatient', 'emergency')")}
                AS outpatient_visits,
            {counted("kind = 'encounter' AND setting = 'nephrology'")} AS nephrology_visits,
            {counted("kind = 'encounter' AND setting = 'emergency'")} AS emergency_visits,
            {counted("kind = 'encounter' AND setting = 'inpatient'")} AS admissions,
            {counted("kind = 'medication'")} AS prescriptions,
            {counted("kind = 'lab'")} AS lab_tests,
            CAST(sum(CASE WHEN kind = 'encounter' AND setting = 'inpatient'
                THEN least(end_day, cutoff) - greatest(day, cutoff - {window_days}) ELSE 0 END) AS DOUBLE)
                AS hospital_days,
            round(sum(CASE WHEN coalesce(end_day, day) <= cutoff THEN coalesce(cost, 0) ELSE 0 END), 2) AS cost
        FROM facts JOIN {COUNTING} USING (person)
        WHERE kind IN ('encounter', 'medication', 'lab', 'procedure')
          AND day <= cutoff AND coalesce(end_day, day) > cutoff - {window_days}
        GROUP BY place""").set_index("place")


def within(window_days: int | None) -> str:
    """The SQL condition for a day in the window that ends on the cutoff."""
    return "day <= cutoff" + (f" AND day > cutoff - {window_days}" if window_days else "")


def drugs_taken(source: Source, concepts: Sequence[tuple[Iterable[int], int]]) -> pd.DataFrame:
    """`place, concept, first_day, last_day, days_left, term`, for each concept that a patient of `cohort` takes.

    A concept is its terms and its usual supply in days. A prescription counts while its own supply, or else the
    usual one, lasts, and then for a grace as long as the usual supply; a standing order counts however old it is.
    Neither counts from the day on which it was stopped.

    The days are those of the prescriptions that count. `days_left` is of supply, and negative in the grace; a
    standing order has at least the usual supply left. `term` is one of those taken. `stands_for` is the number of
    days until one of the prescriptions no longer counts, if that will happen.
    """
    rows = [(term, concept, usual) for concept, (terms, usual) in enumerate(concepts) for term in terms]
    table = np.array(rows, dtype=np.int32).reshape(-1, 3)
    source.load("drug_concepts", pd.DataFrame(table, columns=["term", "concept", "usual_days"]))
    supply_left = "day + coalesce(value, usual_days) - cutoff"
    return source.query(f"""
        SELECT place, concept, min(day) AS first_day, max(day) AS last_day, max(days_left) AS days_left,
            max(term) AS term, min(stands_for) AS stands_for
        FROM (
            SELECT place, concept, term, day, usual_days,
                CASE WHEN standing THEN greatest({supply_left}, usual_days) ELSE {supply_left} END AS days_left,
                least(CASE WHEN standing THEN NULL ELSE {supply_left} + usual_days END, stop_day - cutoff) AS stands_for
            FROM prescriptions JOIN drug_concepts USING (term) JOIN cohort USING (person)
            WHERE day <= cutoff AND (stop_day IS NULL OR stop_day > cutoff)
        ) AS supplies WHERE days_left > -usual_days GROUP BY place, concept""")
