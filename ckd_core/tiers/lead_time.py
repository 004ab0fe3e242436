"""When outcomes came: how much warning the top tier gave, and whether times differ between tiers."""

from dataclasses import dataclass

import numpy as np

from ckd_core.statistics.arrays import FloatArray
from ckd_core.statistics.curves import Timeline, risk_at
from ckd_core.statistics.follow_up import FollowUp, censoring_weights, completing_day
from ckd_core.statistics.significance import LEAST_EVENTS, Significance, kruskal_wallis
from ckd_core.studies.horizons import DAYS_PER_MONTH, Horizon
from ckd_core.tiers.policy import Cutoffs

_EARLY = Horizon(6)
_MOST_PERIODS = 12


@dataclass(frozen=True)
class Period:
    """`events` were seen in it; `share` also allows for patients lost earlier."""

    from_month: int
    to_month: int
    events: int
    share: float


@dataclass(frozen=True)
class LeadTime:
    """Days from the index date to the outcome, for the top tier's patients who had it by the horizon."""

    tier: str
    horizon: Horizon
    patients: int
    events: int
    median_days: float
    quartile_days: tuple[float, float]
    share_6_months_ahead: float | None
    """None where the horizon is too short to hold such a warning."""
    periods: tuple[Period, ...]


@dataclass(frozen=True)
class TimesByTier:
    test: Significance | None
    compared: int
    lost: int


def lead_time(risk: FloatArray, follow_up: FollowUp, horizon: Horizon, cutoffs: Cutoffs) -> LeadTime | None:
    """None without times, with too few outcomes, or where the tier's follow-up stops short of the horizon.

    Late outcomes are the ones that loss to follow-up hides, so each outcome takes its censoring weight within
    the tier. The distribution is then the tier's cumulative incidence, scaled to reach 1 at the horizon.
    """
    top = follow_up[risk >= cutoffs.values[-1]]
    event = top.event_by(horizon.days)
    if not follow_up.timed or event.sum() < LEAST_EVENTS:
        return None
    if risk_at(Timeline.of(top).count_all(), horizon.days, bool(follow_up.followed_to(horizon.days).any())) is None:
        return None
    cases, weights = top[event], censoring_weights(top, horizon.days)[event]
    lower, median, upper = np.quantile(cases.days, [0.25, 0.5, 0.75], weights=weights, method="inverted_cdf").tolist()
    early = float(np.average(cases.followed_to(_EARLY.days), weights=weights)) if horizon > _EARLY else None
    periods = _periods(cases.days, weights, horizon)
    return LeadTime(cutoffs.names[-1], horizon, len(top), len(cases), median, (lower, upper), early, periods)


def times_by_tier(risk: FloatArray, follow_up: FollowUp, horizon: Horizon, cutoffs: Cutoffs) -> TimesByTier:
    """The Kruskal-Wallis test with which Hao (2017) compares uncensored curves.

    It ranks every patient by days to the outcome. All who did not have it by the horizon, the dead included, tie
    in last place. Patients lost earlier cannot be ranked, so they are left out and counted.
    """
    event, known = follow_up.event_by(horizon.days), ~follow_up.lost_before(horizon.days)
    days, tier = np.where(event, follow_up.days, horizon.days + 1), cutoffs.assign(risk)
    groups = [days[known & (tier == number)] for number in range(len(cutoffs.names))]
    test = kruskal_wallis(groups) if follow_up.timed and event.sum() >= LEAST_EVENTS else None
    return TimesByTier(test, int(known.sum()), int((~known).sum()))


def _periods(days: FloatArray, weights: FloatArray, horizon: Horizon) -> tuple[Period, ...]:
    step = next(step for step in (1, 2, 3, 6, 12, 24, 120, 1200) if horizon.months <= step * _MOST_PERIODS)
    starts = np.arange(0, horizon.months, step)
    period = np.searchsorted(completing_day(starts[1:].astype(float) * DAYS_PER_MONTH), days, side="right")
    events = np.bincount(period, minlength=len(starts)).tolist()
    shares = (np.bincount(period, weights, len(starts)) / weights.sum()).tolist()
    return tuple(
        Period(start, min(start + step, horizon.months), count, share)
        for start, count, share in zip(starts.tolist(), events, shares, strict=True)
    )
