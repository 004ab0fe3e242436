"""The Kidney Failure Risk Equation: the chance of needing dialysis or a transplant within 2 or 5 years.

Risk = 1 − S0 ^ exp(Σ β × (x − centre)), where S0 is the chance that a patient at every centre avoids it (Tangri 2011
and 2016; Major 2019 for the UK). It is for adults with eGFR under 60, and ignores death.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ckd_core.clinical.egfr import equations_of
from ckd_core.clinical.published import ONLY_A_BOUND, Equation
from ckd_core.clinical.results import ACR_FLOOR_MG_G, numbers, possible_range
from ckd_core.clinical.units import MG_G_PER_MG_MMOL
from ckd_core.errors import Refused
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.statistics.arrays import BoolArray, FloatArray

REGIONS = {
    "north-america": "North America",
    "international": "International (outside North America)",
    "uk": "UK",
}
HORIZON_MONTHS = (24, 60)

_CENTRES = {
    "age": 7.036,
    "male": 0.5642,
    "egfr": 7.222,
    "acr_mg_g": 5.137,
    "diabetes": 0.5106,
    "hypertension": 0.8501,
    "albumin_g_dl": 3.997,
    "phosphate_mg_dl": 3.916,
    "bicarbonate_mmol_l": 25.57,
    "calcium_mg_dl": 9.355,
}
_FOUR = {"age": -0.2201, "male": 0.2467, "egfr": -0.5567, "acr_mg_g": 0.4510}
_SIX = {
    "age": -0.2218,
    "male": 0.2553,
    "egfr": -0.5541,
    "acr_mg_g": 0.4562,
    "diabetes": -0.1475,
    "hypertension": 0.1426,
}
_EIGHT = {
    "age": -0.1992,
    "male": 0.1602,
    "egfr": -0.4919,
    "acr_mg_g": 0.3364,
    "albumin_g_dl": -0.3441,
    "phosphate_mg_dl": 0.2604,
    "bicarbonate_mmol_l": -0.07354,
    "calcium_mg_dl": -0.2228,
}


@dataclass(frozen=True)
class Kfre(Equation):
    """One published form. `survival` is S0 at each of `HORIZON_MONTHS`."""

    region: str
    betas: tuple[float, ...]
    survival: tuple[float, float]

    outcome = KIDNEY_FAILURE
    horizon_months = HORIZON_MONTHS
    link = "cloglog"

    @property
    def name(self) -> str:
        return f"kfre-{len(self.inputs)}-{self.region}"

    @property
    def label(self) -> str:
        return f"KFRE {len(self.inputs)}-variable, {REGIONS[self.region]}"

    def terms(self, patients: pd.DataFrame) -> FloatArray:
        """β × (x − centre), with a row for each patient and a column for each input. They must be `fed`."""
        centred = [self._scaled(name, numbers(patients, name)) - _CENTRES[name] for name in self.inputs]
        return np.asarray(np.column_stack(centred) * self.betas)

    def intercept(self, horizon_months: int) -> float:
        """ln(−ln S0), so that cloglog(risk) is the intercept plus the terms."""
        if horizon_months not in HORIZON_MONTHS:
            raise Refused("KFRE gives risks at 2 and 5 years only. Choose one of those, or train a model.")
        return math.log(-math.log(self.survival[HORIZON_MONTHS.index(horizon_months)]))

    def intercept_at(self, horizon_days: float) -> float:
        """The intercept at any horizon, on the Weibull curve through the two that were published.

        It is only a starting point for a locally trained model, and is never shown as KFRE.
        """
        (early, late), (first, second) = HORIZON_MONTHS, map(self.intercept, HORIZON_MONTHS)
        return second + (second - first) * math.log(horizon_days / 365.25 * 12 / late) / math.log(late / early)

    def outside(self, patients: pd.DataFrame) -> dict[str, BoolArray]:
        least, most = possible_range(patients, "egfr", "egfr_typed")
        return {ONLY_A_BOUND: (most >= 60) | (numbers(patients, "egfr") >= 60), "eGFR is 60 or more": least >= 60}

    def _scaled(self, name: str, values: FloatArray) -> FloatArray:
        if name == "acr_mg_g":
            acr = np.maximum(values, ACR_FLOOR_MG_G)
            # The UK form was published with mg/mmol ÷ 0.113, which is not quite × 8.84.
            return np.asarray(np.log(acr / MG_G_PER_MG_MMOL / 0.113 if self.region == "uk" else acr))
        return values / {"age": 10, "egfr": 5}.get(name, 1)


EQUATIONS: dict[str, Kfre] = {
    equation.name: equation
    for equation in (
        Kfre(tuple(betas), equations_of(region).creatinine, region, tuple(betas.values()), survival)
        for betas, region, survival in (
            (_FOUR, "north-america", (0.9750, 0.9240)),
            (_FOUR, "international", (0.9832, 0.9365)),
            (_FOUR, "uk", (0.9878, 0.9570)),
            (_SIX, "north-america", (0.9750, 0.9240)),
            (_SIX, "international", (0.9830, 0.9370)),
            (_EIGHT, "north-america", (0.9780, 0.9301)),
            (_EIGHT, "international", (0.9827, 0.9245)),
        )
    )
}
