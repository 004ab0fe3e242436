"""Intervals for a share of patients."""

import math

Z_95 = 1.959963984540054
LEAST_EVENTS = 10
"""A figure that would rest on fewer outcomes than this is reported as too few."""


def wilson_interval(count: float, total: int) -> tuple[float, float]:
    """The 95% score interval (Wilson 1927), which keeps a width when none or all are counted."""
    centre = (count + Z_95**2 / 2) / (total + Z_95**2)
    reach = Z_95 * math.sqrt(max(count * (total - count), 0) / total + Z_95**2 / 4) / (total + Z_95**2)
    return (centre - reach if count else 0.0), (centre + reach if count < total else 1.0)
