"""The simulation's calendar. Health moves a quarter at a time; records fall on days since 1970."""

from datetime import date

import numpy as np

from ckd_core.statistics.arrays import BoolArray, IntArray


def day_number(day: date) -> int:
    return (day - date(1970, 1, 1)).days


QUARTERS = 44
QUARTER_START: IntArray = (
    (np.datetime64("2012-01") + 3 * np.arange(QUARTERS + 1)).astype("datetime64[D]").astype(np.int64)
)
ICD10_FROM = day_number(date(2015, 10, 1))
STAGE_3_SPLIT_FROM = day_number(date(2020, 10, 1))
COMPLETE_THROUGH = date(2022, 10, 31)


def has_arrived(day: IntArray, rng: np.random.Generator) -> BoolArray:
    """Which claims made the extract: half of November 2022's, a fifth of December's, and all before."""
    days_late = day - day_number(COMPLETE_THROUGH)
    return rng.random(len(day)) < np.select([days_late <= 0, days_late <= 30], [1.0, 0.5], 0.2)
