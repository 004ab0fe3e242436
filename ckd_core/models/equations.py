"""The Kidney Failure Risk Equation as a model like any other, with no training."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ckd_core.clinical.kfre import Kfre
from ckd_core.features.columns import variable_feature
from ckd_core.models.calibrator import Calibrator, Link
from ckd_core.models.fit import Fit
from ckd_core.models.model import Model
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.statistics.arrays import FloatArray
from ckd_core.studies.horizons import FIVE_YEARS, TWO_YEARS

KFRE_HORIZONS = (TWO_YEARS, FIVE_YEARS)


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
