"""How well risks rank patients: the ROC curve, and the uncertainty of the area under it.

As in `metrics`, patients lost before the horizon are allowed for by censoring weights, and death is a non-event.
"""

import math
from dataclasses import dataclass

import numpy as np

from ckd_core.statistics.arrays import FloatArray
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.statistics.metrics import auc, weighted_outcomes
from ckd_core.statistics.proportions import Z_95

RESAMPLES = 500
_MOST_POINTS = 400


@dataclass(frozen=True, eq=False)
class Roc:
    """Flagging everyone at or above each cutoff, from nobody (an infinite cutoff) to everyone."""

    cutoff: FloatArray
    sensitivity: FloatArray
    false_positive_rate: FloatArray


def auc_interval(risk: FloatArray, follow_up: FollowUp, horizon_days: float) -> tuple[float, float, float]:
    """The AUC and its 95% interval, symmetric in the logit so that it stays between 0 and 1.

    The variance sums each patient's squared, weighted influence, which is DeLong's (1988) when nobody is lost.
    The weights count as known. The ends are NaN where there is no spread to measure, as with perfect ranking.
    """
    event, weights = weighted_outcomes(follow_up, horizon_days)
    case, control = event & (weights > 0), ~event & (weights > 0)
    if np.isnan(risk).any() or not (case.any() and control.any()):
        return math.nan, math.nan, math.nan
    position = np.unique(risk, return_inverse=True)[1]
    cases, controls = (np.bincount(position, weights * who).astype(float) for who in (case, control))
    controls_below = _share_below(controls)[position[case]]
    cases_above = (1 - _share_below(cases))[position[control]]
    area = float(np.average(controls_below, weights=weights[case]))
    if min(case.sum(), control.sum()) < 2 or not (np.ptp(controls_below) or np.ptp(cases_above)):
        return area, math.nan, math.nan
    variance = _variance(controls_below - area, weights[case]) + _variance(cases_above - area, weights[control])
    stretch = math.exp(Z_95 * math.sqrt(variance) / (area * (1 - area)))
    return area, area / (area + (1 - area) * stretch), area / (area + (1 - area) / stretch)


def bootstrap_auc(
    risk: FloatArray, follow_up: FollowUp, horizon_days: float, resamples: int = RESAMPLES
) -> tuple[float, float, float]:
    """The AUC and its 95% percentile interval. Resampled patients keep their weights; the seed is fixed."""
    area = auc(risk, follow_up, horizon_days)
    if math.isnan(area):
        return area, math.nan, math.nan
    event, weights = weighted_outcomes(follow_up, horizon_days)
    levels, position = np.unique(risk, return_inverse=True)
    cells, generator, areas = 2 * position + event, np.random.default_rng(0), []
    for _ in range(resamples):
        drawn = np.bincount(generator.integers(len(risk), size=len(risk)), minlength=len(risk))
        controls, cases = np.bincount(cells, weights * drawn, 2 * len(levels)).astype(float).reshape(-1, 2).T
        if cases.any() and controls.any():
            areas.append(np.average(_share_below(controls), weights=cases))
    low, high = np.quantile(areas, [0.025, 0.975])
    return (area, float(low), float(high)) if low < high else (area, math.nan, math.nan)


def roc_curve(risk: FloatArray, follow_up: FollowUp, horizon_days: float) -> Roc | None:
    """A few hundred points, evenly spaced along the curve. None unless both outcomes are known to occur."""
    event, weights = weighted_outcomes(follow_up, horizon_days)
    cutoffs, position = np.unique(risk, return_inverse=True)
    caught, alarmed = (np.cumsum(np.append(0, np.bincount(position, weights * who)[::-1])) for who in (event, ~event))
    if np.isnan(risk).any() or not caught[-1] * alarmed[-1] > 0:
        return None
    caught, alarmed = caught / caught[-1], alarmed / alarmed[-1]
    # Both ends of each step are kept, so that a long one, made by tied risks, is drawn whole.
    ends = np.searchsorted(caught + alarmed, np.linspace(0, 2, _MOST_POINTS // 2))
    kept = np.unique(np.append(ends, ends[1:] - 1))
    return Roc(np.append(np.inf, cutoffs[::-1])[kept], caught[kept], alarmed[kept])


def _share_below(weight_at_risk: FloatArray) -> FloatArray:
    """A tie counts half."""
    total = np.cumsum(weight_at_risk)
    return np.asarray((total - weight_at_risk / 2) / total[-1])


def _variance(deviations: FloatArray, weights: FloatArray) -> float:
    return float(np.sum((weights * deviations / weights.sum()) ** 2) * len(weights) / (len(weights) - 1))
