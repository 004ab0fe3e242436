"""How well risks rank patients: the ROC curve, the uncertainty of its area, and the C-index (Wolbers 2014).

As in `metrics`, patients lost before the horizon are allowed for by censoring weights, and death is a non-event.
"""

import math
from dataclasses import dataclass

import numpy as np

from ckd_core.statistics.arrays import FloatArray, IntArray
from ckd_core.statistics.flagging import Flagging
from ckd_core.statistics.follow_up import FollowUp, Status, weighted_outcomes
from ckd_core.statistics.influence import UNKNOWN, Figure, auc_figure

RESAMPLES = 500
_MOST_POINTS = 400


@dataclass(frozen=True, eq=False)
class Roc:
    """The ROC curve: cases caught and false alarms at each cutoff, from flagging nobody to flagging everyone."""

    cutoff: FloatArray
    sensitivity: FloatArray
    false_positive_rate: FloatArray


def auc_interval(risk: FloatArray, follow_up: FollowUp, horizon_days: float) -> tuple[float, float, float]:
    """The AUC and its 95% interval, symmetric in the logit so that it stays between 0 and 1.

    The variance sums each patient's squared, weighted influence, which is DeLong's (1988) when nobody is lost.
    The weights count as known. The ends are NaN where there is no spread to measure, as with perfect ranking.
    """
    area, event = auc_figure(risk, follow_up, horizon_days), follow_up.event_by(horizon_days)
    cases, controls = event.sum(), np.sum(~event & ~follow_up.lost_before(horizon_days))
    if math.isnan(area.value) or min(cases, controls) < 2:
        return area.value, math.nan, math.nan
    alike = np.where(event, cases, controls)
    return Figure(area.value, area.influence * np.sqrt(alike / (alike - 1))).share_interval()


def bootstrap_auc(
    risk: FloatArray, follow_up: FollowUp, horizon_days: float, resamples: int = RESAMPLES
) -> tuple[float, float, float]:
    """The AUC and its 95% percentile interval. Resampled patients keep their weights; the seed is fixed."""
    area = auc_figure(risk, follow_up, horizon_days).value
    if math.isnan(area):
        return area, math.nan, math.nan
    event, weights = weighted_outcomes(follow_up, horizon_days)
    levels, position = np.unique(risk, return_inverse=True)
    cells, generator, areas = 2 * position + event, np.random.default_rng(0), []
    for _ in range(resamples):
        drawn = np.bincount(generator.integers(len(risk), size=len(risk)), minlength=len(risk))
        controls, cases = np.bincount(cells, weights * drawn, 2 * len(levels)).astype(float).reshape(-1, 2).T
        if cases.any() and controls.any():
            areas.append(np.average(np.cumsum(controls) - controls / 2, weights=cases) / controls.sum())
    low, high = np.quantile(areas, [0.025, 0.975])
    return (area, float(low), float(high)) if low < high else (area, math.nan, math.nan)


def roc_curve(risk: FloatArray, follow_up: FollowUp, horizon_days: float) -> Roc | None:
    """A few hundred points, evenly spaced along the curve. None unless both outcomes are known to occur."""
    flagging = Flagging.of(risk, follow_up, horizon_days)
    if np.isnan(risk).any() or not flagging.cases[-1] * flagging.others[-1] > 0:
        return None
    caught, alarmed = flagging.cases / flagging.cases[-1], flagging.others / flagging.others[-1]
    # Both ends of each step are kept, so that a long one, made by tied risks, is drawn whole.
    ends = np.searchsorted(caught + alarmed, np.linspace(0, 2, _MOST_POINTS // 2))
    kept = np.unique(np.append(ends, ends[1:] - 1))
    return Roc(flagging.cutoff[kept], caught[kept], alarmed[kept])


def c_index(risk: FloatArray, follow_up: FollowUp, horizon_days: float) -> Figure:
    """The chance that a patient with the outcome has a higher risk than one who had it later or not at all.

    C = concordant pairs / comparable pairs, each weighted for censoring, up to the horizon and with death competing
    (Wolbers 2014). 0.5 is no better than chance, and 1 is perfect.

    Tied risks count half, two outcomes on one day are no pair, and outcomes come before that day's censoring.
    """
    case, weights = weighted_outcomes(follow_up, horizon_days)
    if not case.any() or np.isnan(risk + weights).any():
        return UNKNOWN
    lost = follow_up.lost_before(horizon_days)
    dead = (follow_up.status == Status.DEATH) & (follow_up.days <= horizon_days)
    when = 2 * np.unique(np.where(case | lost | dead, follow_up.days, np.inf), return_inverse=True)[1] + lost
    rank = np.unique(risk, return_inverse=True)[1]
    falling, own = rank.max() - rank, weights[case]
    # For each patient: the weight of their concordant pairs, and of all their pairs, on either side of the pair.
    pairs = _before(when[case], falling[case], own**2, when, falling)
    pairs[:, dead] += weights[dead] * _before(-when[case], falling[case], own, 1 - when[dead], falling[dead])
    pairs[:, case] += own**2 * _before(-when, rank, np.ones(len(risk)), -when[case], rank[case])
    pairs[:, case] += own * _before(when[dead], rank[dead], weights[dead], when[case] + 1, rank[case])
    concordant, total = pairs.sum(axis=1) / 2
    if not total:
        return UNKNOWN
    return Figure(float(concordant / total), (pairs[0] - concordant / total * pairs[1]) / total)


def _before(when: IntArray, rank: IntArray, weights: FloatArray, limits: IntArray, ranks: IntArray) -> FloatArray:
    """For each limit and rank: the weight before the limit that ranks lower (ties half), and all weight before it.

    A wavelet matrix: each bit of the ranks takes one pass, which narrows every query's span to the items that match.
    """
    order = np.argsort(when)
    rank, weights = rank[order], weights[order]
    start, end = np.zeros_like(limits), np.searchsorted(when[order], limits)
    lower, everyone = np.zeros(len(limits)), np.append(0, np.cumsum(weights))[end]
    for bit in reversed(range(int(max(rank.max(initial=0), ranks.max(initial=0))).bit_length())):
        clear, above = (rank >> bit) & 1 == 0, (ranks >> bit) & 1 == 1
        counts, sums = np.append(0, np.cumsum(clear)), np.append(0, np.cumsum(weights * clear))
        lower += above * (sums[end] - sums[start])
        start, end = (np.where(above, counts[-1] + place - counts[place], counts[place]) for place in (start, end))
        rank, weights = np.append(rank[clear], rank[~clear]), np.append(weights[clear], weights[~clear])
    sums = np.append(0, np.cumsum(weights))
    return np.array([lower + (sums[end] - sums[start]) / 2, everyone])
