"""The units that age and each lab come in, and the values that a living patient can have."""

from dataclasses import dataclass

import numpy as np

from ckd_core.errors import Refused
from ckd_core.records.baseline import VARIABLES
from ckd_core.statistics.arrays import BoolArray, FloatArray
from ckd_core.terminology.labs import LABS

MG_G_PER_MG_MMOL = 8.84
UMOL_L_PER_MG_DL = 88.4
"""Of creatinine."""


@dataclass(frozen=True)
class Conversion:
    """stored = value × factor + offset."""

    factor: float = 1.0
    offset: float = 0.0

    def __call__(self, values: FloatArray) -> FloatArray:
        return values * self.factor + self.offset

    def undo(self, stored: FloatArray) -> FloatArray:
        return (stored - self.offset) / self.factor


_STORED = Conversion()
_URINE_RATIO = {"mg/mmol": Conversion(MG_G_PER_MG_MMOL), "g/g": Conversion(1000)}
_CHOLESTEROL = {"mmol/L": Conversion(38.67)}

_OTHER_UNITS = {
    "creatinine_mg_dl": {"µmol/L": Conversion(1 / UMOL_L_PER_MG_DL)},
    "acr_mg_g": _URINE_RATIO,
    "pcr_mg_g": _URINE_RATIO,
    "albumin_g_dl": {"g/L": Conversion(0.1)},
    "phosphate_mg_dl": {"mmol/L": Conversion(3.097)},
    "bicarbonate_mmol_l": {"mEq/L": _STORED},
    "calcium_mg_dl": {"mmol/L": Conversion(4.008)},
    "potassium": {"mEq/L": _STORED},
    "sodium": {"mEq/L": _STORED},
    "urea_nitrogen_mg_dl": {"mmol/L": Conversion(2.801)},
    "uric_acid_mg_dl": {"µmol/L": Conversion(1 / 59.48), "mmol/L": Conversion(1000 / 59.48)},
    "haemoglobin_g_dl": {"g/L": Conversion(0.1), "mmol/L": Conversion(1.611)},
    "hba1c_pct": {"mmol/mol": Conversion(0.09148, 2.152)},
    "glucose_mg_dl": {"mmol/L": Conversion(18.016)},
    "cholesterol_mg_dl": _CHOLESTEROL,
    "ldl_mg_dl": _CHOLESTEROL,
    "hdl_mg_dl": _CHOLESTEROL,
    "triglycerides_mg_dl": {"mmol/L": Conversion(88.57)},
    "weight_kg": {"lb": Conversion(0.45359237)},
}

UNITS: dict[str, dict[str, Conversion]] = {"age": {"years": _STORED}} | {
    name: {lab.unit: _STORED} | _OTHER_UNITS.get(name, {}) for name, lab in LABS.items() if lab.unit
}
"""Each variable's stored unit comes first. A dipstick result is a grade, and has none."""

_RARE_RATIOS = {"g/mmol": Conversion(1000 * MG_G_PER_MG_MMOL), "mg/mol": Conversion(MG_G_PER_MG_MMOL / 1000)}
RARE_UNITS: dict[str, dict[str, Conversion]] = {
    "age": {"months": Conversion(1 / 12), "days": Conversion(1 / 365.25)},
    "egfr": {"mL/s": Conversion(60)},
    "creatinine_mg_dl": {"mmol/L": Conversion(1000 / UMOL_L_PER_MG_DL), "mg/L": Conversion(0.1)},
    "cystatin_mg_l": {"mg/dL": Conversion(10)},
    "acr_mg_g": _RARE_RATIOS,
    "pcr_mg_g": _RARE_RATIOS,
}
"""A file that states one of these is converted. None is ever guessed, or offered for typing a result."""

PLAUSIBLE: dict[str, tuple[float, float]] = {"age": (0, 120), **{name: lab.plausible for name, lab in LABS.items()}}
"""Lowest and highest believable value, both included, in the stored unit."""


def reports_in_si(region: str | None) -> bool:
    """Whether the region's laboratories are known to report in SI units, as those outside North America do."""
    return region not in (None, "north-america")


def unit_in(variable: str, si: bool) -> str:
    """The unit in which a laboratory reports it: in SI, or as in North America, which is the stored one."""
    stored, *others = UNITS[variable]
    return others[0] if si and others and others[0] not in ("mEq/L", "lb") else stored


def is_plausible(variable: str, values: FloatArray) -> BoolArray:
    """For values in the stored unit. A variable with no range is a flag."""
    if variable not in PLAUSIBLE:
        return np.isin(values, (0, 1))
    low, high = PLAUSIBLE[variable]
    return (low <= values) & (values <= high)


def convert(variable: str, values: FloatArray, unit: str) -> FloatArray:
    """Put values into the variable's stored unit."""
    units = UNITS[variable]
    if unit not in units:
        label = LABS[variable].label if variable in LABS else VARIABLES[variable].label
        raise Refused(f"'{unit}' is not a unit of {label}. Use {' or '.join(units)}.")
    return units[unit](values)
