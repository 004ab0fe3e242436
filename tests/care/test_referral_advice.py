import pandas as pd
import pytest

from ckd_core.care.findings import REFERRAL_CRITERIA, RULES
from ckd_core.care.flags import ReferralAdvice, Verdict, referral_advice
from ckd_core.care.values import acr_text, egfr_text

WELL = {"egfr": 50, "acr_mg_g": 10, "kidney_failure_5y": 0.029}


@pytest.mark.parametrize(
    ("changes", "verdict", "criteria"),
    [
        ({}, Verdict.NOT_MET, ""),
        ({"egfr": 80, "kidney_failure_5y": None}, Verdict.NOT_MET, ""),
        ({"kidney_failure_5y": None}, Verdict.UNKNOWN, ""),
        ({"egfr": 80, "acr_mg_g": None, "kidney_failure_5y": None}, Verdict.UNKNOWN, ""),
        ({"kidney_failure_5y": 0.03}, Verdict.CONSIDER, "5-year risk ≥3%"),
        ({"egfr": 29, "acr_mg_g": 619}, Verdict.CONSIDER, "eGFR <30; heavy albuminuria"),
        ({"egfr": 29, "under_nephrology": 1}, Verdict.SEEN, "eGFR <30"),
    ],
)
def test_the_verdict_names_its_criteria_and_missing_data_never_reassure(changes, verdict, criteria):
    assert referral_advice(pd.DataFrame([WELL | changes])) == ReferralAdvice(verdict, criteria)


def test_a_patient_on_dialysis_gets_no_verdict():
    assert referral_advice(pd.DataFrame([WELL | {"egfr": 8, "on_krt": 1}])) is None


def test_the_criteria_are_those_of_the_action_plan():
    assert set(REFERRAL_CRITERIA) == set(RULES["referral"].who)


def test_results_read_as_they_were_given_and_are_not_rounded_onto_a_limit():
    bound = pd.Series({"acr_mg_g": 3 * 8.84, "acr_unit": "mg/mmol", "acr_typed": "<3", "egfr": 29.96})
    assert (acr_text(bound, both_units=True), egfr_text(bound)) == ("<3 mg/mmol (<26.5 mg/g)", "29.96")
    assert [acr_text(pd.Series({"acr_mg_g": acr})) for acr in (300.4, 7297.1)] == ["300.4 mg/g", "7,297 mg/g"]
