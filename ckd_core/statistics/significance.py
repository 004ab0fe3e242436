"""Intervals for a share of patients, and tests of whether separate groups differ.

Each test leaves out empty groups, and gives None where it would not hold.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ckd_core.statistics.arrays import FloatArray, IntArray

Z_95 = 1.959963984540054
LEAST_EVENTS = 10
"""A figure that would rest on fewer outcomes than this is reported as too few."""
_LEAST_IN_GROUP = 5


def wilson_interval(count: float, total: int) -> tuple[float, float]:
    """The 95% interval for the share count / total. It keeps a width when none or all are counted.

    With k of n, its ends are (k + z²/2 ± z × √(k × (n − k) / n + z²/4)) / (n + z²) (Wilson 1927).
    """
    centre = (count + Z_95**2 / 2) / (total + Z_95**2)
    reach = Z_95 * math.sqrt(max(count * (total - count), 0) / total + Z_95**2 / 4) / (total + Z_95**2)
    return (centre - reach if count else 0.0), (centre + reach if count < total else 1.0)


@dataclass(frozen=True)
class Significance:
    """A test's chi-square statistic, its degrees of freedom and its p-value."""

    statistic: float
    degrees: int
    p_value: float


def kruskal_wallis(groups: Sequence[FloatArray]) -> Significance | None:
    """Compare ranks, allowing for ties. Each group needs five values."""
    from scipy.stats import kruskal

    groups = [values for values in groups if len(values)]
    if len(groups) < 2 or min(map(len, groups)) < _LEAST_IN_GROUP or not np.ptp(np.concatenate(groups)):
        return None
    statistic, p_value = kruskal(*groups)
    return Significance(float(statistic), len(groups) - 1, float(p_value))


def chi_square(counts: IntArray) -> Significance | None:
    """Pearson's test of whether groups (rows) differ in their mix of categories: Σ (observed − expected)² / expected.

    The rarest categories are pooled until Cochran's rule holds: every cell expects 1, and four in five expect 5.
    """
    from scipy.stats import chi2_contingency

    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    if min(counts.shape) < 2:
        return None
    statistic, p_value, degrees, expected = chi2_contingency(counts, correction=False)
    if expected.min() < 1 or np.mean(expected < 5) > 0.2:
        rising = counts[:, np.argsort(counts.sum(axis=0), kind="stable")]
        return chi_square(np.column_stack([rising[:, :2].sum(axis=1), rising[:, 2:]]))
    return Significance(float(statistic), int(degrees), float(p_value))


def p_value_text(p_value: float) -> str:
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"
