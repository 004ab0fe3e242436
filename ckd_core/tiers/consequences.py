"""What flagging at a cutoff would have done in the past cohort, and whether evenly across groups."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ckd_core.statistics.curves import risk_at
from ckd_core.statistics.significance import LEAST_EVENTS, wilson_interval
from ckd_core.tiers.summary import TierBasis, by_cutoff


@dataclass(frozen=True)
class Range:
    """An estimate and its 95% interval."""

    value: float
    low: float
    high: float

    def times(self, factor: float, plus: float = 0.0) -> "Range":
        """The range of plus + factor × this estimate."""
        ends = sorted(plus + factor * end for end in (self.low, self.high))
        return Range(plus + factor * self.value, ends[0], ends[1])


@dataclass(frozen=True)
class Consequences:
    """Counts are those expected had nobody been lost to follow-up. None marks what cannot be known."""

    cutoff: float
    flagged: int
    events: int
    """Seen in the whole cohort."""
    caught: Range | None = None
    missed: Range | None = None
    false_alarms: Range | None = None
    sensitivity: Range | None = None
    specificity: Range | None = None
    ppv: Range | None = None
    needed_to_review: Range | None = None
    net_benefit: Range | None = None
    """Cases found for each patient, less false alarms weighted by the cutoff's odds (Vickers 2006)."""


@dataclass(frozen=True, eq=False)
class Misses:
    """Plain counts of the past cases who were seen, and were not in the top tier."""

    below_cutoff: int
    by_guideline: int
    """Of those below the cutoff, how many a guideline's criterion would have referred all the same."""
    not_scored: int
    profile: pd.DataFrame | None
    """The missed beside the caught; None where either are too few."""


def consequences(basis: TierBasis, cutoff: float) -> Consequences | None:
    """What flagging at this cutoff would have caught and missed. None without outcomes.

    Caught = PPV × flagged; missed = the observed risk below the cutoff × those below it; patients to review for each
    case = 1 / PPV. Intervals take the number flagged as fixed.
    """
    if basis.timeline is None:
        return None
    days, sides = basis.horizon.days, basis.timeline.count((basis.risk >= cutoff).astype(np.int64), 2)
    (threshold,), events = by_cutoff(basis, [cutoff]), sum(side.events_by(days) for side in sides)
    estimates = (risk_at(side, days, cohort_reaches_horizon=basis.overall is not None) for side in sides)
    below, ppv = (Range(each.risk, each.low, each.high) if each else None for each in estimates)
    flagged, odds = threshold.flagged, cutoff / (1 - cutoff)
    share = flagged / max(basis.patients, 1)
    return Consequences(
        cutoff,
        flagged,
        events,
        caught=ppv and ppv.times(flagged),
        missed=below and below.times(basis.patients - flagged),
        false_alarms=ppv and ppv.times(-flagged, flagged),
        sensitivity=_share(threshold.sensitivity, events),
        specificity=_share(threshold.specificity, basis.patients - events),
        ppv=ppv,
        needed_to_review=Range(1 / ppv.value, 1 / ppv.high, 1 / ppv.low) if ppv and ppv.low > 0 else None,
        net_benefit=ppv and ppv.times(share * (1 + odds), -share * odds),
    )


def sensitivity_if_enough(basis: TierBasis, cutoff: float) -> Range | None:
    found = consequences(basis, cutoff)
    return found.sensitivity if found and found.events >= LEAST_EVENTS else None


def _share(share: float | None, of: int) -> Range | None:
    return None if share is None or not of else Range(share, *wilson_interval(share * of, of))


@dataclass(frozen=True)
class GroupShare:
    """The share of a group's scored patients who are flagged, and the share of its past cases who would have been."""

    name: str
    patients: int
    flagged: float | None
    sensitivity: Range | None


@dataclass(frozen=True)
class Fairness:
    everyone: GroupShare
    groups: tuple[GroupShare, ...]

    @property
    def served_worse(self) -> list[GroupShare]:
        """The groups whose whole 95% interval lies below the share of everyone's cases that is caught."""
        overall = self.everyone.sensitivity
        return [each for each in self.groups if overall and each.sensitivity and each.sensitivity.high < overall.value]

    @property
    def unjudged(self) -> list[GroupShare]:
        return [each for each in self.groups if each.sensitivity is None]
