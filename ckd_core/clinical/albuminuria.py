"""Urine ACR in mg/g, estimated from PCR or a dipstick (Sumida 2020).

A patient whose sex, diabetes and hypertension are all known gets the adjusted equation; others the crude one.
"""

import numpy as np

from ckd_core.statistics.arrays import FloatArray

ACR_FLOOR_MG_G = 0.1
"""Stands in for a result of 0, which has no logarithm. It lies below laboratories' reporting limits."""


def acr_from_pcr(
    pcr_mg_g: FloatArray,
    male: FloatArray | None = None,
    diabetes: FloatArray | None = None,
    hypertension: FloatArray | None = None,
) -> FloatArray:
    pcr = np.where(pcr_mg_g >= 0, np.maximum(pcr_mg_g, ACR_FLOOR_MG_G), np.nan)
    low = np.log(np.minimum(pcr / 50, 1))
    middle = np.log(np.clip(pcr / 500, 0.1, 1))
    high = np.log(np.maximum(pcr / 500, 1))
    crude = 5.3920 + 0.3072 * low + 1.5793 * middle + 1.1266 * high
    if male is None or diabetes is None or hypertension is None:
        return np.asarray(np.exp(crude))
    adjusted = 5.2659 + 0.2934 * low + 1.5643 * middle + 1.1109 * high
    adjusted = adjusted - 0.0773 * (1 - male) + 0.0797 * diabetes + 0.1265 * hypertension
    return np.asarray(np.exp(np.where(np.isnan(adjusted), crude, adjusted)))


def acr_from_dipstick(
    grade: FloatArray,
    male: FloatArray | None = None,
    diabetes: FloatArray | None = None,
    hypertension: FloatArray | None = None,
) -> FloatArray:
    """`grade` is 0 for negative, 1 for trace, 2 for 1+, 3 for 2+ and 4 for 3+ or more."""
    graded = [grade == step for step in range(5)]
    crude = 2.4738 + np.select(graded, [0, 0.7539, 1.7243, 3.3475, 4.6399], np.nan)
    if male is None or diabetes is None or hypertension is None:
        return np.asarray(np.exp(crude))
    adjusted = 2.0373 + np.select(graded, [0, 0.7270, 1.6775, 3.2622, 4.5435], np.nan)
    adjusted = adjusted + 0.0822 * (1 - male) + 0.27249 * diabetes + 0.33627 * hypertension
    return np.asarray(np.exp(np.where(np.isnan(adjusted), crude, adjusted)))
