import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from fhircraft.fhir.resources.datatypes.R4.core import RiskAssessment

from ckd_core.access.actors import owner
from ckd_core.access.site import set_region
from ckd_core.care.actions import care_plan
from ckd_core.care.assessment import OutcomeRisk
from ckd_core.care.findings import Findings
from ckd_core.clinical.ckdpc import DECLINE, ONSET
from ckd_core.explain.changes import NextStages
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.reports.clinic import assessment as words
from ckd_core.reports.clinic.worklist import ALREADY_CKD, worklist_table
from ckd_core.scoring.care import open_clinic, views_of
from ckd_core.scoring.in_service import policy_for
from ckd_core.scoring.view import open_view
from ckd_core.studies.files import load_study
from ckd_core.studies.horizons import FIVE_YEARS, TWO_YEARS, Horizon
from ckd_core.workflows.clinic.patients import open_patient, records_behind
from ckd_core.workflows.clinic.risks import outcome_risk
from ckd_core.workflows.clinic.worklist import Listed, SortOrder
from ckd_core.workflows.data.importing import import_dataset
from ckd_core.workflows.data.quality import review_dataset
from ckd_core.workflows.models.scores import score_table
from ckd_core.workflows.models.training import TrainingRequest, train_model
from ckd_core.workflows.population.forecasting import counted
from ckd_core.workflows.population.planning import budget_cautions, forecast
from tests import made_up
from tests.care.clinics import open_names, worklist_of
from tests.record_tables import Lab, day, egfr, written
from tests.workflows.test_clinic import downloaded, ids, opened, rows

PATIENTS = """patient_id,age,sex,egfr,acr_mg_g,diabetes,hba1c_pct,systolic_bp,bmi,smoking,hypertension,bp_drug,\
heart_failure,coronary_disease,atrial_fibrillation,cardiovascular_disease,oral_diabetes_drug,insulin
early,60,F,75,40,1,8,140,31,never,1,1,0,0,0,0,1,0
untreated,68,F,56,400,1,9,165,33,former,1,0,1,0,0,1,0,0
well,35,F,110,5,0,,112,22,never,0,0,0,0,0,0,0,0
steady,72,F,55,5,0,,118,24,never,0,0,0,0,0,0,0,0
child,12,F,8,400,1,8,140,31,never,1,1,0,0,0,0,1,0
untested-g2,60,F,75,,1,8,140,31,never,1,1,0,0,0,0,1,0
untested-g3a,85,F,55,,0,,130,25,never,1,1,0,0,0,0,0,0
untested-g3b,60,M,33,,1,8,140,31,never,1,1,0,0,0,0,1,0
untested-g5,30,M,5,,1,8,140,31,never,1,1,0,0,0,0,1,0
"""


@pytest.fixture
def clinic(tmp_path):
    return opened(tmp_path, PATIENTS)


def by_outcome(clinic, patient):
    return {each.outcome: each for each in open_patient(clinic, patient).risks}


def test_every_figure_and_range_is_that_of_the_scores(clinic):
    found, seen = {patient: by_outcome(clinic, patient) for patient in ids(clinic)}, set()
    for view in views_of(clinic):
        for _, row in score_table(view).iterrows():
            risk = found[row["patient_id"]][view.model.outcome]
            figure = risk.scored.chosen.risk if risk.scored else np.nan
            ranged = risk.scored.chosen.possible if risk.scored else risk.ranged
            ends = [ranged.low, ranged.high] if ranged else [np.nan] * 2
            expected = row[[f"risk_{view.horizon.key}", "risk_low", "risk_high"]].to_numpy(float)
            np.testing.assert_allclose([figure, *ends], expected)
            seen.add((risk.outcome, bool(risk.scored), bool(risk.ranged)))
    assert {outcome for outcome, scored, _ in seen if scored} == {KIDNEY_FAILURE, DECLINE.outcome, ONSET.outcome}
    assert {outcome for outcome, _, ranged in seen if ranged} == {KIDNEY_FAILURE, DECLINE.outcome}
    assert not any(each.is_given for each in found["child"].values())


def test_a_patient_with_diabetes_and_an_egfr_of_75_has_risks_on_paper_and_in_fhir(clinic):
    found = open_patient(clinic, "early")
    summary, resource = words.summary_html(found, None), json.loads(words.fhir_json(found))
    for said in ("A 40% fall in eGFR or kidney failure within 3 years: ", "An eGFR under 60 within 5 years: "):
        assert summary.count(said) == 1
    assert "Not estimated: kidney failure (eGFR is 60 or more)." in summary and "KFRE" not in summary
    assert [each.outcome.text for each in RiskAssessment.model_validate(resource).prediction] == [
        f"{DECLINE.outcome} within 3 years",
        f"{ONSET.outcome} within 5 years",
    ]


def test_nothing_is_called_low_while_another_risk_is_raised(clinic):
    found = open_patient(clinic, "untreated")
    failure, decline = (each.scored.chosen for each in found.risks[:2])
    assert failure.tier == 0 and decline.risk > 0.15 and not found.is_urgent
    assert not re.search(r"\bLow\b", words.summary_html(found, None) + words.fhir_json(found).decode())
    assert found.explained[0].outcome == DECLINE.outcome
    assert "Low tier" in words.summary_html(open_patient(clinic, "steady"), None)
    listed = worklist_table(rows(clinic)).set_index("Id")["Risk"]
    assert listed["untreated"].endswith("%") and listed["steady"].endswith("% Low")
    assert downloaded(clinic)["Tier"][["untreated", "steady"]].tolist() == ["", "Low"]


def test_untreated_diabetes_at_1_3_percent_by_kfre_and_17_for_a_fall_is_not_low(tmp_path):
    patient = "untreated,60,F,50,300,1,9,145,33,never,1,0,0,0,0,0,0,0"
    clinic = opened(tmp_path, f"{PATIENTS.splitlines()[0]}\n{patient}\n", "uk")
    found = open_patient(clinic, "untreated")
    failure, decline = (words.risk_headline(found, each.outcome, each.scored.chosen) for each in found.risks[:2])
    assert failure.endswith(": 1.3%") and decline.endswith(": 17%, High tier")
    assert worklist_table(rows(clinic))["Risk"].tolist() == ["1.3%"]


@pytest.mark.parametrize("systolic", ["140", ""], ids=["number", "range"])
def test_a_fall_that_is_less_likely_than_kidney_failure_alone_is_said_to_be_too_low(tmp_path, systolic):
    clinic = opened(tmp_path, f"{PATIENTS}ill,61,M,7,1600,0,,{systolic},28,never,1,1,0,0,0,0,0,0\n")
    ill = open_patient(clinic, "ill")
    said = [words.understated_line(ill, each) for each in ill.risks]
    assert said[0] == said[2] == "" and said[1].startswith("This may be too low: KFRE gives ")
    assert words.summary_html(ill, None).count(said[1]) == 1
    for patient in ("untreated", "early", "untested-g5"):
        assert "too low" not in words.summary_html(open_patient(clinic, patient), None)


def test_a_list_with_no_acr_column_has_kfres_ranges_everywhere(tmp_path):
    clinic = opened(tmp_path, "patient_id,age,sex,egfr\ng4,59,M,29\ng2,59,M,75\n")
    ranged, scores = by_outcome(clinic, "g4")[KIDNEY_FAILURE].ranged, score_table(clinic.view).set_index("patient_id")
    for table in (scores, worklist_of(clinic)):
        assert table.loc["g4", ["risk_low", "risk_high"]].tolist() == pytest.approx([ranged.low, ranged.high])
        assert pd.isna(table.loc["g2", "risk_low"]) and table["tier"].isna().all()
    assert counted(clinic.view.scoring).tolist() == [True, False]
    assert forecast(clinic.view).counted.total.count == 1
    assert "in no tier" in budget_cautions(clinic.view)[-1]
    assert review_dataset(owner(), clinic.dataset).uses[0].brief.startswith("Gives only ranges")


def test_without_diabetes_an_explanation_asks_for_no_hba1c_and_still_adds_up(clinic):
    found = open_patient(clinic, "well")
    assert len(found.explained) == 2 and not any("estimated without" in note for note in words.data_notes(found))
    for scored in found.explained:
        why = scored.explanation
        assert not {"hba1c_pct", "insulin"} & {each.feature for each in why.contributions}
        total = why.base + sum(each.contribution for each in why.contributions)
        assert why.link.risk(np.array([total]))[0] == pytest.approx(scored.chosen.risk)


def test_a_missing_acr_gives_a_range_with_no_tier(clinic):
    ranged, listed = by_outcome(clinic, "untested-g3b")[KIDNEY_FAILURE].ranged, worklist_of(clinic).loc["untested-g3b"]
    assert ranged.low < 0.05 < ranged.high and words.narrowing_line(ranged) == "A urine ACR would narrow this most."
    assert (listed["risk_low"], listed["risk_high"]) == pytest.approx((ranged.low, ranged.high))
    assert [each.feature for each in ranged.reasons if each.contribution > 0][:1] == ["egfr"]
    assert "acr_mg_g" not in {each.feature for each in ranged.reasons}
    assert pd.isna(listed["risk"]) and pd.isna(listed["tier"])
    shown = worklist_table(rows(clinic)).set_index("Id")["Risk"]["untested-g3b"]
    assert words.range_headline(KIDNEY_FAILURE, ranged) == f"Kidney failure within 5 years: {shown}"


def test_a_number_that_assumes_an_acr_says_so_and_has_no_tier_that_the_acr_could_change(clinic):
    found = open_patient(clinic, "untested-g2")
    summary, onset = words.summary_html(found, None), found.risks[2].scored.chosen
    assert "no urine ACR: taken as 10 mg/g" in summary and "With no urine ACR on record, it could be " in summary
    across = replace(onset, possible=replace(onset.possible, low=0.001))
    assert words.tier_text(found, replace(onset, possible=None)) and not words.tier_text(found, across)


def test_acr_tests_are_ranked_by_what_they_would_tell_and_not_by_risk(clinic):
    untested = ["untested-g3b", "untested-g5", "untested-g3a", "untested-g2"]
    assert ids(clinic, Listed.NEEDS_ACR) == untested != [each for each in ids(clinic) if each in untested]


def test_a_range_takes_its_place_among_the_highest_risks(clinic):
    listed = rows(clinic, order=SortOrder.RISK)["patient_id"].tolist()
    assert listed[:3] == ["untested-g5", "untested-g3b", "untreated"]
    assert listed.index("steady") < listed.index("child")


def test_a_trained_model_falls_back_on_kfres_range_and_has_kfre_beside_it(tmp_path):
    table = made_up.registry(1500).assign(death=0)
    table.loc[0, ["egfr", "acr_mg_g"]], table.loc[1, ["egfr", "acr_mg_g"]] = [30, np.nan], [25, 300]
    kfre = opened(tmp_path, table.to_csv(index=False))
    train_model(owner(), TrainingRequest("clinic", "ours", "logistic"))
    clinic = open_clinic(owner(), kfre.dataset, open_view(owner(), "clinic", "ours/logistic"))
    untested, tested = table["patient_id"][:2]
    assert open_patient(clinic, untested).risks[0].ranged == open_patient(kfre, untested).risks[0].ranged is not None
    assert worklist_table(rows(clinic, search=untested))["Risk"].iloc[0].endswith("% by KFRE")
    assert words.kfre_beside(open_patient(clinic, tested)).startswith("KFRE 4-variable")


def test_a_referral_by_kfre_gives_its_figure_whatever_is_in_service():
    facts = pd.DataFrame({"kfre_5y": [0.12], "model_5y": 0.08, "index_date": pd.NaT})
    assert care_plan(Findings(facts, "uk")).open[0].text == "Refer to nephrology: KFRE 12% in 5 years"


def test_the_next_stages_give_way_to_the_risks_shown(clinic):
    found = open_patient(clinic, "steady")

    def answer(outcome, threshold, horizon, risk):
        scored = replace(
            found.scored, horizon=horizon, risks=(replace(found.scored.chosen, horizon=horizon, risk=risk),)
        )
        return OutcomeRisk(outcome, scored, falls_under=threshold)

    found = replace(found, risks=(answer(KIDNEY_FAILURE, None, TWO_YEARS, 0.1), answer("45", 45, TWO_YEARS, 0.63)))
    grid = np.array([[0.7, 0.78, 0.8], [0.2, 0.7, np.nan], [0.01, 0.02, 0.05]])
    stages = NextStages((45, 30, 15), (Horizon(12), TWO_YEARS, FIVE_YEARS), grid, 55, None, "run", False)
    np.testing.assert_array_equal(
        found.agreeing(stages).risks, [[0.63, 0.63, 0.8], [0.2, 0.63, np.nan], [0.01, 0.1, 0.1]]
    )


def test_a_model_of_new_ckd_gives_no_risk_once_the_egfr_is_under_60(clinic):
    view = views_of(clinic)[1]
    model = replace(view.model, outcome="CKD onset", study=load_study("population-onset"))

    def risk(patient):
        found = open_patient(clinic, patient)
        predictions = found.risks[1].scored.predictions
        return outcome_risk(
            found.patient, model, predictions, view.horizon, lambda *each: policy_for(owner(), *each, None)
        )

    assert risk("early").scored and (risk("steady").is_given, risk("steady").why_none) == (False, ALREADY_CKD)


@pytest.mark.parametrize(
    ("state", "rule"),
    [
        ({"dated": True, "egfr_low_for": 200, "egfr_gap": 200}, "code_ckd"),
        ({"dated": True, "egfr_low_for": 0, "egfr_gap": np.inf}, "first_low_egfr"),
        ({"dated": True, "egfr_low_for": 30, "egfr_gap": 30}, "repeat_egfr"),
        ({"dated": False}, "repeat_egfr"),
    ],
)
def test_an_uncoded_low_egfr_is_to_be_coded_or_confirmed(state, rule):
    patients = Findings(pd.DataFrame({"egfr": 50.0, "ckd_coded": [False, True], **state}), "uk")
    uncoded, coded = open_names(patients)
    assert rule in uncoded - coded


@pytest.mark.parametrize(
    ("region", "albumin", "acr"), [("international", "32 g/L", "50 mg/mmol"), ("north-america", "3.2 g/dL", "442 mg/g")]
)
def test_the_reasons_and_their_records_are_in_the_sites_units(tmp_path, region, albumin, acr):
    tests = {
        "Urine ACR": (442, "mg/g"),
        "Serum albumin": (3.2, "g/dL"),
        "Phosphate": (4, "mg/dL"),
        "Calcium": (9, "mg/dL"),
        "Bicarbonate": (24, "mmol/L"),
    }
    rows = [egfr("a", -200, 25), egfr("a", 0, 25), *(Lab("a", day(0), name, *each) for name, each in tests.items())]
    set_region(owner(), region)
    dataset = import_dataset(owner(), [written(tmp_path, rows)], "labs")
    view = open_view(owner(), dataset, f"kfre-8-{region}")
    scored = open_patient(open_clinic(owner(), dataset, view), "a").risks[0].scored
    reasons = {each.feature: each for each in scored.explanation.contributions}
    for feature, value in (("albumin_g_dl", albumin), ("acr_mg_g", acr)):
        assert f": {value}" in reasons[feature].text
        assert list(records_behind(view, "a", feature)["Value"]) == [value]
    assert reasons["albumin_g_dl"].value == pytest.approx(3.2)
