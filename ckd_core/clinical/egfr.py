"""The CKD-EPI equation for adults, in mL/min/1.73 m². A missing input gives NaN."""

import numpy as np

from ckd_core.clinical.units import PLAUSIBLE
from ckd_core.statistics.arrays import FloatArray

ADULT_AGE = 18


def egfr_from_creatinine(creatinine_mg_dl: FloatArray, age: FloatArray, male: FloatArray) -> FloatArray:
    """CKD-EPI 2021, within the range that a supplied eGFR must lie in; NaN for a child."""
    return np.where(age >= ADULT_AGE, np.clip(ckd_epi_2021(creatinine_mg_dl, age, male), *PLAUSIBLE["egfr"]), np.nan)


def ckd_epi_2021(creatinine_mg_dl: FloatArray, age: FloatArray, male: FloatArray) -> FloatArray:
    """eGFR from creatinine, without race (Inker 2021)."""
    ratio = np.where(creatinine_mg_dl > 0, creatinine_mg_dl, np.nan) / _by_sex(male, 0.7, 0.9)
    exponent = np.where(ratio < 1, _by_sex(male, -0.241, -0.302), -1.2)
    return np.asarray(142 * ratio**exponent * 0.9938**age * _by_sex(male, 1.012, 1))


def _by_sex(male: FloatArray, for_female: float, for_male: float) -> FloatArray:
    return np.where(male == 1, for_male, np.where(male == 0, for_female, np.nan))
