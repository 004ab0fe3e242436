import numpy as np
import pandas as pd
import pytest

from ckd_core.clinical.kfre import EQUATIONS
from ckd_core.errors import Refused

UK = EQUATIONS["kfre-4-uk"]


def patient(**changes):
    return pd.DataFrame([{"age": 65, "male": 1, "egfr": 25, "acr_mg_g": 300} | changes], index=[7])


def test_the_average_patient_has_the_baseline_risk():
    average = {"age": 70.36, "male": 0.5642, "egfr": 36.11}
    american = patient(**average, acr_mg_g=np.exp(5.137))
    assert EQUATIONS["kfre-4-north-america"].risk(american, 60)[0] == pytest.approx(1 - 0.9240)
    british = patient(**average, acr_mg_g=np.exp(5.137) * 0.113 * 8.84)
    assert UK.risk(british, 24)[0] == pytest.approx(1 - 0.9878)


def test_terms_add_up_to_the_risk():
    assert np.log(-np.log1p(-UK.risk(patient(), 60))) == pytest.approx(UK.intercept(60) + UK.terms(patient()).sum())


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({}, None),
        ({"acr_mg_g": 0}, None),
        ({"age": 18, "egfr": 59.9, "on_krt": 0}, None),
        ({"egfr": 15, "egfr_typed": "<15"}, None),
        ({"egfr": 60}, "eGFR is 60 or more"),
        ({"egfr": 60, "egfr_typed": ">60", "acr_mg_g": None}, "eGFR is 60 or more"),
        ({"egfr": 59, "egfr_typed": ">59"}, "eGFR is given only as a bound"),
        ({"egfr": 60, "egfr_typed": "<60"}, "eGFR is given only as a bound"),
        ({"age": 17}, "Under 18"),
        ({"on_krt": 1}, "On dialysis or has a transplant"),
        ({"male": None, "acr_mg_g": None}, "Missing sex, urine ACR"),
        ({"unusable_reason": "The row has too many fields"}, "The row has too many fields"),
    ],
)
def test_a_patient_gets_a_number_or_a_reason_and_never_both(changes, reason):
    assert UK.why_not(patient(**changes)).to_dict() == {7: reason}
    assert np.isnan(UK.risk(patient(**changes), 60)[0]) == (reason is not None)


def test_absent_columns_are_named():
    reason = EQUATIONS["kfre-8-international"].why_not(patient())[7]
    assert reason == "Missing serum albumin, phosphate, bicarbonate, calcium"


def test_the_gravest_case_is_not_certain():
    risk = EQUATIONS["kfre-4-north-america"].risk(patient(age=18, egfr=2, acr_mg_g=2e4), 60)[0]
    assert risk == np.nextafter(1, 0)


def test_an_unpublished_horizon_is_refused():
    with pytest.raises(Refused, match="2 and 5 years"):
        UK.risk(patient(), 36)


WORKED_RISKS = {
    "kfre-4-north-america": (0.342610, 0.730079),
    "kfre-4-international": (0.244756, 0.662769),
    "kfre-4-uk": (0.184111, 0.517402),
    "kfre-6-north-america": (0.293393, 0.661835),
    "kfre-6-international": (0.209580, 0.590403),
    "kfre-8-north-america": (0.543845, 0.922449),
    "kfre-8-international": (0.459771, 0.937332),
}


@pytest.mark.parametrize("name", EQUATIONS)
def test_every_form_matches_the_published_equation_worked_separately(name):
    labs = {"albumin_g_dl": 3.2, "phosphate_mg_dl": 5, "bicarbonate_mmol_l": 20, "calcium_mg_dl": 8.4}
    unwell = patient(age=55, egfr=20, acr_mg_g=600, diabetes=1, hypertension=0, **labs)
    risks = [EQUATIONS[name].risk(unwell, months)[0] for months in (24, 60)]
    assert risks == pytest.approx(WORKED_RISKS[name], abs=1e-6)
