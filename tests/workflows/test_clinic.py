import io
import json
import shutil
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest

from ckd_core.access import site
from ckd_core.access.actors import guest, owner
from ckd_core.care.plan import CareState
from ckd_core.charts.trajectory import trajectory
from ckd_core.clinical.kfre import EQUATIONS
from ckd_core.errors import Refused
from ckd_core.explain.changes import what_if
from ckd_core.ingest.proposal import Answers
from ckd_core.reports.clinic.assessment import data_notes, fhir_json, summary_html
from ckd_core.reports.clinic.patients import worklist_table
from ckd_core.reports.spreadsheet import excel_bytes
from ckd_core.scoring import catalogue
from ckd_core.scoring.view import open_view
from ckd_core.studies.files import load_study
from ckd_core.studies.horizons import FIVE_YEARS, TWO_YEARS, Horizon
from ckd_core.workflows.clinic import patients, reviews, trust, worklist
from ckd_core.workflows.clinic.patients import TypedValue
from ckd_core.workflows.clinic.worklist import TO_REVIEW, Filters, Listed
from ckd_core.workflows.data.importing import import_dataset
from ckd_core.workflows.models.training import TrainingRequest, train_model
from tests import made_up

KFRE = "kfre-4-north-america"
CLINIC = """patient_id,name,provider,age,sex,egfr,acr_mg_mmol,diabetes,under_nephrology,egfr_date
top,=1+1,A,50,M,32,40,1,0,2020-01-05
seen,{=2},A,50,M,20,100,0,1,
protein,,B,85,F,75,70,0,0,
no-acr,,B,80,F,25,,0,0,
near,,B,70,M,45,14,0,0,
well,,B,70,F,55,1,0,0,
"""


def opened(tmp_path, text):
    (tmp_path / "clinic.csv").write_text(text)
    import_dataset(owner(), [tmp_path / "clinic.csv"], "clinic")
    return open_view(owner(), "clinic", KFRE)


def ids(view, listed=Listed.EVERYONE, **filters):
    return view.scoring.today.frame()["patient_id"][worklist.find_patients(view, Filters(listed, **filters))].tolist()


@pytest.fixture
def view(tmp_path):
    return opened(tmp_path, CLINIC)


def test_the_default_view_holds_the_top_tier_and_referral_criteria_even_if_not_scored(view):
    assert ids(view, Listed.ATTENTION) == ["top", "protein", "no-acr"]
    assert ids(view, Listed.UNDER_NEPHROLOGY) == ["seen"]
    assert ids(view, Listed.NOT_SCORED) == ["protein", "no-acr"]
    assert ids(view, Listed.NEAR_CUTOFF) == ["near"]
    assert ids(view, Listed.SCREENING) == ["no-acr"]
    assert Listed.NEW_IN_TOP not in worklist.members(view)


def test_filters_narrow_the_view_and_a_search_looks_past_them(view):
    reviews.review_patient(owner(), view.dataset, "top", reviews.ReviewState.REFERRED)
    assert ids(view, Listed.ATTENTION, reviews=(TO_REVIEW,)) == ["protein", "no-acr"]
    assert ids(view, providers=("B",), stages=("G3a",)) == ["near", "well"]
    assert ids(view, Listed.ATTENTION, search="WELL", providers=("A",)) == ["well"]


def test_the_next_extract_shows_who_is_new_in_the_top_tier_and_why(view, tmp_path):
    later = opened(tmp_path, CLINIC.replace("near,,B,70,M,45,14", "near,,B,70,M,35,14"))
    assert ids(later, Listed.NEW_IN_TOP) == ["near"]
    change = patients.change(later, "near")
    assert change.risk == patients.open_patient(view, "near").risks[-1].risk
    assert [(each.before[:8], each.after[:8], each.effect) for each in change.shifts] == [
        ("eGFR: 45", "eGFR: 35", pytest.approx(2 * 0.5567))
    ]
    listed = worklist_table(worklist.describe_rows(later, later.today.ranking)).set_index("Patient")
    assert (listed["Change"]["near"][:7], listed["Change"]["top"]) == ("up from", "steady")


def test_the_list_leaves_out_the_unit_of_egfr_and_its_export_keeps_it(tmp_path):
    view = opened(tmp_path, "patient_id,age,sex,egfr,acr_mg_g\na,60,F,12,30\nb,60,F,55,30\n")
    assert worklist_table(worklist.describe_rows(view, np.arange(2)))["Main reason"][0] == "eGFR: 12"
    assert "eGFR: 12 mL/min/1.73 m²" in worklist.export_table(view, np.arange(2)).iloc[0].tolist()


def test_an_excel_export_keeps_text_as_text_and_names_the_policy(view):
    sheet = openpyxl.load_workbook(io.BytesIO(excel_bytes(worklist.export_table(view, np.arange(2))))).active
    assert [(cell.value, cell.data_type) for cell in sheet["B"][1:]] == [("=1+1", "s"), ("{=2}", "s")]
    assert "default cutoffs" in [cell.value for cell in sheet[2]]


def test_an_export_gives_a_bound_as_reported_and_a_risk_as_a_percentage(tmp_path):
    view = opened(tmp_path, "patient_id,age,sex,egfr,acr_mg_mmol\na,60,F,25,<3\nb,60,F,25,3\n")
    sheet = openpyxl.load_workbook(io.BytesIO(worklist.export_workbook(view, np.arange(2)))).active
    columns = {header.value: cells for header, *cells in sheet.columns}
    assert [cell.value for cell in columns["acr_source"]] == ["reported as <3 mg/mmol", "measured"]
    assert columns["risk"][0].number_format == "0.0%"


@pytest.mark.parametrize("horizon", [TWO_YEARS, FIVE_YEARS])
def test_everyone_whose_plan_suggests_referral_is_in_one_of_two_views(tmp_path, horizon):
    view = replace(opened(tmp_path, made_up.registry(200).iloc[:, :5].to_csv(index=False)), horizon=horizon)
    first, others = ids(view, Listed.ATTENTION), ids(view, Listed.OTHER_REFERRALS)
    assert first and others
    assert sorted(first + others) == sorted(ids(view, gaps=("referral",)))


def test_the_risk_of_dying_first_is_not_cut_down_by_kfre_which_ignores_death(tmp_path, monkeypatch):
    view = opened(tmp_path, "patient_id,age,sex,egfr,acr_mg_g\np,76,M,8,7000\n")
    monkeypatch.setattr(patients, "_death_risks", lambda *_: {TWO_YEARS: 0.1, FIVE_YEARS: 0.25})
    assert [each.death for each in patients.open_patient(view, "p").risks] == [0.1, 0.25]


def test_the_summary_gives_no_advice_about_a_drug_that_is_not_known_to_be_taken(tmp_path):
    table = "patient_id,age,sex,egfr,acr_mg_g,diabetes,potassium,acei_arb\np,60,F,25,500,1,5.8,1\n"
    summary = summary_html(patients.open_patient(opened(tmp_path, table), "p"), None)
    assert "Metformin at eGFR under 30" in summary and "Consider stopping metformin" not in summary
    assert "Review, given: potassium over 5.0" in summary


def test_trust_counts_the_patients_whose_risk_needs_a_second_look(view):
    said = trust.in_dataset(view).parts
    assert "have not been checked on your patients" in said[0].text
    assert said[2].rows.iloc[:, :2].to_numpy().tolist() == [["Not scored", "2"], ["A result over a year old", "1"]]


def test_a_spreadsheets_patient_gets_a_plan_a_summary_and_fhir(view):
    found = patients.open_patient(view, "top")
    states = {action.title: action.state for action in found.actions}
    assert CareState.CONSIDER in states.values()
    assert {state for title, state in states.items() if "SGLT2" in title} == {CareState.UNKNOWN}
    assert "05 Jan 2020" in data_notes(found)[0] and "over a year old" in data_notes(found)[0]
    assert "=1+1" in summary_html(found, None)
    assert json.loads(fhir_json(found))["prediction"][-1]["probabilityDecimal"] == pytest.approx(
        100 * found.risks[-1].risk, rel=0.01
    )
    assert "does not mean low risk" in summary_html(patients.open_patient(view, "no-acr"), None)


def test_a_contraindicated_drug_is_never_worded_as_advice(tmp_path):
    view = opened(tmp_path, "patient_id,age,sex,egfr,acr_mg_g,diabetes,sglt2_inhibitor\np,60,F,15,500,1,0\n")
    found = patients.open_patient(view, "p")
    assert [action.state for action in found.actions if "SGLT2" in action.title] == [CareState.CONTRAINDICATED]
    assert "Consider an SGLT2" not in summary_html(found, None)


def test_an_equations_range_is_that_of_repeating_both_tests(view):
    risk = patients.open_patient(view, "top").risks[-1]
    margin = np.hypot(0.5567 * 0.2 * 32 / 5, 0.4510 * np.log(2))
    assert (risk.range.low, risk.range.high) == pytest.approx(1 - (1 - risk.risk) ** np.exp([-margin, margin]))


def test_what_if_gives_the_risk_of_the_other_patient_or_says_why_not(view):
    other = view.scoring.today.frame().iloc[[0]].assign(egfr=50.0)
    assert what_if(view.scoring.today.predictions(), 0, FIVE_YEARS, {"egfr": 50}) == pytest.approx(
        EQUATIONS[KFRE].risk(other, 60)[0]
    )
    with pytest.raises(Refused, match="60 or more"):
        what_if(view.scoring.today.predictions(), 0, FIVE_YEARS, {"egfr": 80})


def test_a_trained_model_has_kfre_beside_it_an_honest_interval_and_a_risk_of_death(tmp_path):
    table = made_up.registry(2000)
    opened(tmp_path, table.to_csv(index=False))
    site.set_region(owner(), "north-america")
    train_model(owner(), TrainingRequest("clinic", "ours", "logistic"))
    view = open_view(owner(), "clinic", "ours")
    found = [patients.open_patient(view, patient) for patient in table["patient_id"][:40]]
    risks, true = [each.risks[-1] for each in found], table.attrs["true_risk_5y"][:40]
    assert np.mean([each.range.low < risk < each.range.high for each, risk in zip(risks, true, strict=True)]) >= 0.75
    assert np.median([each.range.high / each.range.low for each in risks]) < 3
    assert np.mean([each.death for each in risks]) == pytest.approx(0.19, abs=0.04)
    assert dict(found[0].equation_risks)[FIVE_YEARS] == pytest.approx(EQUATIONS[KFRE].risk(table[:1], 60)[0])


def test_the_calculator_matches_the_reference_value_and_stores_nothing(workspace_folder):
    model = catalogue.find_model(guest(), KFRE)
    before = {path: path.read_bytes() for path in workspace_folder.rglob("*") if path.is_file()}
    entries = {
        "age": TypedValue(65),
        "male": TypedValue(1),
        "egfr": TypedValue(25),
        "acr_mg_g": TypedValue(300 / 8.84, "mg/mmol"),
    }
    found, _ = patients.calculate(guest(), model, entries, KFRE, None)
    assert [each.risk for each in found.risks] == pytest.approx([0.131614, 0.356335], abs=1e-6)
    assert {path: path.read_bytes() for path in workspace_folder.rglob("*") if path.is_file()} == before
    with pytest.raises(Refused, match="eGFR must be from"):
        patients.calculate(guest(), model, entries | {"egfr": TypedValue(900)}, KFRE, None)


def open_everyone(view, patient_ids):
    for patient in patient_ids:
        found, history = patients.open_patient(view, patient), patients.history(view, patient)
        assert patient in summary_html(found, history)
        assert (trajectory(history, None) is None) == history.results.empty
        if found.explanation:
            patients.records_behind(view, patient, found.explanation.contributions[0].feature)
            patients.change(view, patient)


def test_the_demo_supports_every_view(demo_workspace, workspace_folder):
    shutil.copytree(demo_workspace, workspace_folder)
    view = open_view(owner(), "demo", "demo-kidney-failure/xgboost")
    assert {listed for listed, members in worklist.members(view).items() if members.any()} == set(Listed)
    open_everyone(view, [ids(view, listed)[-1] for listed in Listed])
    assert trust.in_dataset(view).parts[-2].rows.iloc[0, 0] == "Not scored"


def test_on_the_uk_cohort_heavy_albuminuria_is_listed_from_the_lowest_tier_too(shared):
    import_dataset(owner(), [shared("data/uk-primary-care/cohort.csv")], "uk", Answers({"time": "followup_years"}))
    view = open_view(owner(), "uk", "kfre-4-uk")
    members, heavy = worklist.members(view), pd.read_csv(shared("data/uk-primary-care/cohort.csv"))["acr_mgmmol"] >= 70
    assert (members[Listed.ATTENTION] | members[Listed.UNDER_NEPHROLOGY])[heavy].all()
    assert np.mean(view.today.risk(FIVE_YEARS)[heavy] < 0.03) == pytest.approx(1 / 3, abs=0.05)


@pytest.mark.full
def test_every_sparse_medicare_history_opens(shared):
    import_dataset(owner(), [shared("data/synpuf-500")], "claims")
    # Nearly everyone here has a CKD flag, so the study is loosened until it has events to learn from.
    study = load_study("population-onset").varied({"population": {"exclude": []}}).with_horizons((Horizon(12),))
    train_model(owner(), TrainingRequest("claims", "onset", study=study))
    view = open_view(owner(), "claims", "onset")
    everyone = worklist.describe_rows(view, view.today.ranking)
    assert len(worklist_table(everyone)) > 470
    open_everyone(view, everyone["patient_id"])
