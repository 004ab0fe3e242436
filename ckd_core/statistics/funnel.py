"""Which practices differ from the rest by more than chance: the limits of a funnel plot (Spiegelhalter 2005)."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr, betaincinv

from ckd_core.statistics.arrays import FloatArray, IntArray

WARNING, ALARM = 0.95, 0.998
"""Only the outer limits mark anyone: the inner ones would mark 10 of 200 identical practices."""


def control_limits(sizes: ArrayLike, rate: float, level: float = ALARM) -> tuple[IntArray, IntArray]:
    """The least and the most events that chance allows in groups of these sizes, at a common rate.

    They are binomial quantiles. Counts are whole, so a little under `1 - level` of identical groups fall outside.
    """
    tail, (distinct, places) = (1 - level) / 2, np.unique(np.asarray(sizes, dtype=np.int64), return_inverse=True)
    return _quantile(tail, distinct, rate)[places], _quantile(1 - tail, distinct, rate)[places]


def beyond_chance(events: ArrayLike, sizes: ArrayLike, level: float = ALARM) -> IntArray:
    """1 for each group that is above the limits around the pooled rate, −1 for each below, and otherwise 0."""
    found = np.asarray(events, dtype=np.int64)
    least, most = control_limits(sizes, found.sum() / max(np.sum(sizes), 1), level)
    return np.asarray((found > most).astype(np.int64) - (found < least))


def proportion_interval(events: ArrayLike, sizes: ArrayLike) -> tuple[FloatArray, FloatArray]:
    """The exact (Clopper-Pearson) 95% interval for each share, events / size.

    With k events in n, it runs from the 2.5th centile of Beta(k, n − k + 1) to the 97.5th of Beta(k + 1, n − k).
    """
    found = np.asarray(events, dtype=float)
    others = np.asarray(sizes) - found
    return (
        np.where(found > 0, betaincinv(np.maximum(found, 1), others + 1, 0.025), 0),
        np.where(others > 0, betaincinv(found + 1, np.maximum(others, 1), 0.975), 1),
    )


def _quantile(share: float, sizes: IntArray, rate: float) -> IntArray:
    """The binomial quantile for each size: the least count whose cumulative chance reaches `share`.

    It is found by bisection, as importing `scipy.stats` would take most of the time that the page has to open.
    """
    low, high = np.zeros_like(sizes), sizes
    while (low < high).any():
        middle = (low + high) // 2
        enough = bdtr(middle, sizes, rate) >= share
        low, high = np.where(enough, low, middle + 1), np.where(enough, middle, high)
    return low
