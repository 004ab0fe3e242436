"""How much each feature moves a patient's risk away from a typical patient's: SHAP values (Lundberg and Lee 2017).

link(risk) = link(typical risk) + Σ contributions, where the link is the log odds or the complementary log-log. Each is
multiplied by the calibrator's slope, so that they add up to the risk that is shown.
"""

from dataclasses import dataclass, replace

import numpy as np

from ckd_core.features.matrix import Feature, Scale, series_totals
from ckd_core.models.model import Predictions, sample_rows
from ckd_core.statistics.arrays import FloatArray, IntArray

_LEAST_PATIENTS_AS_REFERENCE = 20
_REFERENCE_SAMPLE = 50_000


@dataclass(frozen=True, eq=False)
class Contributions:
    """One row for each patient asked about, and one column for each feature."""

    features: tuple[Feature, ...]
    values: FloatArray
    contributions: FloatArray


def contributions_in_fold(predictions: Predictions, rows: IntArray, fold: int) -> Contributions:
    """Explain patients of one fold with the fit that gave their risks. A series of counts is one feature."""
    return over_periods(contributions_by_period(predictions, rows, fold))


def over_periods(found: Contributions) -> Contributions:
    """Sum each series of counts by period into one feature."""
    features, place = series_totals(found.features)
    if len(features) == len(found.features):
        return found
    starts = np.searchsorted(place, np.arange(len(features)))
    return Contributions(features, *(np.add.reduceat(each, starts, 1) for each in (found.values, found.contributions)))


def contributions_by_period(predictions: Predictions, rows: IntArray, fold: int) -> Contributions:
    fit = predictions.model.fit_of(fold)
    values = predictions.matrix.dense(rows, fit.features)
    contributions = fit.scorer.contributions(values)
    if predictions.centre is not None:
        contributions = contributions - predictions.centre
    return Contributions(fit.features, values, fit.calibrator.slope * contributions)


def centred(predictions: Predictions) -> Predictions:
    """Make an equation's explanations start from this cohort's mean patient, if the cohort is large enough.

    A trained model's start from its training patients, which an equation does not have.
    """
    equation = predictions.model.equation
    if equation is None or predictions.scored.sum() < _LEAST_PATIENTS_AS_REFERENCE:
        return predictions
    fit = predictions.model.final
    reference = predictions.matrix.dense(sample_rows(predictions.scored, _REFERENCE_SAMPLE), fit.features)
    centre = fit.scorer.contributions(reference).mean(axis=0)
    # Else HbA1c would seem to lower the risk of someone who has no diabetes, and has never had it measured.
    for place in map(equation.inputs.index, equation.with_diabetes):
        centre[equation.inputs.index("diabetes")] += centre[place]
        centre[place] = 0
    return replace(predictions, centre=centre)


def fold_vectors(found: Contributions) -> Contributions:
    """Join a vector's coordinates, which mean nothing singly, into one feature.

    Its contribution is the sum of theirs, and its value is the vector's length.
    """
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
