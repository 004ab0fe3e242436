"""eGFR and ACR: what stands in for a missing one, and how they are read from a table in which one may be a bound.

eGFR is for adults, in mL/min/1.73 m², and a missing input gives NaN. ACR is in mg/g. From PCR or a dipstick
(Sumida 2020), a patient whose sex, diabetes and hypertension are all known gets the adjusted equation.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ckd_core.clinical.egfr import ADULT_AGE as ADULT_AGE
from ckd_core.clinical.egfr import CREATININE_2021
from ckd_core.statistics.arrays import BoolArray, FloatArray

MARKERS = {"creatinine_mg_dl": "creatinine", "cystatin_mg_l": "cystatin"}
"""What an eGFR is computed from, by column. A cohort from records also has `NAME_date` and `age_at_NAME`."""


def egfr_from_creatinine(creatinine_mg_dl: FloatArray, age: FloatArray, male: FloatArray) -> FloatArray:
    """The eGFR that datasets store and trained models read, whatever the region."""
    return CREATININE_2021(creatinine_mg_dl=creatinine_mg_dl, age=age, male=male)


ACR_FLOOR_MG_G = 0.1
"""Stands in for a result of 0, which has no logarithm. It lies below laboratories' reporting limits."""
LEAST_MEASURED = {"acr_mg_g": 5.0}
"""Lower results mostly show a laboratory's way of reporting "not detected", so no local model learns from them."""


def acr_from_pcr(
    pcr_mg_g: FloatArray,
    male: FloatArray | None = None,
    diabetes: FloatArray | None = None,
    hypertension: FloatArray | None = None,
) -> FloatArray:
    """The urine albumin-creatinine ratio in mg/g, estimated from the protein-creatinine ratio.

    ln ACR is a line in ln PCR that bends at 50 and 500 mg/g. The adjusted form adds terms for sex, diabetes and
    hypertension (Sumida 2020).
    """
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
    """The urine albumin-creatinine ratio in mg/g, estimated from a dipstick's protein.

    ln ACR is a constant plus a term for the grade. The adjusted form adds terms for sex, diabetes and hypertension
    (Sumida 2020). `grade` is 0 for negative, 1 for trace, 2 for 1+, 3 for 2+ and 4 for 3+ or more.
    """
    graded = [grade == step for step in range(5)]
    crude = 2.4738 + np.select(graded, [0, 0.7539, 1.7243, 3.3475, 4.6399], np.nan)
    if male is None or diabetes is None or hypertension is None:
        return np.asarray(np.exp(crude))
    adjusted = 2.0373 + np.select(graded, [0, 0.7270, 1.6775, 3.2622, 4.5435], np.nan)
    adjusted = adjusted + 0.0822 * (1 - male) + 0.27249 * diabetes + 0.33627 * hypertension
    return np.asarray(np.exp(np.where(np.isnan(adjusted), crude, adjusted)))


def numbers(patients: pd.DataFrame, column: str) -> FloatArray:
    """A column as floats, with NaN for a missing value. All NaN if there is no such column."""
    if column not in patients:
        return np.full(len(patients), np.nan)
    values = patients[column]
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "bif":
        return np.asarray(values.to_numpy(dtype=float))
    return np.asarray(values.to_numpy(dtype=float, na_value=np.nan))


def possible_range(patients: pd.DataFrame, column: str, typed_column: str) -> tuple[FloatArray, FloatArray]:
    """The least and the most that each result can be. The two are equal unless it was typed as a bound."""
    limit = numbers(patients, column)
    if typed_column not in patients or patients[typed_column].isna().all():
        return limit, limit
    above = _typed_with(patients, typed_column, (">", "≥")) & ~np.isnan(limit)
    at_most = _typed_with(patients, typed_column, ("<=", "≤"))
    below = _typed_with(patients, typed_column, ("<",)) & ~at_most
    least = np.select([above, below | at_most], [np.nextafter(limit, np.inf), limit * 0], limit)
    most = np.select([above, below], [np.inf, np.nextafter(limit, -np.inf)], limit)
    return least, most


def computed_egfr(patients: pd.DataFrame) -> FloatArray:
    return egfr_from_creatinine(*(numbers(patients, name) for name in ("creatinine_mg_dl", "age", "male")))


def derive_egfr(patients: pd.DataFrame) -> None:
    """Fill a missing `egfr` from creatinine, and say in `egfr_source` where each came from."""
    computed = computed_egfr(patients)
    if "egfr" in patients or not np.isnan(computed).all():
        by_source = {"supplied": numbers(patients, "egfr"), "creatinine": computed}
        patients["egfr"], patients["egfr_source"] = _first_known(by_source)


def derive_acr(patients: pd.DataFrame) -> None:
    """Fill a missing `acr_mg_g` from PCR, else from a dipstick, floor it, and say in `acr_source` which it is."""
    if {"acr_mg_g", "pcr_mg_g", "dipstick"} & set(patients):
        adjusters = [numbers(patients, name) for name in ("male", "diabetes", "hypertension")]
        by_source = {
            "measured": numbers(patients, "acr_mg_g"),
            "pcr": acr_from_pcr(numbers(patients, "pcr_mg_g"), *adjusters),
            "dipstick": acr_from_dipstick(numbers(patients, "dipstick"), *adjusters),
        }
        acr, sources = _first_known(by_source)
        patients["acr_mg_g"], patients["acr_source"] = np.maximum(acr, ACR_FLOOR_MG_G), sources


def _first_known(by_source: dict[str, FloatArray]) -> tuple[FloatArray, NDArray[np.object_]]:
    """Each patient's value from the first source that has one, and that source's name; else NaN and None."""
    known = [~np.isnan(values) for values in by_source.values()]
    names = np.array([*by_source, None], dtype=object).take(np.select(known, range(len(known)), len(known)))
    return np.select(known, list(by_source.values()), np.nan), names


def _typed_with(patients: pd.DataFrame, typed_column: str, signs: tuple[str, ...]) -> BoolArray:
    places, texts = pd.factorize(patients[typed_column])
    return np.asarray(np.array([*(text.lstrip().startswith(signs) for text in texts), False])[places])
