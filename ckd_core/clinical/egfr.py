"""The CKD-EPI equations for adults, in mL/min/1.73 m². A missing input gives NaN."""

import numpy as np

from ckd_core.statistics.arrays import FloatArray


def ckd_epi_2021(creatinine_mg_dl: FloatArray, age: FloatArray, male: FloatArray) -> FloatArray:
    """eGFR from creatinine, without race (Inker 2021)."""
    creatinine = _two_slopes(creatinine_mg_dl, _by_sex(male, 0.7, 0.9), below=_by_sex(male, -0.241, -0.302), above=-1.2)
    return 142 * creatinine * 0.9938**age * _by_sex(male, 1.012, 1)


def ckd_epi_2009(
    creatinine_mg_dl: FloatArray, age: FloatArray, male: FloatArray, black: FloatArray | None = None
) -> FloatArray:
    """eGFR from creatinine (Levey 2009). Without `black`, the race term is left out."""
    creatinine = _two_slopes(
        creatinine_mg_dl, _by_sex(male, 0.7, 0.9), below=_by_sex(male, -0.329, -0.411), above=-1.209
    )
    egfr = 141 * creatinine * 0.993**age * _by_sex(male, 1.018, 1)
    return egfr if black is None else egfr * (1 + 0.159 * black)


def ckd_epi_2021_cystatin(
    creatinine_mg_dl: FloatArray, cystatin_mg_l: FloatArray, age: FloatArray, male: FloatArray
) -> FloatArray:
    """eGFR from creatinine and cystatin C together (Inker 2021)."""
    creatinine = _two_slopes(
        creatinine_mg_dl, _by_sex(male, 0.7, 0.9), below=_by_sex(male, -0.219, -0.144), above=-0.544
    )
    cystatin = _two_slopes(cystatin_mg_l, 0.8, below=-0.323, above=-0.778)
    return 135 * creatinine * cystatin * 0.9961**age * _by_sex(male, 0.963, 1)


def _by_sex(male: FloatArray, for_female: float, for_male: float) -> FloatArray:
    return np.where(male == 1, for_male, np.where(male == 0, for_female, np.nan))


def _two_slopes(level: FloatArray, knot: FloatArray | float, below: FloatArray | float, above: float) -> FloatArray:
    ratio = np.where(level > 0, level, np.nan) / knot
    return np.asarray(ratio ** np.where(ratio < 1, below, above))
