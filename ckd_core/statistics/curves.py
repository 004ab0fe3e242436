"""Risk over time, from counts by group, time and status.

`Timeline.of` sorts a cohort once. Regrouping it then costs one `bincount`, and every estimate reads only the
counts. On a tied day, outcomes come before censoring.
"""

from dataclasses import dataclass

import numpy as np

from ckd_core.statistics.arrays import FloatArray, IntArray
from ckd_core.statistics.follow_up import FollowUp, Status, completing_day
from ckd_core.statistics.significance import Z_95, Significance, wilson_interval


@dataclass(frozen=True)
class Counts:
    """How many of one group left follow-up: a row for each of `days`, a column for each `Status`."""

    days: FloatArray
    leaving: IntArray
    timed: bool = True

    @property
    def patients(self) -> int:
        return int(self.leaving.sum())

    @property
    def events(self) -> IntArray:
        return self.leaving[:, Status.EVENT]

    @property
    def at_risk(self) -> IntArray:
        """The number of patients still followed just before each of `days`."""
        return np.cumsum(self.leaving.sum(axis=1)[::-1])[::-1]

    def at_risk_on(self, days: FloatArray) -> IntArray:
        """Numbers at risk, on the day that completes each time, as in `FollowUp.followed_to`."""
        return np.append(self.at_risk, 0)[np.searchsorted(self.days, completing_day(days))]

    def events_by(self, horizon_days: float) -> int:
        return int(self.events[self.days <= horizon_days].sum())


@dataclass(frozen=True)
class Timeline:
    """A cohort's distinct times, and each patient's cell in the table of time by status."""

    days: FloatArray
    cells: IntArray
    timed: bool

    @classmethod
    def of(cls, follow_up: FollowUp) -> "Timeline":
        days, position = np.unique(follow_up.days, return_inverse=True)
        return cls(days, position * len(Status) + follow_up.status, follow_up.timed)

    def count(self, group: IntArray, groups: int) -> tuple[Counts, ...]:
        """Counts for each group; `group` numbers the patients from 0."""
        size = len(self.days) * len(Status)
        table = np.bincount(group * size + self.cells, minlength=groups * size)
        table = table.reshape(groups, len(self.days), len(Status))
        return tuple(Counts(self.days, leaving, self.timed) for leaving in table)

    def count_all(self) -> Counts:
        return self.count(np.zeros_like(self.cells), 1)[0]


@dataclass(frozen=True)
class Estimate:
    """A risk and its 95% interval."""

    risk: float
    low: float
    high: float


@dataclass(frozen=True)
class Curve:
    """The risk of the outcome by each time at which someone left the group, with pointwise 95% bands."""

    days: FloatArray
    risk: FloatArray
    variance: FloatArray
    low: FloatArray
    high: FloatArray

    def at(self, day: float) -> Estimate:
        """The risk by this day, with its interval. After the group's last time, the curve stays flat."""
        step = int(np.searchsorted(self.days, day, side="right")) - 1
        if step < 0:
            return Estimate(0.0, 0.0, 0.0)
        return Estimate(float(self.risk[step]), float(self.low[step]), float(self.high[step]))


def kaplan_meier(counts: Counts) -> Curve:
    """The risk of the outcome over time if nobody could die first. Where people do, it overstates the real risk.

    Risk = 1 − S(t), where the Kaplan-Meier estimate is S(t) = Π (1 − events / at risk) and death censors. Greenwood's
    variance is S(t)² × Σ events / (at risk × (at risk − events)).
    """
    days, at_risk, events, _ = _steps(counts)
    survival = np.cumprod(1 - events / at_risk)
    return _banded(days, 1 - survival, survival**2 * np.cumsum(_greenwood_terms(events, at_risk)))


def aalen_johansen(counts: Counts) -> Curve:
    """The share of patients who have had the outcome by each time, given that some die first.

    This cumulative incidence is F(t) = Σ S(t−) × events / at risk, where S(t−) is the chance of being alive and free of
    the outcome just before t (Aalen and Johansen 1978).

    The variance is the delta method's (Marubini and Valsecchi 1995), with its sums over F(t) − F(s) multiplied out into
    running totals.
    """
    days, at_risk, events, deaths = _steps(counts)
    free = np.cumprod(np.append(1.0, 1 - (events + deaths) / at_risk))
    jump = free[:-1] * events / at_risk
    # Without deaths the risk is taken from the product, which reaches exactly 1 where a sum may miss it.
    risk = np.where(np.cumsum(deaths) == 0, 1 - free[1:], np.cumsum(jump))
    risk = np.maximum.accumulate(risk)
    spread, cross = _greenwood_terms(events + deaths, at_risk), jump / at_risk
    variance = (
        risk**2 * np.cumsum(spread)
        - 2 * risk * np.cumsum(risk * spread + cross)
        + np.cumsum(risk**2 * spread + 2 * risk * cross + cross * free[:-1] * (1 - events / at_risk))
    )
    return _banded(days, risk, np.maximum(variance, 0))


def risk_at(counts: Counts, horizon_days: float, cohort_reaches_horizon: bool = False) -> Estimate | None:
    """A group's Aalen-Johansen risk at a horizon, or None if its follow-up is too short to give one.

    There is a risk if someone was followed that far, or if nobody was lost. With `cohort_reaches_horizon`, there is
    also one for a group whose last patients had the outcome or died, as those of a top tier may.
    """
    lost = counts.leaving[counts.days < completing_day(horizon_days), Status.CENSORED].sum()
    if not counts.patients:
        return None
    if lost and not counts.at_risk_on(np.array([horizon_days]))[0]:
        last = counts.leaving[counts.at_risk > 0][-1]
        if last[Status.CENSORED] or not cohort_reaches_horizon:
            return None
    events, known = counts.events_by(horizon_days), counts.patients - int(lost)
    # A band has no width at 0 or 1, so those rest on the patients whose outcome is known.
    if not counts.timed or events in (0, known):
        return Estimate(events / known, *wilson_interval(events, known))
    return aalen_johansen(counts).at(horizon_days)


def log_rank(groups: tuple[Counts, ...]) -> Significance | None:
    """The log-rank test of whether groups have the outcome at the same rate, over all follow-up.

    The statistic is (O − E)ᵀ V⁻¹ (O − E), where O and E are the groups' observed and expected events and V is their
    hypergeometric covariance. It is chi-square, with one degree of freedom fewer than there are groups.

    Death censors, and empty groups are left out. None where there is nothing to compare.
    """
    from scipy.special import chdtrc

    events = np.array([group.events for group in groups], dtype=float)
    at_risk = np.array([group.at_risk for group in groups], dtype=float)
    times = events.sum(axis=0) > 0
    present = at_risk[:, times].any(axis=1)
    if present.sum() < 2:
        return None
    events, at_risk = events[present][:, times], at_risk[present][:, times]
    all_events, all_at_risk = events.sum(axis=0), at_risk.sum(axis=0)
    share = at_risk / all_at_risk
    excess = (events - share * all_events).sum(axis=1)[:-1]
    weighted = share * all_events * (all_at_risk - all_events) / np.maximum(all_at_risk - 1, 1)
    covariance = (np.diag(weighted.sum(axis=1)) - weighted @ share.T)[:-1, :-1]
    if not weighted.any():
        return None
    statistic = float(excess @ np.linalg.solve(covariance, excess))
    return Significance(statistic, len(excess), float(chdtrc(len(excess), statistic)))


def _steps(counts: Counts) -> tuple[FloatArray, FloatArray, IntArray, IntArray]:
    """Days, numbers at risk, events and deaths, at the times when someone left this group."""
    rows = counts.leaving.any(axis=1)
    leaving = counts.leaving[rows]
    at_risk = counts.at_risk[rows].astype(float)
    return counts.days[rows], at_risk, leaving[:, Status.EVENT], leaving[:, Status.DEATH]


def _greenwood_terms(ended: IntArray, at_risk: FloatArray) -> FloatArray:
    """Each time's term in Greenwood's variance: ended / (at risk × (at risk − ended)).

    Where everyone left ends at once, the term is undefined. It is then multiplied by zero, so 0 stands in.
    """
    return np.where(ended < at_risk, ended / (at_risk * np.maximum(at_risk - ended, 1)), 0.0)


def _banded(days: FloatArray, risk: FloatArray, variance: FloatArray) -> Curve:
    """The curve with its 95% bands, which are symmetric in log(−log(1 − risk)).

    That keeps them between 0 and 1, and makes both kinds of curve agree when nobody dies.
    """
    inside = (risk > 0) & (risk < 1)
    free = np.where(inside, 1 - risk, 0.5)
    hazard = -np.log(free)
    stretch = np.exp(Z_95 * np.sqrt(variance) / (free * hazard))
    low = np.where(inside, -np.expm1(-hazard / stretch), risk)
    high = np.where(inside, -np.expm1(-hazard * stretch), risk)
    return Curve(days, risk, variance, low, high)
