"""Anything that gives risks, be it a trained learner or a published equation, and its risks for a cohort."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd

from ckd_core.clinical.published import BLACK, FED_FROM, Equation
from ckd_core.cohorts.cohort import ELIGIBILITY, Cohort
from ckd_core.features.columns import Levels, column_features, unfamiliar_values, variable_feature
from ckd_core.features.matrix import Feature, FeatureMatrix, FeatureRows, Scale
from ckd_core.models.fit import Calibrator, Fit, Link
from ckd_core.models.roster import FINAL, KEYED_BY, Roster
from ckd_core.models.runner import in_threads
from ckd_core.models.scope import KEY_INPUTS
from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.studies.horizons import FIVE_YEARS, OVERALL, TWO_YEARS, Horizon

KFRE_HORIZONS = (TWO_YEARS, FIVE_YEARS)
_SCORED_AT_ONCE = 100_000


class ModelPopulation(Protocol):
    def why_not(self, patients: pd.DataFrame) -> pd.Series: ...


@dataclass(frozen=True, eq=False)
class Model:
    outcome: str
    horizons: tuple[Horizon, ...]
    predictors: tuple[str, ...]
    """The cohort columns that it reads."""
    population: ModelPopulation
    final: Fit
    fold_fits: tuple[Fit, ...] = ()
    learnt_from: Roster | None = None
    """None where there are no `fold_fits`, as for a published equation."""
    levels: Levels = field(default_factory=dict)

    @property
    def equation(self) -> Equation | None:
        """The published equation that it is, or that it was recalibrated from."""
        return self.population if isinstance(self.population, Equation) else None

    @property
    def is_equation(self) -> bool:
        return self.equation is not None

    @property
    def reads(self) -> tuple[str, ...]:
        """Every column that bears on a patient's risk, or on their having none."""
        return columns_read(self.predictors, self.is_equation)

    def fed(self, patients: pd.DataFrame) -> pd.DataFrame:
        """The patients with the values that it reads: an equation takes an eGFR of its own."""
        return self.equation.fed(patients) if self.equation else patients

    def fit_of(self, fold: int) -> Fit:
        return self.final if fold == FINAL else self.fold_fits[fold]

    def risks(self, matrix: FeatureRows, rows: IntArray, folds: IntArray) -> FloatArray:
        """The given patients' risks at each horizon, each by the fit of their fold."""

        def of_batch(places: IntArray) -> FloatArray:
            values, risks = matrix.of_rows(rows[places]), np.empty((len(places), len(self.horizons)))
            for fold in np.unique(folds[places]):
                own = np.flatnonzero(folds[places] == fold)
                risks[own] = self.fit_of(fold).risks(values, own)
            return risks

        if len(rows) <= _SCORED_AT_ONCE:
            return of_batch(np.arange(len(rows)))
        batches = np.array_split(np.arange(len(rows)), 2 * len(rows) // _SCORED_AT_ONCE)
        return np.concatenate(list(in_threads(of_batch, batches)))

    def held_out_folds(self, cohort: Cohort) -> IntArray:
        """For each past patient that the model learnt from, the fold whose fit never saw them."""
        if self.learnt_from is None or (cohort.follow_up is None and not cohort.in_retrospect):
            return np.full(len(cohort), FINAL)
        return self.learnt_from.folds(cohort.patients, self.predictors)


def columns_read(predictors: Iterable[str], by_an_equation: bool) -> tuple[str, ...]:
    return (*predictors, *KEY_INPUTS, *ELIGIBILITY, *KEYED_BY, *(FED_FROM if by_an_equation else ()))


@dataclass(frozen=True)
class _EquationScorer:
    equation: Equation

    def score(self, values: FloatArray) -> FloatArray:
        return np.asarray(self.contributions(values).sum(axis=1))

    def contributions(self, values: FloatArray) -> FloatArray:
        return self.equation.terms(pd.DataFrame(values, columns=self.equation.inputs))

    def save(self, folder: Path) -> None:
        """The coefficients are part of the product, so there is nothing to store."""


def equation_model(equation: Equation) -> Model:
    horizons = tuple(map(Horizon, equation.horizon_months))
    own = {
        "egfr": replace(variable_feature("egfr"), concept=equation.from_creatinine.label),
        BLACK: Feature(BLACK, "Black race", scale=Scale.FLAG),
    }
    fit = Fit(
        features=tuple(own.get(name) or variable_feature(name) for name in equation.inputs),
        scorer=_EquationScorer(equation),
        calibrator=Calibrator(tuple(map(equation.intercept, equation.horizon_months)), link=Link(equation.link)),
    )
    return Model(equation.outcome, horizons, equation.inputs, equation, fit)


Risks = Callable[[FeatureRows, IntArray, IntArray], FloatArray]
"""`Model.risks`, or the same worked out elsewhere."""


@dataclass(frozen=True, eq=False)
class Predictions:
    """Rows follow the cohort's. A patient has either risks or a reason in `not_scored`."""

    model: Model
    cohort: Cohort
    matrix: FeatureRows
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

    @property
    def why_no_outcomes(self) -> str | None:
        """Why these risks cannot be set against what happened, if they cannot."""
        follow_up, outcome = self.cohort.follow_up, self.model.outcome
        if follow_up is None:
            return "These patients have no recorded outcomes."
        if _bare(self.cohort.outcome or "") != _bare(outcome):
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


def _bare(outcome: str) -> str:
    """An outcome's name without capitals or a leading article, since a user may type it either way."""
    return outcome.casefold().removeprefix("a ").removeprefix("an ")


def sample_rows(among: BoolArray, most: int) -> IntArray:
    """Up to `most` of the marked rows, drawn at random but always the same for the same cohort."""
    rows = np.flatnonzero(among)
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def all_features(cohort: Cohort, columns: Iterable[str], levels: Levels, events: FeatureMatrix | None) -> FeatureMatrix:
    matrix = column_features(cohort, columns, levels)
    return FeatureMatrix.beside([matrix, events]) if events else matrix


@dataclass(frozen=True, eq=False)
class Inputs(FeatureRows):
    """`all_features`, made only for the patients who are asked about."""

    cohort: Cohort
    columns: tuple[str, ...]
    levels: Levels
    events: FeatureRows | None

    def of_rows(self, rows: IntArray) -> FeatureMatrix:
        patients = self.cohort.patients
        held = {name: patients[name].array[rows] for name in self.columns if name in patients}
        some = Cohort(pd.DataFrame(held, pd.RangeIndex(len(rows)), copy=False), self.cohort.outcome)
        return all_features(some, self.columns, self.levels, self.events.of_rows(rows) if self.events else None)


def predict(
    model: Model, cohort: Cohort, events: FeatureRows | None = None, risks_by: Risks | None = None
) -> Predictions:
    """Score everyone in the model's population; a past patient by a fit that never saw them."""
    cohort = replace(cohort, patients=model.fed(cohort.patients))
    matrix, not_scored = Inputs(cohort, model.predictors, model.levels, events), cohort.ineligible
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
    model: Model, cohort: Cohort, matrix: FeatureRows, not_scored: pd.Series, risks_by: Risks | None = None
) -> Predictions:
    rows = np.flatnonzero(not_scored.isna())
    folds = model.held_out_folds(cohort)
    risks = np.full((len(cohort), len(model.horizons)), np.nan)
    if len(rows):
        risks[rows] = (risks_by or model.risks)(matrix, rows, folds[rows])
    return Predictions(model, cohort, matrix, folds, risks, not_scored)
