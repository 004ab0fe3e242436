import io
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest

from ckd_core.access import site
from ckd_core.access.actors import guest, owner
from ckd_core.care.rules import Urgency
from ckd_core.charts.trajectory import trajectory
from ckd_core.clinical.kfre import EQUATIONS
from ckd_core.errors import Refused
from ckd_core.explain.changes import what_if
from ckd_core.ingest.proposal import Answers
from ckd_core.reports.clinic.assessment import data_notes, fhir_json, kfre_beside, summary_html
from ckd_core.reports.clinic.worklist import ALREADY_CKD, worklist_table
from ckd_core.scoring import catalogue
from ckd_core.scoring.care import open_clinic
from ckd_core.scoring.view import open_view
from ckd_core.studies.files import load_study
from ckd_core.studies.horizons import FIVE_YEARS, TWO_YEARS, Horizon
from ckd_core.workflows.clinic import patients, trust, worklist
from ckd_core.workflows.clinic.calculator import TypedValue, calculate
from ckd_core.workflows.clinic.finding import find_patients
from ckd_core.workflows.clinic.marking import add_note
from ckd_core.workflows.clinic.marks import Marked
from ckd_core.workflows.clinic.worklist import Filters, Listed, SortOrder
from ckd_core.workflows.data.importing import import_dataset
from ckd_core.workflows.models.training import TrainingRequest, train_model
from pages.widgets.clinic import grid
from tests import made_up
from tests.marks import mark_all

KFRE = "kfre-4-north-america"
CLINIC = """patient_id,name,provider,age,sex,egfr,acr_mg_mmol,diabetes,under_nephrology,egfr_date
top,=1+1,A,50,M,32,40,1,0,2020-01-05
seen,{=2},A,50,M,20,100,0,1,
protein,,B,85,F,75,70,0,0,
no-acr,,B,80,F,25,,0,0,
near,,B,70,M,45,14,0,0,
well,,B,70,F,55,1,0,0,
"""


def opened(tmp_path, text, region="north-america"):
    site.set_region(owner(), region)
    (tmp_path / "clinic.csv").write_text(text, encoding="utf-8")
    return open_clinic(owner(), import_dataset(owner(), [tmp_path / "clinic.csv"], "clinic"))


def rows(clinic, listed=Listed.EVERYONE, **filters):
    wanted = Filters(listed, **filters)
    found = worklist.open_worklist(clinic, wanted)
    return worklist.describe_rows(clinic, found.rows, found.marks, wanted.kind)


def ids(clinic, listed=Listed.EVERYONE, **filters):
    return rows(clinic, listed, **filters)["patient_id"].tolist()


def workbook(clinic):
    exported = worklist.export_file(clinic, worklist.open_worklist(clinic, Filters(order=SortOrder.ID))).excel()
    return {header.value: cells for header, *cells in openpyxl.load_workbook(io.BytesIO(exported)).active.columns}


def downloaded(clinic):
    content = worklist.export_file(clinic, worklist.open_worklist(clinic, Filters())).csv()
    assert content.startswith(b"\xef\xbb\xbfId,")
    return pd.read_csv(io.BytesIO(content), index_col="Id", keep_default_na=False, dtype=str)


@pytest.fixture
def clinic(tmp_path):
    return opened(tmp_path, CLINIC)


def test_the_views_hold_each_kind_of_action_even_for_those_not_scored(clinic):
    assert set(ids(clinic, Listed.REFER)) == {"top", "protein", "no-acr"}
    assert ids(clinic, Listed.NEEDS_ACR) == ["no-acr"]
    assert rows(clinic, Listed.NEEDS_ACR)["next_action"].iloc[0].startswith("Order a urine ACR")
    assert set(ids(clinic, tiers=(worklist.NOT_SCORED,))) == {"protein", "no-acr"}
    counts = worklist.open_worklist(clinic, Filters()).counts
    assert counts == {listed: len(ids(clinic, listed)) for listed in Listed}


def test_no_ckd_on_record_is_not_mixed_with_needing_an_acr(tmp_path):
    table = "well,50,F,95,,0\nlow,50,F,50,,0\ndiabetic,50,F,95,,1\ntested,50,F,50,9,0\n"
    clinic = opened(tmp_path, "patient_id,age,sex,egfr,acr_mg_g,diabetes\n" + table)
    assert (ids(clinic, Listed.NO_CKD), ids(clinic, Listed.NEEDS_ACR)) == (["well"], ["low", "diabetic"])


def test_filters_narrow_the_view_and_a_search_looks_past_them(clinic):
    mark_all(owner(), clinic.dataset, "top")
    assert set(ids(clinic, Listed.REFER, marks=(Marked.NONE,))) == {"protein", "no-acr"}
    assert ids(clinic, marks=(Marked.REFERRED,), hide_marked=True) == ["top"]
    assert ids(clinic, providers=("B",), stages=("G3a",)) == ["near", "well"]
    assert ids(clinic, Listed.REFER, search="WELL", providers=("A",)) == ["well"]


def test_the_counts_follow_a_mark_at_once(clinic):
    before = worklist.open_worklist(clinic, Filters(Listed.REFER, hide_marked=True))
    mark_all(owner(), clinic.dataset, "protein")
    after = worklist.open_worklist(clinic, Filters(Listed.REFER, hide_marked=True))
    fewer = {listed: by for listed in Listed if (by := before.counts[listed] - after.counts[listed])}
    assert fewer == {Listed.ALL_ACTIONS: 1, Listed.REFER: 1, Listed.EVERYONE: 1}
    assert after.counts[Listed.REFER] == len(after.rows) == 2
    assert after.waiting == before.waiting | {Urgency.ROUTINE: before.waiting[Urgency.ROUTINE] - 1}


@pytest.mark.parametrize(
    ("order", "column", "ascending"),
    [
        (SortOrder.RISK, "risk", False),
        (SortOrder.EGFR, "egfr", True),
        (SortOrder.ACR, "acr_mg_g", False),
        (SortOrder.POTASSIUM, "potassium", False),
        (SortOrder.YOUNGEST, "age", True),
        (SortOrder.OLDEST, "age", False),
    ],
)
def test_sorting_is_by_value_over_the_whole_list_with_the_missing_last(tmp_path, order, column, ascending):
    random = np.random.default_rng(0)
    table = made_up.registry(120).iloc[:, :5]
    table = table.assign(age=random.integers(19, 105, 120), egfr=random.integers(5, 120, 120))
    table["potassium"] = random.uniform(3, 7, 120).round(1)
    for name in ("age", "egfr", "acr_mg_g", "potassium"):
        table[name] = table[name].mask(random.random(120) < 0.1)
    clinic = opened(tmp_path, table.to_csv(index=False))
    expected = rows(clinic).sort_values(column, ascending=ascending, kind="stable")
    assert expected[column].isna().any() and len(expected) == 120
    # A range has its own place among the risks.
    ranged = set(expected["patient_id"][expected["risk_low"].notna()]) if order is SortOrder.RISK else set()
    found, wanted, usual = (
        [each for each in listed if each not in ranged]
        for listed in (ids(clinic, order=order), expected["patient_id"], ids(clinic))
    )
    assert found == wanted != usual


def test_ids_that_are_numbers_sort_by_value_and_names_in_any_case(tmp_path):
    named = [("10", "bell"), ("100", ""), ("9", "Cole"), ("2", "Adams")]
    table = "patient_id,name,age,sex,egfr\n" + "".join(f"{number},{name},60,F,50\n" for number, name in named)
    clinic = opened(tmp_path, table)
    assert ids(clinic, order=SortOrder.ID) == ["2", "9", "10", "100"]
    assert ids(clinic, order=SortOrder.NAME) == ["2", "10", "9", "100"]
    assert SortOrder.POTASSIUM not in worklist.orders(clinic)
    assert ids(clinic, order=SortOrder.POTASSIUM) == ids(clinic)


def test_a_whole_id_comes_first_in_a_search(tmp_path):
    clinic = opened(tmp_path, "patient_id,age,sex,egfr\n17,60,F,10\n7,60,F,50\n8,60,F,50\n")
    assert ids(clinic, search=" 7 ") == ["7", "17"]


def test_a_laboratorys_export_does_not_promise_a_check_against_outcomes(tmp_path):
    results = [f"A,1950-01-01,F,{year}-03-01,eGFR,40,mL/min/1.73m2" for year in (2021, 2022)]
    results.append("A,1950-01-01,F,2022-03-01,Urine ACR,30,mg/mmol")
    clinic = opened(tmp_path, "\n".join(["patient_id,birth_date,sex,date,test,result,unit", *results]))
    said = trust.in_dataset(clinic.view).parts[0].text
    assert said.startswith("These risks have not been checked on your patients. That needs a table of diagnoses")


def test_an_id_is_found_however_it_is_spaced(tmp_path):
    clinic = opened(tmp_path, "patient_id,age,sex,egfr\n999 110 7101,60,F,10\n9992227102,60,F,50\nA(1,60,F,50\n")
    assert ids(clinic, search="9991107101") == ["999 110 7101"]
    assert ids(clinic, search="999 222 7102") == ["9992227102"]
    assert ids(clinic, search="a(1") == ["A(1"] and ids(clinic, search="9.9") == ids(clinic, search="[\té\\") == []


def test_names_are_found_and_sorted_whatever_their_order_and_accents(tmp_path):
    names = {"9434765919": "José García", "2": '"García, José"', "3": "Ana García", "4": "Álvaro Ruiz", "5": "Zoe Li"}
    lines = [f"{patient_id},{name},60,F,50\n" for patient_id, name in names.items()]
    clinic = opened(tmp_path, "".join(["patient_id,name,age,sex,egfr\n", *lines]))
    on_the_patient_page = find_patients(clinic, "Garcia Jose").shown["patient_id"].tolist()
    assert ids(clinic, search="Garcia Jose") == on_the_patient_page == ["9434765919", "2"]
    assert ids(clinic, search="943 476 5919") == ["9434765919"]
    assert ids(clinic, order=SortOrder.NAME) == ["4", "3", "2", "9434765919", "5"]


def test_the_dead_are_not_listed_found_or_opened(tmp_path):
    table = made_up.registry(60)
    clinic, dead = opened(tmp_path, table.to_csv(index=False)), table.query("death == 1")["patient_id"]
    assert set(ids(clinic)) == set(table["patient_id"]) - set(dead)
    assert ids(clinic, search=dead.iloc[0]) == []
    with pytest.raises(Refused, match="No living patient"):
        patients.open_patient(clinic, dead.iloc[0])


def test_the_next_extract_shows_whose_risk_has_changed_and_why(clinic, tmp_path):
    later = opened(tmp_path, CLINIC.replace("near,,B,70,M,45,14", "near,,B,70,M,35,14"))
    change = patients.change(later.view, "near")
    assert change.risk == patients.open_patient(clinic, "near").scored.chosen.risk
    assert [(each.before[:8], each.after[:8], each.effect) for each in change.shifts] == [
        ("eGFR: 45", "eGFR: 35", pytest.approx(2 * 0.5567))
    ]
    assert patients.change(later.view, "top").shifts == ()


def test_an_excel_export_keeps_text_as_text_and_names_the_policy(clinic):
    columns = workbook(clinic)
    assert [(cell.value, cell.data_type) for cell in columns["Name"] if cell.value] == [("{=2}", "s"), ("=1+1", "s")]
    assert {cell.value for cell in columns["Cutoffs used"]} == {"default cutoffs"}


def test_an_export_gives_a_bound_as_reported_and_a_risk_as_a_percentage(tmp_path):
    columns = workbook(opened(tmp_path, "patient_id,age,sex,egfr,acr_mg_mmol\na,60,F,25,<3\nb,60,F,25,3\n", "uk"))
    assert [cell.value for cell in columns["ACR (mg/mmol)"]] == ["<3", 3]
    by_hand = 100 * EQUATIONS["kfre-4-uk"].risk(
        pd.DataFrame([{"age": 60, "male": 0, "egfr": 25, "acr_mg_g": 26.52}]), 60
    )
    assert columns["Risk (%)"][1].value == pytest.approx(by_hand[0], abs=0.001)


@pytest.mark.parametrize(("region", "header", "acr"), [("uk", "mg/mmol", 40), ("north-america", "mg/g", 353.6)])
def test_a_download_has_the_pages_headers_and_units_and_the_teams_notes(tmp_path, region, header, acr):
    clinic = opened(tmp_path, CLINIC.replace("=1+1", "José García"), region)
    for note in ("Rang him", "Rang again"):
        add_note(clinic, "top", note)
    mark_all(owner(), clinic.dataset, "protein")
    file, page = downloaded(clinic), worklist_table(rows(clinic)).set_index("Id")
    assert list(page) == ["When", "Name", "Age", "Next action", "eGFR", "Risk", "Mark"]
    for column in ("When", "Age", "Mark"):
        assert file[column].equals(page[column])
    assert not [name for name in file if "_" in name]
    assert (file["Name"]["top"], float(file[f"ACR ({header})"]["top"])) == ("José García", acr)
    assert re.fullmatch(r"\d+ \w+ \d+, .+: Rang again \| .+: Rang him", file["Notes"]["top"])
    assert file["Notes"]["well"] == ""
    assert file["About this file"].iloc[0].startswith("Risk is of kidney failure within 5 years, by KFRE")


def test_a_download_does_not_name_the_lowest_tier_beside_an_urgent_action(tmp_path):
    clinic = opened(tmp_path, "patient_id,age,sex,egfr,acr_mg_g,potassium\nill,70,F,55,5,6.8\nwell,70,F,55,5,4\n")
    assert downloaded(clinic)["Tier"].to_dict() == {"ill": "", "well": "Low"}


@pytest.mark.parametrize(
    ("reason", "shown"),
    [
        ("Dialysis or transplant", "Dialysis or transplant"),
        (ALREADY_CKD, "Already has CKD"),
        ("Outside the study, which needs: diabetes and hypertension", "Not estimated"),
    ],
)
def test_the_risk_column_is_wide_enough_for_its_reason(clinic, reason, shown):
    table = worklist_table(rows(clinic).assign(risk_text="", not_scored_reason=reason))
    assert set(table["Risk"]) == {shown}
    for action in ("Refer", "Refer " * 15, "Refer " * 40):
        fitted = grid.fit(table.assign(**{"Next action": action}), "Next action")
        assert fitted.row_height or fitted.columns["Risk"]["width"] >= 6 * len(shown)


def test_an_empty_list_is_shown_and_exported_with_its_columns(clinic):
    nobody, everyone = (worklist.open_worklist(clinic, Filters(search=text)) for text in ("nobody", ""))
    assert worklist_table(worklist.describe_rows(clinic, nobody.rows, nobody.marks)).empty
    assert list(worklist.export_table(clinic, nobody)) == list(worklist.export_table(clinic, everyone))


@pytest.mark.parametrize("horizon", [TWO_YEARS, FIVE_YEARS])
def test_everyone_whose_plan_has_a_referral_is_in_that_view_at_any_horizon(tmp_path, horizon):
    clinic = opened(tmp_path, made_up.registry(40).iloc[:, :5].to_csv(index=False))
    clinic = open_clinic(owner(), clinic.dataset, replace(clinic.view, horizon=horizon))
    plans = {patient: patients.open_patient(clinic, patient).plan for patient in ids(clinic)}
    referred = [patient for patient, plan in plans.items() if any(each.rule.kind == "refer" for each in plan.open)]
    assert ids(clinic, Listed.REFER) == referred and 0 < len(referred) < 40
    assert rows(clinic)["next_action"].tolist() == [plan.open[0].text if plan.open else "" for plan in plans.values()]


def test_the_risk_of_dying_first_is_not_cut_down_by_kfre_which_ignores_death(tmp_path, monkeypatch):
    clinic = opened(tmp_path, "patient_id,age,sex,egfr,acr_mg_g\np,76,M,8,7000\n")
    monkeypatch.setattr(patients, "_death_risks", lambda *_: {TWO_YEARS: 0.1, FIVE_YEARS: 0.25})
    assert [each.death for each in patients.open_patient(clinic, "p").scored.risks] == [0.1, 0.25]


def test_the_summary_gives_no_advice_about_a_drug_that_is_not_known_to_be_taken(tmp_path):
    table = "patient_id,age,sex,egfr,acr_mg_g,diabetes,potassium,acei_arb\np,60,F,25,500,1,5.8,1\n"
    summary = summary_html(patients.open_patient(opened(tmp_path, table), "p"), None)
    assert "metformin" not in summary.lower() and "Not checked: " in summary and "most drugs" in summary
    assert "Review ACE inhibitor or ARB: potassium 5.8" in summary


def test_trust_counts_the_patients_whose_risk_needs_a_second_look(clinic):
    said = trust.in_dataset(clinic.view).parts
    assert "have not been checked on your patients" in said[0].text
    assert said[2].rows.iloc[:, :2].to_numpy().tolist() == [["Not scored", "2"], ["A result over a year old", "1"]]


def test_a_spreadsheets_patient_gets_a_plan_a_summary_and_fhir(clinic):
    found = patients.open_patient(clinic, "top")
    assert found.plan.open[0].text.startswith("Refer to nephrology")
    assert "drugs" in found.plan.unchecked and not any("SGLT2" in action.text for action in found.plan.open)
    assert "5 Jan 2020" in data_notes(found)[0] and "over a year old" in data_notes(found)[0]
    assert "=1+1" in summary_html(found, None)
    assert json.loads(fhir_json(found))["prediction"][-1]["probabilityDecimal"] == pytest.approx(
        100 * found.scored.chosen.risk, rel=0.01
    )
    assert "A urine ACR would narrow this most" in summary_html(patients.open_patient(clinic, "no-acr"), None)


def test_a_contraindicated_drug_is_never_worded_as_advice(tmp_path):
    clinic = opened(tmp_path, "patient_id,age,sex,egfr,acr_mg_g,diabetes,sglt2_inhibitor\np,60,F,15,500,1,0\n")
    found = patients.open_patient(clinic, "p")
    assert [action.held_by for action in found.plan.held if "SGLT2" in action.text] == [("eGFR under 20",)]
    assert "SGLT2" not in summary_html(found, None) + rows(clinic)["actions"].iloc[0]


def test_an_equations_range_is_that_of_repeating_both_tests(clinic):
    risk = patients.open_patient(clinic, "top").scored.chosen
    margin = np.hypot(0.5567 * 0.2 * 32 / 5, 0.4510 * np.log(2))
    assert (risk.range.low, risk.range.high) == pytest.approx(1 - (1 - risk.risk) ** np.exp([-margin, margin]))


def test_what_if_gives_the_risk_of_the_other_patient_or_says_why_not(clinic):
    view = clinic.view
    other = view.scoring.today.frame().iloc[[0]].assign(egfr=50.0)
    assert what_if(view.scoring.today.predictions(), 0, FIVE_YEARS, {"egfr": 50}) == pytest.approx(
        EQUATIONS[KFRE].risk(other, 60)[0]
    )
    with pytest.raises(Refused, match="60 or more"):
        what_if(view.scoring.today.predictions(), 0, FIVE_YEARS, {"egfr": 80})


def test_a_trained_model_has_kfre_beside_it_an_honest_interval_and_a_risk_of_death(tmp_path):
    table = made_up.registry(2000)
    opened(tmp_path, table.to_csv(index=False))
    train_model(owner(), TrainingRequest("clinic", "ours"))
    view = open_view(owner(), "clinic", "ours")
    clinic, living = open_clinic(owner(), view.dataset, view), table.query("death == 0")[:40]
    found = [patients.open_patient(clinic, patient) for patient in living["patient_id"]]
    risks, true = [each.scored.chosen for each in found], np.array(table.attrs["true_risk_5y"])[living.index]
    assert np.mean([each.range.low < risk < each.range.high for each, risk in zip(risks, true, strict=True)]) >= 0.75
    assert np.median([each.range.high / each.range.low for each in risks]) < 3
    assert np.mean([each.death for each in risks]) == pytest.approx(0.19, abs=0.04)
    assert found[0].facts["kfre_5y"] == pytest.approx(EQUATIONS[KFRE].risk(living[:1], 60)[0])
    assert kfre_beside(found[0]).startswith(EQUATIONS[KFRE].label)


def test_the_calculator_matches_the_reference_value_and_stores_nothing(workspace_folder):
    model = catalogue.find_model(guest(), KFRE)
    before = {path: path.read_bytes() for path in workspace_folder.rglob("*") if path.is_file()}
    entries = {
        "age": TypedValue(65),
        "male": TypedValue(1),
        "egfr": TypedValue(25),
        "acr_mg_g": TypedValue(300 / 8.84, "mg/mmol"),
    }
    found, _ = calculate(guest(), model, entries, None)
    assert [each.risk for each in found.scored.risks] == pytest.approx([0.131614, 0.356335], abs=1e-6)
    assert {path: path.read_bytes() for path in workspace_folder.rglob("*") if path.is_file()} == before
    with pytest.raises(Refused, match="eGFR must be from"):
        calculate(guest(), model, entries | {"egfr": TypedValue(900)}, None)


def open_everyone(clinic, patient_ids):
    for patient in patient_ids:
        found, history = patients.open_patient(clinic, patient), patients.history(clinic, patient)
        assert patient in summary_html(found, history)
        assert (trajectory(history, None) is None) == history.results.empty
        if found.scored:
            patients.records_behind(clinic.view, patient, found.scored.explanation.contributions[0].feature)
            patients.change(clinic.view, patient)


def test_the_demo_supports_every_view(demo_workspace, workspace_folder):
    shutil.copytree(demo_workspace, workspace_folder)
    view = open_view(owner(), "demo", "demo-kidney-failure/from-kfre")
    clinic = open_clinic(owner(), view.dataset, view)
    listed = worklist.open_worklist(clinic, Filters())
    assert all(listed.counts[each] for each in Listed) and all(listed.waiting[each] for each in Urgency)
    open_everyone(clinic, [ids(clinic, listed)[at] for listed in Listed for at in (0, -1)])
    assert trust.in_dataset(view).parts[-2].rows.iloc[0, 0] == "Not scored"


def test_on_the_uk_cohort_heavy_albuminuria_is_listed_from_the_lowest_tier_too(shared):
    site.set_region(owner(), "uk")
    path = shared("data/uk-primary-care/cohort.csv")
    clinic = open_clinic(owner(), import_dataset(owner(), [path], "uk", Answers({"time": "followup_years"})))
    heavy = pd.read_csv(path)["acr_mgmmol"] >= 70
    listed = rows(clinic)
    listed = listed[heavy[listed.index] & (listed["under_nephrology"] != 1)]
    assert listed["kinds"].str.contains("refer").all() and listed["lowest_tier"].sum() > 10
    assert np.mean(clinic.view.today.risk(FIVE_YEARS)[heavy] < 0.03) == pytest.approx(1 / 3, abs=0.05)


@pytest.mark.full
def test_every_sparse_medicare_history_opens(shared):
    import_dataset(owner(), [shared("data/synpuf-500")], "claims")
    # Nearly everyone here has a CKD flag, so the study is loosened until it has events to learn from.
    study = load_study("population-onset").varied({"population": {"exclude": []}}).with_horizons((Horizon(12),))
    train_model(owner(), TrainingRequest("claims", "onset", study=study))
    view = open_view(owner(), "claims", "onset")
    clinic = open_clinic(owner(), view.dataset, view)
    everyone = rows(clinic)
    assert len(worklist_table(everyone)) > 470
    open_everyone(clinic, everyone["patient_id"])
