"""The C-index with death competing (Wolbers and colleagues 2014), weighted for censoring and cut at a horizon."""

import numpy as np

from ckd_core.statistics.arrays import FloatArray, IntArray
from ckd_core.statistics.follow_up import FollowUp, Status, weighted_outcomes
from ckd_core.statistics.influence import UNKNOWN, Figure


def c_index(risk: FloatArray, follow_up: FollowUp, horizon_days: float) -> Figure:
    """The chance that a patient with the outcome outranks one who had it later or not at all.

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
