import numpy as np
import pytest

from ckd_core.clinical.units import PLAUSIBLE, UNITS, convert
from ckd_core.errors import Refused
from ckd_core.records.baseline import VARIABLES


@pytest.mark.parametrize(
    ("variable", "unit", "given", "stored"),
    [
        ("creatinine_mg_dl", "µmol/L", 88.4, 1),
        ("acr_mg_g", "mg/mmol", 10, 88.4),
        ("pcr_mg_g", "g/g", 0.5, 500),
        ("albumin_g_dl", "g/L", 40, 4),
        ("phosphate_mg_dl", "mmol/L", 1, 3.1),
        ("calcium_mg_dl", "mmol/L", 2.5, 10),
        ("haemoglobin_g_dl", "mmol/L", 8.69, 14),
        ("hba1c_pct", "mmol/mol", 53, 7),
        ("urea_nitrogen_mg_dl", "mmol/L", 5, 14),
        ("uric_acid_mg_dl", "µmol/L", 357, 6),
        ("uric_acid_mg_dl", "mmol/L", 0.357, 6),
        ("glucose_mg_dl", "mmol/L", 7, 126),
        ("ldl_mg_dl", "mmol/L", 2.59, 100),
        ("triglycerides_mg_dl", "mmol/L", 1.69, 150),
        ("weight_kg", "lb", 220.5, 100),
    ],
)
def test_familiar_values_convert(variable, unit, given, stored):
    assert convert(variable, np.array([given], float), unit)[0] == pytest.approx(stored, rel=0.003)


def test_every_measured_variable_has_its_stored_unit_first_and_a_plausible_range():
    for name, variable in VARIABLES.items():
        if variable.unit:
            assert next(iter(UNITS[name])) == variable.unit
            assert convert(name, np.array([7.0]), variable.unit)[0] == 7
            assert PLAUSIBLE[name][0] < PLAUSIBLE[name][1]


def test_an_unknown_unit_is_refused_with_the_choices():
    with pytest.raises(Refused, match="mg/g or mg/mmol"):
        convert("acr_mg_g", np.ones(1), "mg/L")
    with pytest.raises(Refused, match="Use kg or lb"):
        convert("weight_kg", np.ones(1), "stone")
