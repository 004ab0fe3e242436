"""A model's risks for a cohort."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ckd_core.cohorts.cohort import Cohort
from ckd_core.features.columns import Levels, column_features, unfamiliar_values
from ckd_core.features.matrix import FeatureMatrix
from ckd_core.models.model import Model
from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.studies.horizons import OVERALL, Horizon

Risks = Callable[[FeatureMatrix, IntArray, IntArray], FloatArray]
"""`Model.risks`, or the same worked out elsewhere."""


@dataclass(frozen=True, eq=False)
class Predictions:
    """Rows follow the cohort's. A patient has either risks or a reason in `not_scored`."""

    model: Model
    cohort: Cohort
    matrix: FeatureMatrix
    folds: IntArray
    risks: FloatArray
    not_scored: pd.Series
    centre: FloatArray | None = None
    """For an equation, the cohort's mean contributions, from which its explanations start."""

    def risk(self, horizon: Horizon) -> FloatArray:
        return self.risks[:, self.model.horizons.index(horizon)]

    @cached_property
    def scored(self) -> BoolArray:
        return np.asarray(self.not_scored.isna())

    @cached_property
    def not_scored_counts(self) -> pd.Series:
        """By reason, commonest first."""
        return self.not_scored.value_counts()

    @property
    def why_no_outcomes(self) -> str | None:
        """Why these risks cannot be set against what happened, if they cannot."""
        follow_up, outcome = self.cohort.follow_up, self.model.outcome
        if follow_up is None:
            return "These patients have no recorded outcomes."
        if self.cohort.outcome != outcome:
            return f"This model predicts {outcome}, but the outcome in these data is {self.cohort.outcome}."
        if follow_up.timed == (self.model.horizons == (OVERALL,)):
            return (
                "This model predicts a yes/no outcome with no times, but these data have follow-up times."
                if follow_up.timed
                else "This model predicts to a horizon, but these data have no follow-up times."
            )
        return None

    def past(self) -> tuple[IntArray, FollowUp | None]:
        """The scored patients with known follow-up, and that follow-up; without outcomes, all scored."""
        if self.why_no_outcomes or self.cohort.follow_up is None:
            return np.flatnonzero(self.scored), None
        rows = np.flatnonzero(self.scored & self.cohort.followed)
        return rows, self.cohort.follow_up[rows]


def sample_rows(among: BoolArray, most: int) -> IntArray:
    """Rows of those marked, always the same ones for the same cohort."""
    rows = np.flatnonzero(among)
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def all_features(cohort: Cohort, columns: Iterable[str], levels: Levels, events: FeatureMatrix | None) -> FeatureMatrix:
    matrix = column_features(cohort, columns, levels)
    return FeatureMatrix.beside([matrix, events]) if events else matrix


def predict(
    model: Model, cohort: Cohort, events: FeatureMatrix | None = None, risks_by: Risks | None = None
) -> Predictions:
    """Score everyone in the model's population; a past patient by a fit that never saw them."""
    matrix, not_scored = all_features(cohort, model.predictors, model.levels, events), cohort.ineligible
    for reasons in (
        model.population.why_not(cohort.patients),
        unfamiliar_values(cohort, model.predictors, model.levels),
    ):
        not_scored = not_scored.where(not_scored.notna(), reasons)
    return _scored(model, cohort, matrix, not_scored, risks_by)


def rescored(predictions: Predictions, model: Model) -> Predictions:
    """The same patients and inputs, by a model that has been recalibrated to them."""
    return _scored(model, predictions.cohort, predictions.matrix, predictions.not_scored)


def _scored(
    model: Model, cohort: Cohort, matrix: FeatureMatrix, not_scored: pd.Series, risks_by: Risks | None = None
) -> Predictions:
    rows = np.flatnonzero(not_scored.isna())
    folds = model.held_out_folds(cohort)
    risks = np.full((len(cohort), len(model.horizons)), np.nan)
    if len(rows):
        risks[rows] = (risks_by or model.risks)(matrix, rows, folds[rows])
    return Predictions(model, cohort, matrix, folds, risks, not_scored)
