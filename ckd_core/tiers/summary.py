"""What a set of cutoffs does to a cohort: tier sizes, observed risks, accuracy and curves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ckd_core.statistics.arrays import FloatArray, IntArray
from ckd_core.statistics.curves import (
    Counts,
    Curve,
    Estimate,
    Timeline,
    aalen_johansen,
    kaplan_meier,
    log_rank,
    risk_at,
)
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.statistics.significance import Significance
from ckd_core.studies.horizons import Horizon
from ckd_core.tiers.policy import Cutoffs

_MOST_DISTINCT_TIMES = 20_000


@dataclass(frozen=True)
class TierBasis:
    """The scored patients and their sorted follow-up, made once so that any cutoffs are quick to try.

    `overall` is their observed risk.
    """

    risk: FloatArray
    horizon: Horizon
    timeline: Timeline | None = None
    overall: Estimate | None = None
    deaths_known: bool = False

    @classmethod
    def build(cls, risk: FloatArray, follow_up: FollowUp | None, horizon: Horizon) -> "TierBasis":
        """Patients whose risk is NaN are left out."""
        scored = ~np.isnan(risk)
        risk = np.asarray(risk[scored], dtype=float)
        if follow_up is None:
            return cls(risk, horizon)
        follow_up = follow_up[scored]
        timeline = Timeline.of(follow_up)
        if len(timeline.days) > _MOST_DISTINCT_TIMES:
            timeline = Timeline.of(_in_whole_days(follow_up, horizon))
        return cls(risk, horizon, timeline, risk_at(timeline.count_all(), horizon.days), follow_up.deaths_known)

    @property
    def patients(self) -> int:
        return len(self.risk)


@dataclass(frozen=True)
class Tier:
    """One tier's size and risks. None marks what cannot be known.

    `observed` is the Aalen-Johansen risk at the horizon, and `relative_risk` is that over the whole cohort's.
    """

    name: str
    range: str
    patients: int
    share: float
    mean_risk: float | None
    events: int | None
    observed: float | None
    observed_low: float | None
    observed_high: float | None
    relative_risk: float | None


@dataclass(frozen=True)
class Threshold:
    """The accuracy of flagging everyone at or above a cutoff. None marks what cannot be known."""

    cutoff: float
    flagged: int
    sensitivity: float | None
    specificity: float | None
    ppv: float | None
    npv: float | None


@dataclass(frozen=True)
class TierCurves:
    """Each tuple has an entry for every tier; an empty tier's curves have no points."""

    counts: tuple[Counts, ...]
    kaplan_meier: tuple[Curve, ...]
    cumulative_incidence: tuple[Curve, ...]
    deaths_known: bool
    log_rank: Significance | None

    @classmethod
    def of(cls, counts: tuple[Counts, ...], deaths_known: bool) -> "TierCurves":
        curves = tuple(map(kaplan_meier, counts)), tuple(map(aalen_johansen, counts))
        return cls(counts, *curves, deaths_known, log_rank(counts))


@dataclass(frozen=True)
class TierSummary:
    cutoffs: Cutoffs
    horizon: Horizon
    patients: int
    tiers: tuple[Tier, ...]
    curves: TierCurves | None


def summarise(basis: TierBasis, cutoffs: Cutoffs, tiers_given: IntArray | None = None) -> TierSummary:
    """Each tier's figures and curves. Where some patients have their own cutoffs, pass everyone's `tiers_given`."""
    group, groups = cutoffs.assign(basis.risk) if tiers_given is None else tiers_given, len(cutoffs.names)
    counts = basis.timeline.count(group, groups) if basis.timeline else ()
    curves = TierCurves.of(counts, basis.deaths_known) if counts and counts[0].timed else None
    return TierSummary(cutoffs, basis.horizon, basis.patients, describe_tiers(basis, cutoffs, group, counts), curves)


def describe_tiers(basis: TierBasis, cutoffs: Cutoffs, group: IntArray, counts: Sequence[Counts]) -> tuple[Tier, ...]:
    """Each tier's figures. `group` is each patient's tier; `counts` are each tier's, and empty without outcomes."""
    sizes = np.bincount(group, minlength=len(cutoffs.names)).tolist()
    risk_totals = np.bincount(group, basis.risk, minlength=len(cutoffs.names)).tolist()
    tiers = []
    for number, size in enumerate(sizes):
        seen = _observed(basis, counts[number]) if counts else None
        tiers.append(
            Tier(
                name=cutoffs.names[number],
                range=cutoffs.ranges[number],
                patients=size,
                share=size / max(basis.patients, 1),
                mean_risk=_ratio(risk_totals[number], size),
                events=counts[number].events_by(basis.horizon.days) if counts else None,
                observed=seen.risk if seen else None,
                observed_low=seen.low if seen else None,
                observed_high=seen.high if seen else None,
                relative_risk=_ratio(seen.risk, basis.overall.risk) if seen and basis.overall else None,
            )
        )
    return tuple(tiers)


def by_cutoff(basis: TierBasis, cutoffs: Sequence[float]) -> tuple[Threshold, ...]:
    """The accuracy of each cutoff, in the order given; nothing without outcomes."""
    if basis.timeline is None:
        return ()
    rising = sorted(set(map(float, cutoffs)))
    counts = basis.timeline.count(np.searchsorted(rising, basis.risk, side="right"), len(rising) + 1)
    under = np.cumsum([group.leaving for group in counts], axis=0)
    found = {}
    for cutoff, below in zip(rising, under, strict=False):
        passed, flagged = (replace(counts[0], leaving=each) for each in (below, under[-1] - below))
        found[cutoff] = _threshold(basis, cutoff, passed, flagged)
    return tuple(found[cutoff] for cutoff in cutoffs)


def _threshold(basis: TierBasis, cutoff: float, passed: Counts, flagged: Counts) -> Threshold:
    """One cutoff's accuracy, by Bayes' rule on the observed risk at each side of it (after Heagerty 2000).

    PPV is the observed risk of the flagged, and NPV is 1 − that of the rest. Multiplied by the two sides' sizes, they
    give the cases caught and missed, and so sensitivity and specificity.

    So the top cutoff's PPV is the top tier's observed risk, no cutoff's figures depend on another cutoff, and loss to
    follow-up may differ between the sides.
    """
    above, below = _observed(basis, flagged), _observed(basis, passed)
    ppv, npv = above.risk if above else None, 1 - below.risk if below else None
    if (flagged.patients and ppv is None) or (passed.patients and npv is None):
        return Threshold(cutoff, flagged.patients, None, None, ppv, npv)
    caught, cleared = flagged.patients * (ppv or 0), passed.patients * (npv or 0)
    missed, false_alarms = passed.patients - cleared, flagged.patients - caught
    sensitivity, specificity = _ratio(caught, caught + missed), _ratio(cleared, cleared + false_alarms)
    return Threshold(cutoff, flagged.patients, sensitivity, specificity, ppv, npv)


def _observed(basis: TierBasis, counts: Counts) -> Estimate | None:
    return risk_at(counts, basis.horizon.days, cohort_reaches_horizon=basis.overall is not None)


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _in_whole_days(follow_up: FollowUp, horizon: Horizon) -> FollowUp:
    """Round follow-up to whole days, without moving anyone across the horizon.

    Times to the second would give each patient a row of counts, which is slow.
    """
    days = follow_up.days
    return replace(follow_up, days=np.where(days <= horizon.days, np.floor(days), np.ceil(days)))
