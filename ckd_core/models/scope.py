"""The patients for whom a trained model may give a number: those like the ones it learnt from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ckd_core.clinical.results import numbers
from ckd_core.cohorts.cohort import Cohort
from ckd_core.records.baseline import VARIABLES
from ckd_core.statistics.arrays import BoolArray

KEY_INPUTS = ("age", "male", "egfr", "acr_mg_g")
_MISSING_SHARE_LEARNT_FROM = 0.05
_G_BOUNDARIES = np.array([0, 15, 30, 45, 60, 90, 1000])
_AGE_MARGIN_YEARS = 10
_ADULT_YEARS, _OLDEST_YEARS = 18, 130


@dataclass(frozen=True)
class Limit:
    """From `low` up to, but not including, `high`."""

    column: str
    low: float
    high: float


@dataclass(frozen=True)
class TrainedRange:
    required: tuple[str, ...] = ()
    limits: tuple[Limit, ...] = ()
    only_male: bool | None = None
    """Set where the model saw one sex alone."""

    def why_not(self, patients: pd.DataFrame) -> pd.Series:
        """Why each patient gets no number, else None."""
        reasons = np.full(len(patients), None, dtype=object)
        for column in reversed(self.required):
            reasons[np.isnan(numbers(patients, column))] = f"{VARIABLES[column].label} is missing"
        for limit in self.limits:
            values, label = numbers(patients, limit.column), VARIABLES[limit.column].label
            reasons[values < limit.low] = f"{label} under {limit.low:g}: outside the model's population"
            reasons[values >= limit.high] = f"{label} {limit.high:g} or more: outside the model's population"
        if self.only_male is not None:
            other_sex = numbers(patients, "male") == (not self.only_male)
            reasons[other_sex] = f"The model learnt from {'men' if self.only_male else 'women'} only"
        return pd.Series(reasons, dtype=object)

    def with_kfre(self) -> "TrainedRange":
        """This range, widened to everyone whom KFRE covers: adults of either sex with an eGFR under 60."""
        covered = {"age": (_ADULT_YEARS, _OLDEST_YEARS), "egfr": (0, 60)}
        limits = (
            Limit(each.column, min(each.low, low), max(each.high, high))
            for each in self.limits
            for low, high in [covered[each.column]]
        )
        return TrainedRange(self.required, tuple(limits))


def scope_of(cohort: Cohort, rows: BoolArray, predictors: Sequence[str]) -> TrainedRange:
    """The scope of a model learnt from the given patients.

    A key input that nearly all of them have is required, since the model cannot learn what its absence
    means. Age may be ten years beyond those seen, but an adult model never scores a child. eGFR must be
    within the G categories seen.
    """
    seen = {name: values[~np.isnan(values)] for name in KEY_INPUTS for values in [cohort.column(name)[rows]]}
    enough = (1 - _MISSING_SHARE_LEARNT_FROM) * rows.sum()
    limits = []
    if len(age := seen["age"]):
        floor = _ADULT_YEARS if age.min() >= _ADULT_YEARS else 0
        youngest, oldest = int(age.min()) - _AGE_MARGIN_YEARS, int(age.max()) + _AGE_MARGIN_YEARS
        limits.append(Limit("age", max(youngest, floor), oldest))
    if "egfr" in predictors and len(egfr := seen["egfr"]):
        low, high = (
            _G_BOUNDARIES[egfr.min() >= _G_BOUNDARIES][-1],
            _G_BOUNDARIES[egfr.max() < _G_BOUNDARIES][0],
        )
        limits.append(Limit("egfr", float(low), float(high)))
    required = tuple(name for name in KEY_INPUTS if name in predictors and len(seen[name]) > enough)
    sexes = np.unique(seen["male"])
    return TrainedRange(required, tuple(limits), bool(sexes[0]) if len(sexes) == 1 else None)
