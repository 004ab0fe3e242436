import re
from datetime import date, timedelta

import pandas as pd
import pytest

from ckd_core.care.findings import EXCLUDED, RULES, TERMS
from ckd_core.care.plan import CareState, action_plan, gaps
from ckd_core.cohorts.care_facts import CODED, DRUGS
from ckd_core.records.baseline import VARIABLES

TODAY = date(2024, 6, 1)
OPEN, UNKNOWN, BARRED, DONE = CareState.CONSIDER, CareState.UNKNOWN, CareState.CONTRAINDICATED, CareState.IN_PLACE
WELL = {
    **dict.fromkeys([*CODED, *DRUGS, *(name for name, variable in VARIABLES.items() if variable.yes_no)], 0),
    **dict.fromkeys(["ras_combined", "on_krt", "under_nephrology", "ckd_by_labs"], 0),
    "age": 40,
    "egfr": 95,
    "acr_mg_g": 5,
    "potassium": 4.2,
    "systolic_bp": 115,
    "kidney_failure_2y": 0,
    "kidney_failure_5y": 0,
    "egfr_tested": TODAY,
    "acr_tested": TODAY,
}
QUALIFIES = {
    "acei_arb": {"acr_mg_g": 100},
    "sglt2_inhibitor": {"egfr": 40, "diabetes": 1},
    "finerenone": {"diabetes": 1, "acr_mg_g": 100, "acei_arb": 1},
    "statin": {"egfr": 50, "age": 55},
    "blood_pressure": {"egfr": 50, "systolic_bp": 150},
}


def mmol(acr):
    return {"acr_mg_g": acr * 8.84, "acr_unit": "mg/mmol"}


def ago(days):
    return TODAY - timedelta(days)


def plan_of(values, on=TODAY):
    facts = pd.DataFrame([values])
    plan = {action.rule: action for action in action_plan(facts, 0, on)}
    assert gaps(facts, on).iloc[0].to_dict() == {rule: rule in plan and plan[rule].state is OPEN for rule in RULES}
    return plan


def state_of(rule, values):
    action = plan_of(values).get(rule)
    return action and action.state


# Each: the rule, the patient, a change that just opens it, and one that just does not.
BOUNDARIES = [
    ("krt_preparation", {}, {"kidney_failure_2y": 0.401}, {"kidney_failure_2y": 0.4}),
    ("multidisciplinary_care", {}, {"kidney_failure_2y": 0.101}, {"kidney_failure_2y": 0.1}),
    ("referral", {}, {"kidney_failure_5y": 0.03}, {"kidney_failure_5y": 0.0299}),
    ("referral", {}, {"egfr": 29.9}, {"egfr": 30}),
    ("referral", {"egfr": 30}, {"egfr_typed": "<30"}, {"egfr": 60, "egfr_typed": "<60"}),
    ("referral", {}, mmol(70), mmol(69.9)),
    ("referral", {}, {"acr_mg_g": 618.8}, {"acr_mg_g": 618}),
    ("referral", {"egfr": 20}, {"under_nephrology": None}, {"under_nephrology": 1}),
    ("metformin_stop", {"metformin": 1}, {"egfr": 29.9}, {"egfr": 30}),
    ("metformin_stop", {"egfr": 20, "diabetes": 1}, {"metformin": 1}, {}),
    ("metformin_dose", {"metformin": 1}, {"egfr": 30}, {"egfr": 29.9}),
    ("metformin_dose", {"metformin": 1}, {"egfr": 44.9}, {"egfr": 45}),
    ("ras_combination", {"acei_arb": 1}, {"ras_combined": 1}, {}),
    ("nsaid", {"nsaid": 1}, {"egfr": 59.9}, {"egfr": 60}),
    ("nsaid", {"nsaid": 1, "egfr": 60}, {"egfr_typed": "<60"}, {"egfr_typed": ">60"}),
    ("nsaid", {"nsaid": 1, "acr_mg_g": 50}, {"acei_arb": 1}, {}),
    ("acei_arb", {}, {"acr_mg_g": 30}, {"acr_mg_g": 29.9}),
    ("acei_arb", {"ckd_coded": 1}, mmol(3), mmol(3) | {"acr_typed": "<3"}),
    ("acei_arb", {"acr_mg_g": 50}, {"potassium": 5.0}, {"potassium": 5.1}),
    ("acei_arb", {"acr_mg_g": 50}, {"egfr": 15}, {"egfr": 14.9}),
    ("sglt2_inhibitor", {}, {"acr_mg_g": 200}, {"acr_mg_g": 199}),
    ("sglt2_inhibitor", {}, mmol(20), mmol(19.9)),
    ("sglt2_inhibitor", {}, {"egfr": 45}, {"egfr": 45.1}),
    ("sglt2_inhibitor", {}, {"egfr": 20}, {"egfr": 19.9}),
    ("sglt2_inhibitor", {"egfr": 55}, {"heart_failure": 1}, {}),
    ("sglt2_inhibitor", {"diabetes": 1}, {"egfr": 59}, {"egfr": 60}),
    ("finerenone", QUALIFIES["finerenone"], {"acr_mg_g": 30.1}, {"acr_mg_g": 30}),
    ("finerenone", QUALIFIES["finerenone"], {"egfr": 25.1}, {"egfr": 25}),
    ("finerenone", QUALIFIES["finerenone"], {"potassium": 5.0}, {"potassium": None}),
    ("finerenone", QUALIFIES["finerenone"], {}, {"acei_arb": 0}),
    ("statin", {"egfr": 50}, {"age": 50}, {"age": 49}),
    ("statin", {"egfr": 50, "diabetes": 1}, {"age": 18}, {"age": 17}),
    ("statin", {"egfr": 50, "cardiovascular_disease": 1}, {"coronary_disease": 1}, {}),
    ("statin", {"egfr": 50, "cardiovascular_disease": 1}, {"ischaemic_stroke": 1}, {}),
    ("blood_pressure", {"egfr": 50}, {"systolic_bp": 130}, {"systolic_bp": 129}),
    ("egfr_test", {"egfr": 50}, {"egfr_tested": ago(366)}, {"egfr_tested": ago(365)}),
    ("egfr_test", {"egfr": 40}, {"egfr_tested": ago(183)}, {"egfr_tested": ago(182)}),
    ("egfr_test", {"acr_mg_g": 301}, {"egfr_tested": ago(122)}, {"egfr_tested": ago(121)}),
    ("acr_test", {"egfr": 10}, {"acr_tested": ago(92)}, {"acr_tested": ago(91)}),
    ("acr_test", {"egfr": 50, "acr_mg_g": None}, {"acr_tested": None}, {"acr_tested": ago(30)}),
]
CONTRAINDICATIONS = [
    *(("acei_arb", {name: 1}) for name in ("pregnancy", "angioedema", "renal_artery_stenosis", "hypotension")),
    *(("acei_arb", each) for each in ({"recent_aki": 1}, {"renin_inhibitor": 1}, {"potassium": 5.1}, {"egfr": 14})),
    *(("sglt2_inhibitor", {name: 1}) for name in ("type_1_diabetes", "ketoacidosis", "pregnancy")),
    ("sglt2_inhibitor", {"egfr": 19}),
    *(("finerenone", {name: 1}) for name in ("type_1_diabetes", "adrenal_insufficiency", "pregnancy")),
    *(("finerenone", {name: 1}) for name in ("strong_cyp3a4_inhibitor", "steroidal_mra")),
    *(("finerenone", each) for each in ({"potassium": 5.1}, {"egfr": 25})),
    *(("statin", {name: 1}) for name in ("pregnancy", "active_liver_disease", "myopathy")),
    ("blood_pressure", {"hypotension": 1}),
]


@pytest.mark.parametrize(("rule", "patient", "inside", "outside"), BOUNDARIES)
def test_a_rule_opens_at_its_boundary(rule, patient, inside, outside):
    assert state_of(rule, WELL | patient | inside) is OPEN
    assert state_of(rule, WELL | patient | outside) is not OPEN


@pytest.mark.parametrize(("rule", "change"), CONTRAINDICATIONS)
def test_a_contraindication_closes_the_gap_and_is_named(rule, change):
    assert state_of(rule, WELL | QUALIFIES[rule]) is OPEN
    action = plan_of(WELL | QUALIFIES[rule] | change)[rule]
    assert action.state is BARRED
    assert action.cautions[0].startswith("On record: ")


def test_every_rule_and_contraindication_has_a_case():
    assert {case[0] for case in BOUNDARIES} == set(RULES)
    assert len(CONTRAINDICATIONS) == sum(len(rule.contraindications) for rule in RULES.values())


def test_the_rules_name_only_facts_that_exist():
    conditions = [EXCLUDED, *TERMS.values()]
    for rule in RULES.values():
        conditions += [rule.who, rule.when, rule.needs, rule.in_place]
        conditions += [*rule.contraindications.values(), *rule.cautions.values()]
    named = set(re.findall(r"[a-z]\w*", " ".join(test for condition in conditions for test in condition)))
    derived = {"acr", "acr_mg_mmol", "today", "egfr_overdue", "acr_overdue", "egfr_slope"}
    assert named <= {*WELL, *TERMS, *derived, "and", "not", "missing"}


@pytest.mark.parametrize("drug", ["acei_arb", "sglt2_inhibitor", "finerenone", "statin"])
def test_no_drug_data_is_unknown_and_a_drug_taken_is_in_place(drug):
    assert state_of(drug, WELL | QUALIFIES[drug] | {drug: None}) is UNKNOWN
    assert state_of(drug, WELL | QUALIFIES[drug] | {drug: 1}) is DONE


def test_a_drug_taken_despite_a_contraindication_is_raised_for_review():
    action = plan_of(WELL | {"acr_mg_g": 50, "acei_arb": 1, "pregnancy": 1})["acei_arb"]
    assert (action.state, action.cautions) == (DONE, ("Review, given: pregnancy.",))


@pytest.mark.parametrize("change", [{"on_krt": 1}, {"hospice": 1}, {"age": 17}, {"unusable_reason": "Shifted"}])
def test_no_rule_applies_to_an_excluded_patient(change):
    assert plan_of(WELL | {"egfr": 12})
    assert not plan_of(WELL | {"egfr": 12} | change)


def test_a_well_patient_or_one_with_no_data_has_no_actions():
    assert not plan_of(WELL)
    assert not plan_of({"patient_id": "1"})


def test_a_spreadsheets_plan_puts_open_actions_first_and_says_what_was_not_checked():
    plan = plan_of({"age": 70, "male": 1, "egfr": 25, "statin": 0, "acei_arb": 1, **mmol(80)})
    assert list(plan)[:2] == ["referral", "statin"]
    assert list(plan)[-1] == "acei_arb"
    assert "Urine ACR: 80 mg/mmol" in plan["referral"].values
    assert plan["statin"].cautions[-1] == "Could not be checked: active liver disease, myopathy."
    assert plan["egfr_test"].state is UNKNOWN


def test_nothing_is_overdue_in_history():
    patient = {"egfr": 40, "egfr_date": ago(900), "acr_mg_g": None}
    assert {plan_of(patient)[rule].state for rule in ("egfr_test", "acr_test")} == {OPEN}
    assert not {"egfr_test", "acr_test"} & set(plan_of(patient, None))
