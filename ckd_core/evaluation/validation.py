"""How a run's features were narrowed down, and how it fared in a later period."""

from dataclasses import dataclass
from datetime import date

from ckd_core.evaluation.comparison import Result
from ckd_core.features.matrix import FeatureMatrix
from ckd_core.features.screening import LEVEL, Screen
from ckd_core.models.fit import Fit

_THIN_SHARE = 0.85


@dataclass(frozen=True)
class LaterPeriod:
    """Results on the cohort at a later index date, each patient scored by a fit that never saw them."""

    index_date: date
    results: tuple[Result, ...]
    cautions: tuple[str, ...]


def feature_steps(events: FeatureMatrix, fit: Fit, screen: Screen) -> tuple[tuple[str, int], ...]:
    """The count at each step of choosing the final fit's features."""
    listed = sum(map(screen.listed, fit.features))
    passed = sum(map(screen.tested, fit.features))
    columns = sum(not feature.block for feature in fit.features)
    return (
        ("Candidate features", len(events.features) + columns),
        (f"Kept from the literature list ({screen.least_patients} patients or more have each)", listed),
        ("Kept without a test, such as chronic conditions", len(fit.features) - listed - passed),
        (f"Kept by the chi-square screen (p ≤ {LEVEL:g})", passed),
        ("Given to the learners", len(fit.features)),
    )


def later_cautions(monthly: tuple[tuple[date, int], ...], earlier: date, later: date, through: date) -> tuple[str, ...]:
    """Say so where the later period holds far fewer records than the one that was learnt from."""
    before, after = (
        sum(count for month, count in monthly if start < month <= start + (later - earlier))
        for start in (earlier, later)
    )
    if after >= _THIN_SHARE * before and later + (later - earlier) <= through:
        return ()
    return (
        f"Records thin out in the later period: it holds {after / max(before, 1):.0%} as many as the period learnt "
        f"from, and they are complete only through {through}. Outcomes are probably missing, so read its "
        "AUC but not its observed / expected. The model was not recalibrated to it.",
    )
