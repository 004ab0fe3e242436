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
from ckd_core.statistics.arrays import FloatArray, IntArray
from ckd_core.studies.horizons import Horizon

FINAL = -1
"""In place of a fold: the patient is scored by the fit to all training patients."""

_BASELINE = ("age", "male", "egfr", "acr_mg_g")
_OUTCOME = ("followup_days", "event")


class Population(Protocol):
    def why_not(self, patients: pd.DataFrame) -> pd.Series: ...


@dataclass(frozen=True, eq=False)
class Model:
    outcome: str
    horizons: tuple[Horizon, ...]
    predictors: tuple[str, ...]
    """The cohort columns that it reads."""
    population: Population
    final: Fit
    fold_fits: tuple[Fit, ...] = ()
    learnt_from: pd.DataFrame | None = None
    """From `roster`: who was in which fold. None for a published equation."""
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

    def held_out_folds(self, cohort: Cohort, same_ids: bool) -> IntArray:
        """For each past patient that the model learnt from, the fold whose fit never saw them.

        Ids mean the same only within one dataset, and row numbers not even there. Failing ids, a patient is
        known by their values, so that a training file uploaded again cannot flatter the model.
        """
        if self.learnt_from is None or (cohort.follow_up is None and not cohort.in_retrospect):
            return np.full(len(cohort), FINAL)
        patients = roster(cohort)
        by_id = [["patient_id"]] if same_ids else []
        by_values = [[*_BASELINE, *_OUTCOME], [*_BASELINE]]
        folds = pd.Series(np.nan, index=patients.index)
        for key in (["patient_id", *_BASELINE], *(by_values + by_id if cohort.numbered else by_id + by_values)):
            known = self.learnt_from if "patient_id" in key else self.learnt_from.dropna(subset=["egfr"])
            folds = folds.fillna(patients[key].merge(known.drop_duplicates(key), on=key, how="left")["fold"])
        return np.asarray(folds.fillna(FINAL), dtype=np.int64)


def roster(cohort: Cohort) -> pd.DataFrame:
    """Each patient's id, and enough of their values to know them again without it."""
    values = {name: cohort.column(name).round(3) for name in (*_BASELINE, *_OUTCOME)}
    return pd.DataFrame({"patient_id": cohort.patients["patient_id"], **values})
