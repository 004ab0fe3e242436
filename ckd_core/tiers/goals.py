"""Cutoffs that follow from a guideline or from a goal, and those worth tabulating."""

import math
from dataclasses import dataclass

import numpy as np

from ckd_core.errors import Refused
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray
from ckd_core.studies.horizons import FIVE_YEARS, TWO_YEARS, Horizon
from ckd_core.tiers.policy import Cutoffs, default_cutoffs, from_percent
from ckd_core.tiers.summary import TierBasis, by_cutoff

STEPS = np.array([from_percent(float(f"{digits}e{power}")) for power in (-3, -2, -1, 0) for digits in range(10, 100)])
"""Every cutoff of two significant figures, from 0.01% to 99%. A goal gives one that people can say."""

_KDIGO = {
    FIVE_YEARS: "KDIGO: refer from 3% to 5%",
    TWO_YEARS: "KDIGO: team care at 10%, prepare for dialysis at 40%",
}
_TAKEN = "Clinics or providers with cutoffs of their own already flag more patients than that. Raise theirs first."
_WANTED, _ENOUGH = 8, 6
_LEAST_FLAGGED = 10
# The roundest first. In hundred-thousandths, so that each is exactly the fraction that its percentage means.
_LADDERS = (
    (*(step * 10**power for power in range(4) for step in (1, 2, 5)), 10_000, 20_000, 30_000, 50_000, 70_000),
    tuple(step * 10**power for power in range(5) for step in range(1, 10)),
    tuple(step * 10**power for power in range(4) for step in range(10, 100)),
)


@dataclass(frozen=True)
class Demand:
    """The work that a cutoff makes: the patients at or above it now, and those who newly reach it each month.

    `monthly` is None without dated history.
    """

    backlog: int
    monthly: float | None

    def over(self, months: float) -> float:
        return self.backlog + months * (self.monthly or 0)

    def months_to_clear(self, places_a_month: float) -> float:
        """How long until nobody is waiting: backlog / (places − new patients a month). Infinite if that never comes."""
        spare = places_a_month - (self.monthly or 0)
        return self.backlog / spare if spare > 0 else math.inf if self.backlog else 0.0


@dataclass(frozen=True, eq=False)
class Queue:
    """The risks of those who could be referred: now and, `months` ago, `earlier` (NaN if they had none)."""

    risk: FloatArray
    earlier: FloatArray | None = None
    months: float = 1.0

    @classmethod
    def of(cls, risk: FloatArray, earlier: FloatArray | None, months: float, eligible: BoolArray) -> "Queue":
        kept = eligible & ~np.isnan(risk)
        return cls(risk[kept], None if earlier is None else earlier[kept], months)

    def demand(self, cutoffs: FloatArray) -> list[Demand]:
        backlog = _at_or_above(self.risk, cutoffs)
        if self.earlier is None:
            return [Demand(int(count), None) for count in backlog]
        stayed = _at_or_above(np.minimum(self.risk, np.nan_to_num(self.earlier)), cutoffs)
        return [Demand(int(count), (count - old) / self.months) for count, old in zip(backlog, stayed, strict=True)]


def presets(outcome: str, basis: TierBasis) -> dict[str, Cutoffs]:
    """Ready-made cutoffs that suit this outcome and horizon, by name: KDIGO's, and the best by Youden's index."""
    found = {}
    if outcome == KIDNEY_FAILURE and basis.horizon in _KDIGO:
        found[_KDIGO[basis.horizon]] = default_cutoffs(outcome, basis.horizon, None)
    youden = [
        (each.sensitivity + each.specificity, each.cutoff)
        for each in by_cutoff(basis, STEPS.tolist())
        if each.sensitivity is not None and each.specificity is not None
    ]
    if youden:
        found["Best balance of sensitivity and specificity (Youden)"] = Cutoffs.of([max(youden)[1]])
    return found


def for_capacity(queue: Queue, places_a_month: float, months: float, taken: float = 0) -> float:
    """The lowest cutoff whose patients the clinic can see in time, as it can those of every higher cutoff.

    That is: backlog + months × new patients a month + `taken` ≤ months × places a month. `taken` places go to patients
    whom this cutoff does not govern.
    """
    if taken > months * places_a_month:
        raise Refused(_TAKEN)
    fits = [each.over(months) + taken <= months * places_a_month for each in queue.demand(STEPS)]
    return _lowest(np.array(fits), "Even a cutoff of 99% flags more patients than that. Allow more places or months.")


def least_for_referral(outcome: str, horizon: Horizon) -> float:
    """The lowest cutoff to suggest for referral, however many places are spare: KDIGO's, or 0 where it gives none."""
    if (outcome, horizon) != (KIDNEY_FAILURE, FIVE_YEARS):
        return 0
    return default_cutoffs(outcome, horizon, None).values[0]


def for_top_share(risk: FloatArray, share: float, others: int = 0, taken: int = 0) -> float:
    """The lowest cutoff that flags no more than this share of patients.

    `others` are patients whom this cutoff does not govern. They count towards the total, and `taken` of them are
    already flagged.
    """
    scored = risk[~np.isnan(risk)]
    most = math.floor(round(share * (len(scored) + others), 9)) - taken
    if most < 0:
        raise Refused(_TAKEN)
    return _lowest(_at_or_above(scored, STEPS) <= most, "More than that share have a risk of 99% or more.")


def for_sensitivity(basis: TierBasis, share: float) -> float:
    """The highest cutoff that would have caught at least the share of past cases."""
    enough = [each.cutoff for each in by_cutoff(basis, STEPS.tolist()) if (each.sensitivity or 0) >= share - 1e-12]
    if not enough:
        raise Refused(
            "No cutoff can be shown to catch that many: too few past cases are known, or the share is too high."
        )
    return max(enough)


def with_top(cutoffs: Cutoffs, top: float) -> Cutoffs:
    """Move the highest cutoff. If lower ones would then cross it, they are spread evenly beneath."""
    lower = cutoffs.values[:-1]
    if lower and lower[-1] >= top:
        lower = tuple(float(f"{top * place / len(cutoffs.values):.2g}") for place in range(1, len(cutoffs.values)))
    return Cutoffs((*lower, top), cutoffs.names)


def with_preset(cutoffs: Cutoffs, preset: Cutoffs) -> Cutoffs:
    """Apply a preset. One of a single cutoff moves only the highest. Names are kept if the number of tiers is."""
    if len(preset.values) == 1:
        return with_top(cutoffs, preset.values[0])
    return Cutoffs(preset.values, cutoffs.names) if len(cutoffs.values) == len(preset.values) else preset


def with_tiers(cutoffs: Cutoffs, count: int) -> Cutoffs:
    """Change the number of tiers: keep the highest cutoffs, and halve the lowest for each new tier. Names are reset."""
    values = list(cutoffs.values)
    while len(values) < count - 1:
        values.insert(0, float(f"{values[0] / 2:.2g}"))
    return Cutoffs.of(values[len(values) - count + 1 :])


def _at_or_above(risk: FloatArray, cutoffs: FloatArray) -> IntArray:
    return np.asarray(len(risk) - np.searchsorted(np.sort(risk), cutoffs, side="left"))


def _lowest(fits: BoolArray, otherwise: str) -> float:
    if not fits[-1]:
        raise Refused(otherwise)
    return float(STEPS[np.flatnonzero(~fits).max(initial=-1) + 1])


def usual_cutoffs(basis: TierBasis) -> tuple[float, ...]:
    """Up to eight round, rising values that span the risks. Each flags different patients, and at least ten."""
    if basis.patients <= _LEAST_FLAGGED:
        return ()
    risk = np.sort(basis.risk)
    # Far below the mean risk, a cutoff is one that nobody would choose.
    lowest = max(risk[len(risk) // 10], risk.mean() / 10)
    found = []
    for ladder in _LADDERS:
        steps = np.array(ladder) / 100_000
        steps = steps[(steps > lowest) & (steps <= risk[-_LEAST_FLAGGED])]
        found.append(steps[np.unique(np.searchsorted(risk, steps), return_index=True)[1]])
    steps = max(found, key=lambda each: min(len(each), _ENOUGH))
    return tuple(steps[np.linspace(0, len(steps) - 1, min(len(steps), _WANTED)).round().astype(int)].tolist())
