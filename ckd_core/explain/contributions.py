"""SHAP values on the scale where they add up to the calibrated risk."""

from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from ckd_core.features.feature import Feature, Scale
from ckd_core.features.matrix import series_totals
from ckd_core.models.predictions import Predictions
from ckd_core.statistics.arrays import FloatArray, IntArray

_LEAST_PATIENTS_AS_REFERENCE = 20
_REFERENCE_SAMPLE = 50_000
# Weak, so that a mean never keeps a cohort's patients in memory.
_COHORT_MEANS: WeakKeyDictionary[Predictions, FloatArray] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Contributions:
    """One row for each patient asked about, and one column for each feature."""

    features: tuple[Feature, ...]
    values: FloatArray
    contributions: FloatArray


def uses_cohort_reference(predictions: Predictions) -> bool:
    """An equation has no training patients, so it starts from this cohort's mean if there is enough of one."""
    return predictions.model.is_equation and predictions.scored.sum() >= _LEAST_PATIENTS_AS_REFERENCE


def contributions_in_fold(predictions: Predictions, rows: IntArray, fold: int) -> Contributions:
    """Explain patients of one fold with the fit that gave their risks. A series of counts is one feature."""
    return over_periods(contributions_by_period(predictions, rows, fold))


def over_periods(found: Contributions) -> Contributions:
    features, place = series_totals(found.features)
    if len(features) == len(found.features):
        return found
    starts = np.searchsorted(place, np.arange(len(features)))
    return Contributions(features, *(np.add.reduceat(each, starts, 1) for each in (found.values, found.contributions)))


def contributions_by_period(predictions: Predictions, rows: IntArray, fold: int) -> Contributions:
    fit = predictions.model.fit_of(fold)
    values = predictions.matrix.dense(rows, fit.features)
    contributions = fit.scorer.contributions(values)
    if uses_cohort_reference(predictions):
        contributions = contributions - _cohort_mean(predictions)
    return Contributions(fit.features, values, fit.calibrator.slope * contributions)


def _cohort_mean(predictions: Predictions) -> FloatArray:
    if predictions not in _COHORT_MEANS:
        fit = predictions.model.final
        reference = predictions.matrix.dense(sample_rows(predictions, _REFERENCE_SAMPLE), fit.features)
        _COHORT_MEANS[predictions] = fit.scorer.contributions(reference).mean(axis=0)
    return _COHORT_MEANS[predictions]


def sample_rows(predictions: Predictions, most: int) -> IntArray:
    """Scored patients, always the same ones for the same cohort."""
    rows = np.flatnonzero(predictions.scored)
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def fold_vectors(found: Contributions) -> Contributions:
    """Coordinates mean nothing singly: a vector's contribution is the sum of theirs, and its value is its length."""
    groups = np.array([each.group if each.scale is Scale.VECTOR else "" for each in found.features], dtype=object)
    single = np.flatnonzero(groups == "")
    features = [found.features[place] for place in single]
    values, contributions = [found.values[:, single]], [found.contributions[:, single]]
    for group in dict.fromkeys(filter(None, groups)):
        places = np.flatnonzero(groups == group)
        features.append(replace(found.features[places[0]], label=group, unit="strength"))
        values.append(np.linalg.norm(found.values[:, places], axis=1, keepdims=True))
        contributions.append(found.contributions[:, places].sum(axis=1, keepdims=True))
    return Contributions(tuple(features), np.hstack(values), np.hstack(contributions))
