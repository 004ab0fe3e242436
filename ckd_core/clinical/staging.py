"""KDIGO's categories of eGFR (G) and albuminuria (A). One result gives a category, never a diagnosis."""

import numpy as np
import pandas as pd

from ckd_core.clinical.results import possible_range
from ckd_core.clinical.units import MG_G_PER_MG_MMOL
from ckd_core.statistics.arrays import FloatArray, IntArray

G_RANGES = {
    "G1": "90 or more",
    "G2": "60–89",
    "G3a": "45–59",
    "G3b": "30–44",
    "G4": "15–29",
    "G5": "under 15",
}
A_RANGES_MG_G = {"A1": "under 30", "A2": "30–300", "A3": "over 300"}
A_RANGES_MG_MMOL = {"A1": "under 3", "A2": "3–30", "A3": "over 30"}
G_CATEGORIES = tuple(G_RANGES)
A_CATEGORIES = tuple(A_RANGES_MG_G)
NO_ACR = "No ACR"

KDIGO_RISK: dict[tuple[str, str], str] = {
    (g, a): risk
    for g, row in {
        "G1": ("low", "moderate", "high"),
        "G2": ("low", "moderate", "high"),
        "G3a": ("moderate", "high", "very high"),
        "G3b": ("high", "very high", "very high"),
        "G4": ("very high", "very high", "very high"),
        "G5": ("very high", "very high", "very high"),
    }.items()
    for a, risk in zip(A_CATEGORIES, row, strict=True)
}


def kdigo_categories(patients: pd.DataFrame) -> pd.DataFrame:
    """Columns `g` and `a`: None without a result, or where a bound such as ">60" spans categories."""
    egfr = possible_range(patients, "egfr", "egfr_typed")
    acr = possible_range(
        _on_mg_g_limits(patients.filter(["acr_mg_g", "acr_typed", "acr_unit"])), "acr_mg_g", "acr_typed"
    )
    g = np.array([*G_CATEGORIES, None])[_settled(egfr[0], *map(_g_position, egfr))]
    a = np.array([*A_CATEGORIES, None])[_settled(acr[0], *map(_a_position, acr))]
    return pd.DataFrame({"g": g, "a": a}, index=patients.index, dtype=object)


def kdigo_counts(patients: pd.DataFrame) -> pd.DataFrame:
    """Patients by G row and A column.

    Those with no G category are in no cell; `attrs["no_g_category"]` says how many they are.
    """
    categories = kdigo_categories(patients).fillna({"a": NO_ACR})
    cells = pd.MultiIndex.from_product([G_CATEGORIES, [*A_CATEGORIES, NO_ACR]])
    tally = categories.value_counts().reindex(cells, fill_value=0).to_numpy()
    counts = pd.DataFrame(tally.reshape(len(G_CATEGORIES), -1), index=G_CATEGORIES, columns=[*A_CATEGORIES, NO_ACR])
    counts.attrs["no_g_category"] = len(patients) - int(tally.sum())
    return counts


def _on_mg_g_limits(patients: pd.DataFrame) -> pd.DataFrame:
    """KDIGO's limits for an ACR given in mg/mmol are 3 and 30, a little below its 30 and 300 mg/g."""
    if "acr_unit" not in patients:
        return patients
    acr = patients["acr_mg_g"]
    tenfold = (acr / MG_G_PER_MG_MMOL * 10).round(6)
    return patients.assign(acr_mg_g=acr.mask(patients["acr_unit"].isin(["mg/mmol"]), tenfold))


def _g_position(egfr: FloatArray) -> IntArray:
    return np.digitize(egfr, [90, 60, 45, 30, 15])


def _a_position(acr_mg_g: FloatArray) -> IntArray:
    return (acr_mg_g >= 30).astype(np.int64) + (acr_mg_g > 300)


def _settled(result: FloatArray, at_least: IntArray, at_most: IntArray) -> IntArray:
    return np.where((at_least == at_most) & ~np.isnan(result), at_least, -1)
