"""Features that are simply columns of the cohort's table."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from ckd_core.cohorts.cohort import Cohort
from ckd_core.errors import Refused
from ckd_core.features.feature import Feature, Scale
from ckd_core.features.matrix import FeatureMatrix
from ckd_core.records.baseline import EXTRA_PREFIX, KIDNEY_FAILURE, VARIABLES
from ckd_core.statistics.arrays import FloatArray

MAX_CATEGORIES = 50

_LOG_SCALED = {"acr_mg_g", "creatinine_mg_dl"}
_KIDNEY_FAILURE_DIRECTIONS = {"egfr": -1, "acr_mg_g": 1}
# These reach a model through the eGFR or ACR that is derived from them.
_STANDS_IN_FOR = {"creatinine_mg_dl": "egfr", "pcr_mg_g": "acr_mg_g", "dipstick": "acr_mg_g"}


def column_label(column: str) -> str:
    if column in VARIABLES:
        return VARIABLES[column].label
    return "Race or ethnicity" if column == "race" else column.removeprefix(EXTRA_PREFIX)


def default_predictors(cohort: Cohort) -> tuple[str, ...]:
    """The recognised clinical columns that hold values. Race and unrecognised columns must be picked."""
    held = [name for name in VARIABLES if not np.isnan(cohort.column(name)).all()]
    return tuple(name for name in held if _STANDS_IN_FOR.get(name) not in held)


def variable_feature(name: str, outcome: str | None = None) -> Feature:
    variable = VARIABLES[name]
    scale = Scale.FLAG if variable.yes_no else Scale.LOG if name in _LOG_SCALED else Scale.LINEAR
    direction = _KIDNEY_FAILURE_DIRECTIONS.get(name, 0) if outcome == KIDNEY_FAILURE else 0
    return Feature(name, variable.label, variable.unit, scale, direction)


def column_features(cohort: Cohort, columns: Iterable[str]) -> FeatureMatrix:
    """One feature for each numeric column that the cohort has, and one for each value of a text column."""
    features: dict[Feature, FloatArray] = {}
    for column in columns:
        if column not in cohort.patients:
            continue
        if column in VARIABLES:
            features[variable_feature(column, cohort.outcome)] = cohort.column(column)
        elif pd.api.types.is_numeric_dtype(cohort.patients[column]):
            values = cohort.column(column)
            scale = Scale.FLAG if np.isin(values[~np.isnan(values)], (0, 1)).all() else Scale.LINEAR
            features[Feature(column, column_label(column), scale=scale)] = values
        else:
            features |= _categories(column, cohort.patients[column])
    return FeatureMatrix.from_columns(features, len(cohort))


def _categories(column: str, values: pd.Series) -> dict[Feature, FloatArray]:
    levels = sorted(values.dropna().unique())
    if len(levels) > MAX_CATEGORIES:
        raise Refused(
            f"Column '{column_label(column)}' holds {len(levels):,} different texts, so it cannot be a "
            f"predictor. Group them into {MAX_CATEGORIES} or fewer, or leave it out."
        )
    return {
        Feature(f"{column}={level}", f"{column_label(column)} is {level}", scale=Scale.FLAG, sparse=True): (
            np.where(values.isna(), np.nan, values.fillna("") == level)
        )
        for level in levels
    }
