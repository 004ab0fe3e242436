"""Cutoffs that sort risks into tiers, and how a risk is written."""

import math
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_UP, Context, Decimal
from itertools import count, pairwise

import numpy as np

from ckd_core.clinical.ckdpc import DECLINE, ONSET
from ckd_core.errors import Refused
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.statistics.arrays import FloatArray, IntArray
from ckd_core.studies.horizons import FIVE_YEARS, TWO_YEARS, Horizon

_DEFAULT_NAMES = {
    2: ("Low", "High"),
    3: ("Low", "Intermediate", "High"),
    4: ("Low", "Intermediate", "High", "Very high"),
    5: ("Very low", "Low", "Intermediate", "High", "Very high"),
}
# KDIGO 2024, practice points 2.2.1 to 2.2.3: referral; multidisciplinary care and preparing for dialysis.
_KDIGO = {FIVE_YEARS: (0.03, 0.05), TWO_YEARS: (0.10, 0.40)}
# The CKD-PC papers define no bands. These are round figures of the product's own, and no guideline's.
OWN_CUTOFFS = {DECLINE.outcome: (0.05, 0.15), ONSET.outcome: (0.20, 0.50)}
_LEAST_SHOWN, _MOST_SHOWN = 0.0001, 0.99
_ROUND_PERCENTS = (0.1, 0.2, 0.3, 0.5, 1, 2, 3, 5, 10, 15, 20, 25, 30, 40, 50, 60, 70, 80, 90, 95)


@dataclass(frozen=True)
class Cutoffs:
    """Rising risks, as fractions, and a name for each tier from the lowest up."""

    values: tuple[float, ...]
    names: tuple[str, ...]

    def __post_init__(self) -> None:
        if len(self.values) + 1 not in _DEFAULT_NAMES:
            raise Refused(f"Give 1 to 4 cutoffs, for 2 to 5 tiers; {len(self.values)} were given.")
        for value in self.values:
            if not math.isfinite(value):
                raise Refused("A cutoff is not a number. Give a risk above 0% and below 100%.")
            if not 0 < value < 1:
                raise Refused(f"A cutoff must be above 0% and below 100%; {exact_percent(value)} is not.")
        for lower, upper in pairwise(self.values):
            if lower == upper:
                raise Refused(f"Two cutoffs are both {exact_percent(lower)}. Move one, or use fewer tiers.")
            if lower > upper:
                raise Refused(
                    f"The cutoffs cross: {exact_percent(lower)} comes before {exact_percent(upper)}. "
                    "Each must be higher than the one before."
                )
        if len(self.names) != len(self.values) + 1:
            raise Refused(f"These cutoffs make {len(self.values) + 1} tiers. Give a name for each.")
        if len({name.strip().casefold() for name in self.names} - {""}) < len(self.names):
            raise Refused("A tier's name is blank or repeated. Give each tier a name of its own.")

    @classmethod
    def of(cls, values: Iterable[float]) -> "Cutoffs":
        cutoffs = tuple(float(value) for value in values)
        return cls(cutoffs, _DEFAULT_NAMES.get(len(cutoffs) + 1, ()))

    def assign(self, risk: FloatArray) -> IntArray:
        """Each risk's tier, from 0; -1 for no risk. A risk equal to a cutoff is in the higher tier."""
        return np.where(np.isnan(risk), -1, np.searchsorted(self.values, risk, side="right"))

    @property
    def ranges(self) -> tuple[str, ...]:
        shown = [exact_percent(value) for value in self.values]
        between = (f"{lower} to under {upper}" for lower, upper in pairwise(shown))
        return (f"under {shown[0]}", *between, f"{shown[-1]} or more")

    @property
    def in_words(self) -> str:
        """Every tier by name: "Low under 3%, Intermediate from 3%, High from 5%"."""
        starts = (f"{name} from {exact_percent(at)}" for name, at in zip(self.names[1:], self.values, strict=True))
        return ", ".join([f"{self.names[0]} under {exact_percent(self.values[0])}", *starts])

    def percent(self, risk: float) -> str:
        """As `percent`, with more digits where rounding would carry the risk across a cutoff."""
        vague_low, vague_high = risk < _LEAST_SHOWN <= self.values[0], risk > _MOST_SHOWN >= self.values[-1]
        if math.isnan(risk) or risk in (0, 1) or vague_low or vague_high:
            return percent(risk)
        exact = _in_percent(risk)
        cutoffs = [_in_percent(value) for value in self.values]
        first = _decimals(risk)
        # After two more digits, round away from the cutoff: 4.999% says as much as 4.99999999%.
        candidates = (
            _rounded(exact, decimals, rounding)
            for decimals in count(first)
            for rounding in (ROUND_HALF_UP, ROUND_FLOOR, ROUND_CEILING)
            if rounding == ROUND_HALF_UP or decimals >= first + 2
        )
        tier = bisect_right(cutoffs, exact)
        return next(f"{near:f}%" for near in candidates if bisect_right(cutoffs, near) == tier and near % 100)


def from_percent(p: float) -> float:
    """The fraction that a typed percentage means. Dividing floats would make 0.7% less than 0.007."""
    return float(Decimal(repr(float(p))) / 100)


def to_percent(fraction: float) -> float:
    """The inverse of `from_percent`: 0.29 gives 29, where multiplying gives 28.999999999999996."""
    return float(_in_percent(fraction))


def exact_percent(cutoff: float) -> str:
    """A cutoff with all of its digits and no others: "3%", "12.5%"."""
    return f"{_in_percent(cutoff).normalize():f}%"


def percent(risk: float) -> str:
    """A risk to about two figures, never rounded to impossible or certain; a dash for NaN."""
    if math.isnan(risk):
        return "–"
    if risk in (0, 1):
        return f"{risk:.0%}"
    if risk < _LEAST_SHOWN:
        return "<0.01%"
    if risk > _MOST_SHOWN:
        return ">99%"
    return f"{_rounded(_in_percent(risk), _decimals(risk), ROUND_HALF_UP):f}%"


def default_cutoffs(outcome: str, horizon: Horizon, overall_risk: float | None) -> Cutoffs:
    """KDIGO's thresholds where it has them; else round figures near the overall risk and three times it."""
    if outcome.strip().casefold() == KIDNEY_FAILURE and horizon in _KDIGO:
        return Cutoffs.of(_KDIGO[horizon])
    if overall_risk is None or not overall_risk > 0:
        return Cutoffs.of(OWN_CUTOFFS.get(outcome, (0.05, 0.15)))
    figures = [from_percent(p) for p in _ROUND_PERCENTS]
    lower = _nearest(figures[:-1], overall_risk)
    # For a common outcome, three times the overall risk would leave the top tier empty.
    target = min(3 * overall_risk, (1 + overall_risk) / 2)
    return Cutoffs.of((lower, _nearest([figure for figure in figures if figure > lower], target)))


def _nearest(figures: list[float], target: float) -> float:
    return min(figures, key=lambda figure: abs(math.log(figure) - math.log(target)))


def _in_percent(fraction: float) -> Decimal:
    return Decimal(repr(float(fraction))) * 100


def _decimals(risk: float) -> int:
    return 0 if risk >= 0.0995 else 1 if risk >= 0.00995 else 2


def _rounded(value: Decimal, decimals: int, rounding: str) -> Decimal:
    return value.quantize(Decimal(1).scaleb(-decimals), context=Context(rounding=rounding))
