"""What truly happened to each patient in each quarter of their enrolment."""

from dataclasses import dataclass, replace

import numpy as np

from ckd_core.simulate.health import (
    Health,
    chance_of_ckd_code,
    chance_of_death,
    chance_of_kidney_failure,
    health_on_joining,
    next_quarter,
)
from ckd_core.simulate.members import QUARTER_START, Members, has_arrived
from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray

NEVER = 10**6
"""The day of something that did not happen: later than any other."""


@dataclass(frozen=True)
class TrueCourse:
    """Rows are patient-quarters, in order of patient and then time."""

    health: Health
    """At the start of each row's quarter, so no record reflects what happens after its date."""
    first_day: IntArray
    days: IntArray
    """Days alive in the quarter."""
    aki: BoolArray
    year_ends: Health
    """Everyone alive and enrolled at the end of each 31 December."""

    # One value for each patient.
    last_day: IntArray
    died: BoolArray
    first_code_day: IntArray
    failure_day: IntArray
    transplant_day: IntArray

    def some_day(self, rows: IntArray, rng: np.random.Generator) -> IntArray:
        return self.first_day[rows] + rng.integers(0, self.days[rows])

    def rows_holding(self, day_by_patient: IntArray) -> IntArray:
        days_in = day_by_patient[self.health.patient] - self.first_day
        return np.flatnonzero((days_in >= 0) & (days_in < self.days))

    def row_on(self, patient: IntArray, day: IntArray) -> IntArray:
        """The row that holds each day of enrolment."""
        return np.searchsorted(self.health.patient * NEVER + self.first_day, patient * NEVER + day, "right") - 1

    def is_recorded(self, patient: IntArray, day: IntArray, rng: np.random.Generator) -> BoolArray:
        """Whether something planned for that day finds the patient alive and enrolled, and makes the extract."""
        return (day <= self.last_day[patient]) & has_arrived(day, rng)

    def lot(self, rng: np.random.Generator) -> FloatArray:
        """A number from 0 to 1 for each row, which a patient keeps for life."""
        return rng.random(len(self.last_day))[self.health.patient]


def live(members: Members, rng: np.random.Generator) -> TrueCourse:
    """Follow each member from joining until they die or leave, or the calendar ends."""
    health = health_on_joining(members, rng)
    count = len(members.numbers)
    joined_day = QUARTER_START[members.first_quarter]
    last_day = QUARTER_START[members.last_quarter + 1] - 1
    died = np.zeros(count, dtype=bool)
    first_code_day = np.full(count, NEVER)
    failure_day = np.where(health.kidney_failure, joined_day - rng.integers(200, 2000, count), NEVER)
    transplant_day = np.where(health.transplanted, (failure_day + joined_day) // 2, NEVER)
    quarters, injuries, year_ends = [], [], []

    while len(patient := health.patient):
        first_day, end = QUARTER_START[health.quarter], QUARTER_START[health.quarter + 1]
        draws = rng.random((4, len(patient)))
        dies = draws[0] < chance_of_death(health)
        fails = (draws[1] < chance_of_kidney_failure(health)) & ~health.kidney_failure
        coded = (draws[2] < chance_of_ckd_code(health)) | fails | health.ckd_coded
        grafted = (draws[3] < 0.025 * (health.age < 72)) & health.on_dialysis

        end = np.where(dies, rng.integers(first_day, end) + 1, end)
        day = rng.integers(first_day, end)
        last_day[patient[dies]] = end[dies] - 1
        died[patient[dies]] = True
        # CKD known before joining reaches this plan's records in the member's first quarter.
        first_code = coded & (first_code_day[patient] == NEVER)
        first_code_day[patient[first_code]] = day[first_code]
        failure_day[patient[fails]] = day[fails]
        transplant_day[patient[grafted]] = day[grafted]

        later, aki = next_quarter(health, rng)
        quarters.append(health)
        injuries.append(aki & ~fails)
        later = replace(
            later,
            ckd_coded=coded,
            kidney_failure=health.kidney_failure | fails,
            transplanted=health.transplanted | grafted,
        )
        egfr = np.select([grafted, later.on_dialysis], [58, np.minimum(later.egfr, 8)], later.egfr)
        later = replace(later, egfr=egfr)
        year_ends.append(later.take(~dies & (later.quarter % 4 == 0)))
        health = later.take(~dies & (later.quarter <= members.last_quarter[patient]))

    rows = Health.joined(quarters)
    order = np.argsort(rows.patient, kind="stable")
    rows = rows.take(order)
    first_day = QUARTER_START[rows.quarter]
    return TrueCourse(
        health=rows,
        first_day=first_day,
        days=np.minimum(QUARTER_START[rows.quarter + 1], last_day[rows.patient] + 1) - first_day,
        aki=np.concatenate(injuries)[order],
        year_ends=Health.joined(year_ends),
        last_day=last_day,
        died=died,
        first_code_day=first_code_day,
        failure_day=failure_day,
        transplant_day=transplant_day,
    )
