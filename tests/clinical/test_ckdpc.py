"""The CKD-PC equations, against published readings and cases worked out term by term."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ckd_core.clinical.ckdpc import DECLINE, ONSET, ONSET_WITH_RACE
from ckd_core.clinical.egfr import CREATININE_2009, CREATININE_2021
from ckd_core.clinical.equations import PUBLISHED
from ckd_core.errors import Refused

NONE_OF = """diabetes hypertension bp_drug heart_failure coronary_disease cardiovascular_disease atrial_fibrillation
    smoking black"""
HEALTHY = {"age": 60, "male": 1, "egfr": 85, "acr_mg_g": 10, "systolic_bp": 130, "bmi": 30} | dict.fromkeys(
    NONE_OF.split(), 0
)
DIABETIC = {"diabetes": 1, "hba1c_pct": 7, "oral_diabetes_drug": 0, "insulin": 0}
COLUMNS = {
    "sbp": "systolic_bp",
    "bp_treated": "bp_drug",
    "chd": "coronary_disease",
    "af": "atrial_fibrillation",
    "oral_drug": "oral_diabetes_drug",
    "cvd": "cardiovascular_disease",
    "ever_smoker": "smoking",
    "sex": "male",
}
WORDS = {"female": 0, "male": 1, "never": 0, "former": 1, "current": 2, "missing": np.nan}


def patient(**changes):
    return pd.DataFrame([HEALTHY | changes])


def risk(equation, **changes):
    return equation.risk(patient(**changes), equation.horizon_months[0]).item()


def expit(x):
    return 1 / (1 + math.exp(-x))


def as_columns(given):
    treatment = given.pop("diabetes_treatment", None)
    row = {COLUMNS.get(name, name): float(WORDS.get(value, value)) for name, value in given.items()}
    if treatment:
        row |= {"insulin": treatment == "insulin", "oral_diabetes_drug": treatment == "oral"}
    return row


@pytest.mark.parametrize(
    ("name", "equation", "count"), [("ckdpc_decline40_3y", DECLINE, 17), ("ckdpc_incident_ckd", ONSET_WITH_RACE, 8)]
)
def test_every_row_of_the_equation_values_is_reproduced(shared, name, equation, count):
    rows = pd.read_csv(shared("equation-values.csv")).query("equation == @name")
    patients = pd.DataFrame([as_columns(dict(pair.split("=") for pair in row.split(";"))) for row in rows.inputs])
    found = equation.risk(patients, equation.horizon_months[0])
    assert len(rows) == count
    assert np.all(abs(found - rows.expected.astype(float)) <= rows.abs_tolerance)


def test_onset_reproduces_every_reference_row(shared):
    rows = pd.read_csv(shared("reference-values.csv")).query("equation == 'ckdpc_incident_ckd'")
    patients = pd.DataFrame(
        [as_columns(dict(row.dropna())) for _, row in rows.loc[:, "age":"diabetes_treatment"].iterrows()]
    )
    assert len(rows) == 4
    assert np.all(abs(ONSET.risk(patients, 60) - rows.expected) <= rows.abs_tolerance)


@pytest.mark.parametrize(
    ("changes", "log_odds"),
    [
        ({}, -4.7045 - 0.1433 / 2 - 1.0534 * 0.05 - 0.4102 * 0.15),
        (DIABETIC, -4.2125 - 0.2481 / 2 - 0.9234 * 0.05 - 0.2168 * 0.15),
        ({"egfr": 45}, -3.4540 + 0.0626 / 2 - 0.4898 * 0.05 - 0.2343 * 0.15),
        (
            DIABETIC | {"egfr": 35, "age": 70, "systolic_bp": 150, "bp_drug": 1, "smoking": 2, "insulin": 1},
            (-3.2874 - 0.1452 / 2 - 0.4216 * 0.05 - 0.2173 * 0.15)
            + (2 * 0.0769 - 0.1725 + 0.2068 + 0.1665 - 0.0549 - 0.0338 + 0.0980),
        ),
    ],
)
def test_decline_by_hand_in_each_sub_model(changes, log_odds):
    assert risk(DECLINE, **changes) == pytest.approx(expit(log_odds))


def test_decline_at_exactly_60_is_the_mean_of_the_two_risks():
    above, below = risk(DECLINE, egfr=60 + 1e-9), risk(DECLINE, egfr=60 - 1e-9)
    assert below > 2.5 * above
    assert risk(DECLINE, egfr=60) == pytest.approx((above + below) / 2)


@pytest.mark.parametrize(
    ("changes", "terms", "shape"),
    [
        ({"acr_mg_g": np.nan}, -3.609661, 1.055408),
        ({"acr_mg_g": 100}, -3.609661 + 0.3519087 * (2 - 0.6754442), 1.055408),
        (DIABETIC | {"acr_mg_g": np.nan, "oral_diabetes_drug": 1}, -2.647004, 0.9766551),
        (DIABETIC | {"hba1c_pct": 8}, -2.647004 - 0.150944 + 0.0619679 + 0.0398424, 0.9766551),
        (
            DIABETIC | {"hba1c_pct": 8, "insulin": 1, "oral_diabetes_drug": np.nan},
            -2.647004 + 0.1078296 + 0.0619679 + 0.023959,
            0.9766551,
        ),
    ],
)
def test_onset_by_hand(changes, terms, shape):
    found = risk(ONSET, age=55, egfr=75, bmi=27, **changes)
    assert found == pytest.approx(1 - math.exp(-(5**shape) * math.exp(terms)))


def test_race_counts_only_with_its_term_on():
    assert risk(ONSET, black=1) == risk(ONSET, black=np.nan) == risk(ONSET_WITH_RACE, black=0)
    with_race, without = (-math.log1p(-risk(ONSET_WITH_RACE, acr_mg_g=np.nan, black=each)) for each in (1, 0))
    assert with_race / without == pytest.approx(math.exp(0.1808945))
    assert ONSET_WITH_RACE.why_not(patient(black=np.nan))[0] == "Missing race"
    assert PUBLISHED["ckdpc-onset"].label == "CKD-PC onset, without its race term"


def test_onset_counts_heart_failure_as_cardiovascular_disease():
    assert risk(ONSET, heart_failure=1) == risk(ONSET, cardiovascular_disease=1) > risk(ONSET)


@pytest.mark.parametrize(
    ("equation", "changes", "reason"),
    [
        (DECLINE, {"age": 20}, None),
        (DECLINE, {"age": 80.9}, None),
        (DECLINE, {"age": 19}, "The equation is for ages 20 to 80"),
        (DECLINE, {"age": 81, "bmi": np.nan}, "The equation is for ages 20 to 80"),
        (DECLINE, {"egfr": np.nan, "bmi": np.nan}, "Missing eGFR"),
        (DECLINE, {"bp_drug": np.nan}, "Missing use of a blood pressure drug"),
        (DECLINE, {"on_krt": 1}, "On dialysis or has a transplant"),
        (DECLINE, {"acr_mg_g": np.nan, "bmi": np.nan}, "Missing urine ACR, body mass index"),
        (DECLINE, DIABETIC | {"hba1c_pct": np.nan}, "Missing HbA1c"),
        (DECLINE, {"egfr": 60, "egfr_typed": ">60"}, "eGFR is given only as a bound"),
        (DECLINE, {"egfr": 60, "egfr_typed": "<60"}, "eGFR is given only as a bound"),
        (DECLINE, {"egfr": 15, "egfr_typed": "<15"}, None),
        (ONSET, {"egfr": 90, "egfr_typed": ">90"}, None),
        (ONSET, {"egfr": 60}, None),
        (ONSET, {"egfr": 59.9}, "eGFR is already under 60"),
        (ONSET, {"age": 17}, "Under 18"),
        (ONSET, {"smoking": np.nan}, "Missing smoking status"),
    ],
)
def test_a_patient_has_a_risk_or_a_reason(equation, changes, reason):
    assert equation.why_not(patient(**changes))[0] == reason
    assert math.isnan(risk(equation, **changes)) == (reason is not None)


@pytest.mark.parametrize(("equation", "formula"), [(DECLINE, CREATININE_2021), (ONSET, CREATININE_2009)])
@pytest.mark.parametrize("egfr", [{"egfr": np.nan}, {"egfr": 60, "egfr_typed": ">60", "egfr_source": "supplied"}])
def test_each_is_fed_its_own_egfr_from_creatinine(equation, formula, egfr):
    own = formula(creatinine_mg_dl=np.array([1.1]), age=np.array([60]), male=np.ones(1)).item()
    assert risk(equation, creatinine_mg_dl=1.1, **egfr) == pytest.approx(risk(equation, egfr=own))


def test_for_past_records_a_lesser_input_counts_as_its_mean_but_an_acr_never_does():
    filling = replace(DECLINE, fills_gaps=True)
    assert risk(filling, heart_failure=np.nan) == pytest.approx(expit(-4.7045 - 0.1433 / 2 - 0.4102 * 0.15))
    assert filling.why_not(patient(acr_mg_g=np.nan, bmi=np.nan))[0] == "Missing urine ACR"


def test_the_gravest_case_is_not_certain_and_there_is_no_other_horizon():
    gravest = {"age": 100, "egfr": 60, "acr_mg_g": 2e4, "hba1c_pct": 18, "hypertension": 1, "bmi": 60}
    assert risk(ONSET, **DIABETIC | gravest) == np.nextafter(1, 0)
    with pytest.raises(Refused, match="3 years only"):
        DECLINE.risk(patient(), 60)
