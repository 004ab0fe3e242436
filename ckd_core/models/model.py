"""Anything that gives risks: a published equation or a trained learner."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import pandas as pd

from ckd_core.clinical.kfre import Kfre
from ckd_core.cohorts.cohort import Cohort
from ckd_core.features.columns import Levels
from ckd_core.features.matrix import FeatureMatrix
from ckd_core.models.fit import Fit
from ckd_core.models.roster import FINAL, Roster
from ckd_core.statistics.arrays import FloatArray, IntArray
from ckd_core.studies.horizons import Horizon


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
