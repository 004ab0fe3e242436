"""The five headline features, from a browser, on the demo and on public data."""

import re

import pytest
from playwright.sync_api import expect

from tests import made_up


def see_curves_by_tier(dashboard):
    dashboard.open("Risk tiers")
    chart = dashboard.chart("by risk tier")
    for part in ("1 − Kaplan-Meier", "Cumulative incidence", "differ by more than chance", "Number at risk"):
        expect(chart).to_contain_text(part)
    expect(dashboard.main).not_to_contain_text(re.compile("Kruskal|log-rank", re.I))


def explain_a_patient(dashboard):
    dashboard.open("Worklist")
    dashboard.open_scored_patient()
    dashboard.pick("Why this risk")
    chart = dashboard.chart("largest reason first")
    (card,) = [card for card in dashboard.cards() if card.startswith("Kidney failure within 5 years")]
    risk = re.search(r"\n(\S+%) High tier", card)[1]
    expect(chart).to_contain_text(f"{risk}, High")
    dashboard.shows(f"Kidney failure within 5 years: {risk}, High tier")
    expect(dashboard.chart("Why this risk (SHAP)")).to_contain_text(risk)
    expect(chart).to_contain_text("eGFR: ")
    dashboard.open("Performance")
    dashboard.pick("Risk drivers")
    for title in ("What matters most", "Which way each factor pushes", "how its effect changes"):
        dashboard.chart(title)


def move_and_save_the_cutoffs(dashboard):
    dashboard.open("Cutoffs")
    before = dashboard.cards()
    dashboard.type("High from (%)", 2)
    dashboard.shows("The cutoffs cross")
    dashboard.type("High from (%)", 29)
    dashboard.main.get_by_role("slider").first.press("ArrowRight")
    dashboard.shows("Intermediate: 3.5% to under 29%")
    dashboard.settle()
    expect(dashboard.chart("by risk tier")).to_contain_text("29% or more")
    expect(dashboard.main.get_by_test_id("stTable")).to_contain_text(re.compile("Flag at 29%.*Sensitivity", re.S))
    after = dashboard.cards()
    assert after != before
    dashboard.click("Publish")
    dashboard.confirm("Fewer places")
    dashboard.shows("policy 1")
    dataset = dashboard.main.get_by_role("combobox", name="Dataset").input_value()
    dashboard.server.restart()
    dashboard.visit()
    dashboard.choose("Dataset", dataset)
    dashboard.shows("Intermediate: 3.5% to under 29%")
    dashboard.open("Cutoffs")
    assert dashboard.cards() == after


def find_the_neighbours_of_stage_3(dashboard, code):
    dashboard.type("Search by code or words", "chronic kidney")
    dashboard.shows("Nearest to")
    dashboard.type("Search by code or words", code)
    expect(dashboard.main.get_by_role("heading", name="Nearest to")).to_contain_text(re.compile("stage (3|III)", re.I))
    expect(dashboard.main.get_by_test_id("stTable")).to_contain_text(re.compile("kidney", re.I))
    dashboard.shows(re.compile(r"(585|N18)\.3.* is in (no )?cluster"))
    dashboard.chart("clusters")
    dashboard.open("Clusters")
    dashboard.pick("Methods")
    dashboard.shows("skip-gram")


def test_the_demo_does_the_whole_job_with_no_file(owner):
    owner.shows("Synthetic data")
    see_curves_by_tier(owner)
    explain_a_patient(owner)
    move_and_save_the_cutoffs(owner)
    owner.open("Disease map")
    find_the_neighbours_of_stage_3(owner, "N18.3")


def test_a_clinics_table_gets_kfre_risks_and_its_text_stays_text(owner, tmp_path):
    name = "<b>x</b> **y** :red[z] :smile:"
    (tmp_path / "clinic.csv").write_text(f"MRN;Name;Age;Sex;eGFR;ACR\n007;{name};65;M;25;300\n8;;50;F;95;10\n")
    (tmp_path / "scan.csv").write_bytes(b"%PDF-1.7")
    owner.upload(tmp_path / "scan.csv")
    owner.shows("is a PDF document")
    owner.visit()
    owner.upload(tmp_path / "clinic.csv")
    expect(owner.main.get_by_role("button", name="Import", exact=True)).to_be_disabled()
    owner.pick("mg/g")
    owner.pick("UK")
    owner.click("Import")
    owner.shows("Imported 'clinic', version 1")
    owner.click("Open the worklist")
    owner.click_row()
    assert owner.main.get_by_role("heading", level=1).inner_text().replace("\u2060", "") == name
    owner.shows("Kidney failure within 5 years: 22%, High tier")
    owner.shows("KFRE 4-variable, UK, default cutoffs")
    owner.open("Worklist")
    owner.type("Search by id or name", "8")
    owner.click_row()
    owner.shows("An eGFR under 60 within 5 years: ")
    owner.shows("Not estimated: kidney failure (no CKD on record)")
    owner.open("Cutoffs")
    owner.shows("Nobody is in this tier")
    owner.shows("There are no curves")
    owner.upload(tmp_path / "clinic.csv")
    owner.shows("The earlier answers for 'clinic' are filled in")


@pytest.mark.full
def test_a_list_with_no_acr_has_ranges_and_its_empty_tiers_do_not_reassure(owner, tmp_path):
    (tmp_path / "bare.csv").write_text("patient_id,age,sex,egfr\nA,45,M,9\nB,59,M,29\n")
    owner.upload(tmp_path / "bare.csv")
    if owner.main.get_by_text("KFRE region").count():
        owner.pick("UK")
    owner.click("Import")
    owner.click("Open the worklist")
    assert [" to " in row["Risk"] for row in owner.rows()] == [True, True]
    owner.open("Home")
    owner.shows("No patient has a tier. This does not mean low risk.")


@pytest.mark.full
def test_a_yes_no_outcome_trains_and_says_why_it_has_no_curves(owner, tmp_path):
    table = made_up.registry(300).drop(columns=["followup_days", "death"])
    for name, rows, result in (
        ("few", table.head(30), "Too few events"),
        ("enough", table, "is the only learner trained"),
    ):
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
        owner.upload(tmp_path / f"{name}.csv")
        if name == "enough":
            owner.pick("A new dataset")
        owner.click("Import")
        owner.click("Train models on its outcomes")
        owner.click(re.compile("^Train$"))
        owner.shows(result, timeout=180_000)
        owner.settle()
    owner.open("Risk tiers")
    owner.shows("not when, so there are no curves")


@pytest.mark.full
def test_the_uk_cohort_goes_from_upload_to_a_saved_policy(owner, shared):
    owner.upload(shared("data/uk-primary-care/cohort.csv"))
    owner.pick("years")
    if owner.main.get_by_text("KFRE region").count():
        owner.pick("UK")
    owner.click("Import")
    owner.shows("Imported 'cohort', version 1")
    owner.open("Home")
    assert [card.split("\n")[1].split()[0] for card in owner.cards()] == ["13,354", "547", "1,002"]
    owner.open("Studies")
    owner.click(re.compile("^Train$"))
    owner.shows("Training: ")
    owner.shows("it beats KFRE 4-variable, UK", timeout=400_000)
    owner.settle()
    owner.put_in_service("Beats KFRE")
    owner.open("Performance")
    owner.shows("without the model having seen them")
    see_curves_by_tier(owner)
    explain_a_patient(owner)
    move_and_save_the_cutoffs(owner)


@pytest.mark.full
def test_a_discharge_file_becomes_a_disease_map(owner, shared):
    owner.upload(shared("data/nhds-2010/discharges.csv.gz"))
    owner.click("Import")
    owner.click("Make its disease map")
    owner.click("Build the disease map")
    owner.shows("Search by code or words", timeout=900_000)
    find_the_neighbours_of_stage_3(owner, "585.3")
