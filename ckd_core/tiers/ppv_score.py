"""The "PPV score" of Hao (2017): the share of cases among all patients at or above a risk.

It describes a group, so it is never one patient's risk. It is `by_cutoff`'s PPV, and allows for censoring as
that does.
"""

from dataclasses import dataclass

import numpy as np

from ckd_core.statistics.arrays import BoolArray, FloatArray
from ckd_core.statistics.follow_up import Status
from ckd_core.statistics.significance import LEAST_EVENTS
from ckd_core.tiers.policy import Cutoffs, exact_percent, percent
from ckd_core.tiers.summary import Tier, TierBasis, by_cutoff, describe_tiers

PAPER_CUTOFFS = Cutoffs.of((0.005, 0.05))
_POINTS = 96


@dataclass(frozen=True, eq=False)
class PpvMapping:
    """The share of cases, and the number of patients, at or above each of a rising sample of risks."""

    risk: FloatArray
    share: FloatArray
    patients: tuple[int, ...]
    begins_at: tuple[float, ...]
    """The risk at which the share reaches each of `PAPER_CUTOFFS`: 0 if it starts there, infinite if never."""


@dataclass(frozen=True)
class PpvTier(Tier):
    """One of the paper's tiers. `begins_at` is its lowest risk, or None if it is empty, which `why_empty` explains."""

    events: int
    begins_at: float | None
    why_empty: str


def ppv_mapping(basis: TierBasis) -> PpvMapping | None:
    """The PPV score at each risk. None where the overall risk is unknown, or there are too few cases.

    It ends at the last risk with ten cases at or above it. The share can dip by chance as the risk rises, so a tier
    begins where the share first reaches its cutoff, and holds everyone above.
    """
    if basis.timeline is None or basis.overall is None:
        return None
    time, status = np.divmod(basis.timeline.cells, len(Status))
    cases = np.sort(basis.risk[(status == Status.EVENT) & (basis.timeline.days[time] <= basis.horizon.days)])
    if len(cases) < LEAST_EVENTS:
        return None
    risks = np.unique(basis.risk[basis.risk <= cases[-LEAST_EVENTS]])
    places = _sample(len(risks))
    points = [point for point in by_cutoff(basis, risks[places].tolist()) if point.ppv is not None]
    risk, share = np.array([(point.cutoff, point.ppv) for point in points]).T
    begins_at = tuple(_beginning(basis, risks, risk, share >= cutoff, cutoff) for cutoff in PAPER_CUTOFFS.values)
    return PpvMapping(risk, share, tuple(point.flagged for point in points), begins_at)


def ppv_tiers(basis: TierBasis, mapping: PpvMapping) -> tuple[PpvTier, ...]:
    """The paper's tiers among patients with outcomes. The mapping may have been learnt on others."""
    if basis.timeline is None:
        return ()
    group = np.searchsorted(mapping.begins_at, basis.risk, side="right")
    counts, starts = basis.timeline.count(group, len(PAPER_CUTOFFS.names)), (0.0, *mapping.begins_at)
    return tuple(
        PpvTier(**vars(tier), begins_at=starts[number], why_empty="")
        if tier.patients
        else PpvTier(**vars(tier), begins_at=None, why_empty=_why_empty(mapping, number))
        for number, tier in enumerate(describe_tiers(basis, PAPER_CUTOFFS, group, counts))
    )


def _sample(count: int) -> list[int]:
    """Places among rising risks: evenly spread, and closer at the top, where the share moves fastest."""
    if count <= _POINTS:
        return list(range(count))
    from_top = np.append(np.linspace(1, count, _POINTS // 2), np.geomspace(1, count, _POINTS // 2))
    return sorted(set((count - from_top.round().astype(int)).tolist()))


def _beginning(basis: TierBasis, risks: FloatArray, tried: FloatArray, reached: BoolArray, cutoff: float) -> float:
    """Narrow the first step in which the share reaches the cutoff, down to one patient's risk."""
    if reached[0] or not reached.any():
        return 0.0 if reached[0] else np.inf
    first = int(reached.argmax())
    step = risks[(risks >= tried[first - 1]) & (risks <= tried[first])]
    if len(step) == 2:
        return float(step[1])
    tried = step[_sample(len(step))]
    points = by_cutoff(basis, tried.tolist())
    reached = np.array([point.ppv is not None and point.ppv >= cutoff for point in points])
    return _beginning(basis, step, tried, reached, cutoff)


def _why_empty(mapping: PpvMapping, number: int) -> str:
    start, end = (0.0, *mapping.begins_at, np.inf)[number : number + 2]
    if end == 0:
        return (
            f"the share at or above the lowest risk is the overall rate, {PAPER_CUTOFFS.percent(mapping.share[0])}, "
            f"which already reaches {exact_percent(PAPER_CUTOFFS.values[number])}"
        )
    if start == np.inf:
        return (
            f"no risk with {LEAST_EVENTS} or more cases at or above it has a share of "
            f"{exact_percent(PAPER_CUTOFFS.values[number - 1])}"
        )
    if start == end:
        return f"the share passes both cutoffs in one step, at a risk of {percent(start)}"
    return "no patient here has a risk in its range"
