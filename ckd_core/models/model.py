"""Anything that gives risks: a trained learner, or the Kidney Failure Risk Equation as a model like any other."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd

from ckd_core.clinical.kfre import Kfre
from ckd_core.cohorts.cohort import Cohort
from ckd_core.features.columns import Levels, variable_feature
from ckd_core.features.matrix import FeatureMatrix
from ckd_core.models.fit import Calibrator, Fit, Link
from ckd_core.models.roster import FINAL, Roster
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.statistics.arrays import FloatArray, IntArray
from ckd_core.studies.horizons import FIVE_YEARS, TWO_YEARS, Horizon

KFRE_HORIZONS = (TWO_YEARS, FIVE_YEARS)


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
    def is_equation(self) -> bool:
        """Recalibrated or as published."""
        return isinstance(self.population, Kfre)

    def fit_of(self, fold: int) -> Fit:
        return self.final if fold == FINAL else self.fold_fits[fold]

    def risks(self, matrix: FeatureMatrix, rows: IntArray, folds: IntArray) -> FloatArray:
        """The given patients' risks at each horizon, each by the fit of their fold."""
        risks = np.empty((len(rows), len(self.horizons)))
        for fold in np.unique(folds):
            risks[folds == fold] = self.fit_of(fold).risks(matrix, rows[folds == fold])
        return risks

    def held_out_folds(self, cohort: Cohort) -> IntArray:
        """For each past patient that the model learnt from, the fold whose fit never saw them."""
        if self.learnt_from is None or (cohort.follow_up is None and not cohort.in_retrospect):
            return np.full(len(cohort), FINAL)
        return self.learnt_from.folds(cohort.patients, self.predictors)


@dataclass(frozen=True)
class _EquationScorer:
    equation: Kfre

    def score(self, values: FloatArray) -> FloatArray:
        return np.asarray(self.contributions(values).sum(axis=1))

    def contributions(self, values: FloatArray) -> FloatArray:
        return self.equation.terms(pd.DataFrame(values, columns=self.equation.inputs))

    def save(self, folder: Path) -> None:
        """The coefficients are part of the product, so there is nothing to store."""


def equation_model(equation: Kfre) -> Model:
    intercepts = tuple(equation.intercept(horizon.months) for horizon in KFRE_HORIZONS)
    fit = Fit(
        features=tuple(variable_feature(name) for name in equation.inputs),
        scorer=_EquationScorer(equation),
        calibrator=Calibrator(intercepts, link=Link.CLOGLOG),
    )
    return Model(KIDNEY_FAILURE, KFRE_HORIZONS, equation.inputs, equation, fit)
