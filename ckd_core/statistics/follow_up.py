"""What became of each patient, and what is known of that at a horizon."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray

YES_NO_DAYS = 1.0
"""The nominal follow-up and horizon of an outcome with no times, so that everyone's outcome is known."""


class Status(IntEnum):
    """How follow-up ended."""

    CENSORED = 0
    EVENT = 1
    DEATH = 2


@dataclass(frozen=True)
class FollowUp:
    """Days from the index date until follow-up ended, and how it ended."""

    days: FloatArray
    status: IntArray
    deaths_known: bool = True
    timed: bool = True

    @classmethod
    def yes_no(cls, event: BoolArray) -> "FollowUp":
        return cls(np.full(len(event), YES_NO_DAYS), event.astype(np.int64), deaths_known=False, timed=False)

    def __len__(self) -> int:
        return len(self.days)

    def __getitem__(self, rows: IntArray | BoolArray) -> "FollowUp":
        return FollowUp(self.days[rows], self.status[rows], self.deaths_known, self.timed)

    def event_by(self, horizon_days: float) -> BoolArray:
        return np.asarray((self.status == Status.EVENT) & (self.days <= horizon_days))

    def followed_to(self, horizon_days: float) -> BoolArray:
        return np.asarray(self.days >= completing_day(horizon_days))

    def lost_before(self, horizon_days: float) -> BoolArray:
        """Which patients were censored before the horizon, so that their outcome at it is unknown."""
        return np.asarray((self.status == Status.CENSORED) & ~self.followed_to(horizon_days))


def completing_day(horizon_days: float | FloatArray) -> FloatArray:
    """The days of follow-up that count as reaching a horizon: its whole days, less a leap day every four years.

    So a patient who was followed for 1,825 days has reached five years, which are 1,826.25 days.
    """
    return np.asarray(np.floor(horizon_days) - horizon_days // 1461)


def censoring_weights(follow_up: FollowUp, horizon_days: float, stands_for: FloatArray | float = 1.0) -> FloatArray:
    """Weight each patient whose outcome at the horizon is known, to stand in for those lost earlier.

    The weight is 1 / P(not yet censored just before min(own time, horizon)), by reverse Kaplan-Meier.
    Patients censored before the horizon get 0. Death is a known outcome, not censoring. On a tied day,
    outcomes come before censoring, which makes the weighted event rate equal the Aalen-Johansen estimate.
    In a sample, each patient counts towards that chance as the number of patients that they stand for.
    """
    lost = follow_up.lost_before(horizon_days)
    position = np.unique(follow_up.days, return_inverse=True)[1]
    leaving, lost_at = (np.bincount(position, weights=each * stands_for) for each in (np.ones(len(lost)), lost))
    exposed = leaving.sum() - np.cumsum(leaving) + lost_at
    kept = np.cumprod(1 - lost_at / np.maximum(exposed, 1))
    kept_before = np.concatenate(([1.0], kept[:-1]))
    return np.where(lost, 0.0, 1 / kept_before[position])


def weighted_outcomes(
    follow_up: FollowUp, horizon_days: float, stands_for: FloatArray | float = 1.0
) -> tuple[BoolArray, FloatArray]:
    """Who had the outcome by the horizon, and each patient's censoring weight times the patients they stand for.

    The weights are NaN where patients were lost and nobody reached the horizon to stand in for them.
    """
    event = follow_up.event_by(horizon_days)
    if (follow_up.status == Status.CENSORED).any() and not follow_up.followed_to(horizon_days).any():
        return event, np.full(len(follow_up), np.nan)
    return event, stands_for * censoring_weights(follow_up, horizon_days, stands_for)
