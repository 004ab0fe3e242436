"""The results in a table of patients, in which any column may be absent and a result may be a bound or derived."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ckd_core.clinical.albuminuria import ACR_FLOOR_MG_G, acr_from_dipstick, acr_from_pcr
from ckd_core.clinical.egfr import egfr_from_creatinine
from ckd_core.statistics.arrays import BoolArray, FloatArray


def numbers(patients: pd.DataFrame, column: str) -> FloatArray:
    if column not in patients:
        return np.full(len(patients), np.nan)
    return np.asarray(patients[column].to_numpy(dtype=float, na_value=np.nan))


def possible_range(patients: pd.DataFrame, column: str, typed_column: str) -> tuple[FloatArray, FloatArray]:
    """The least and the most that each result can be. The two are equal unless it was typed as a bound."""
    limit = numbers(patients, column)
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
    if typed_column not in patients:
        return np.zeros(len(patients), dtype=bool)
    typed = patients[typed_column]
    matching = [text for text in typed.dropna().unique() if text.lstrip().startswith(signs)]
    return np.asarray(typed.isin(matching), dtype=bool)
