"""The units that each baseline variable comes in, and the values that a living patient can have."""

from dataclasses import dataclass

from ckd_core.errors import Refused
from ckd_core.records.baseline import VARIABLES
from ckd_core.statistics.arrays import FloatArray

MG_G_PER_MG_MMOL = 8.84


@dataclass(frozen=True)
class Conversion:
    """stored = value × factor + offset."""

    factor: float = 1.0
    offset: float = 0.0

    def __call__(self, values: FloatArray) -> FloatArray:
        return values * self.factor + self.offset


_STORED = Conversion()
_URINE_RATIO = {"mg/g": _STORED, "mg/mmol": Conversion(MG_G_PER_MG_MMOL), "g/g": Conversion(1000)}

UNITS: dict[str, dict[str, Conversion]] = {
    "age": {"years": _STORED},
    "egfr": {"mL/min/1.73 m²": _STORED},
    "creatinine_mg_dl": {"mg/dL": _STORED, "µmol/L": Conversion(1 / 88.4)},
    "acr_mg_g": _URINE_RATIO,
    "pcr_mg_g": _URINE_RATIO,
    "albumin_g_dl": {"g/dL": _STORED, "g/L": Conversion(0.1)},
    "phosphate_mg_dl": {"mg/dL": _STORED, "mmol/L": Conversion(3.097)},
    "bicarbonate_mmol_l": {"mmol/L": _STORED, "mEq/L": _STORED},
    "calcium_mg_dl": {"mg/dL": _STORED, "mmol/L": Conversion(4.008)},
    "potassium": {"mmol/L": _STORED, "mEq/L": _STORED},
    "haemoglobin_g_dl": {"g/dL": _STORED, "g/L": Conversion(0.1), "mmol/L": Conversion(1.611)},
    "hba1c_pct": {"%": _STORED, "mmol/mol": Conversion(0.09148, 2.152)},
    "systolic_bp": {"mmHg": _STORED},
    "bmi": {"kg/m²": _STORED},
}
"""Each variable's stored unit comes first."""

PLAUSIBLE: dict[str, tuple[float, float]] = {
    "age": (0, 120),
    "egfr": (1, 200),
    "creatinine_mg_dl": (0.1, 25),
    # Laboratories report an undetectable result as 0: it is floored, not set aside.
    "acr_mg_g": (0, 30_000),
    "pcr_mg_g": (0, 30_000),
    "dipstick": (0, 4),
    "albumin_g_dl": (1, 6),
    "phosphate_mg_dl": (0.5, 20),
    "bicarbonate_mmol_l": (5, 50),
    "calcium_mg_dl": (4, 18),
    "potassium": (1.5, 9),
    "haemoglobin_g_dl": (3, 23),
    "hba1c_pct": (3, 20),
    "systolic_bp": (50, 280),
    "bmi": (10, 90),
}
"""Lowest and highest believable value, both included, in the stored unit."""


def convert(variable: str, values: FloatArray, unit: str) -> FloatArray:
    """Put values into the variable's stored unit."""
    units = UNITS[variable]
    if unit not in units:
        raise Refused(f"'{unit}' is not a unit of {VARIABLES[variable].label}. Use {' or '.join(units)}.")
    return units[unit](values)
