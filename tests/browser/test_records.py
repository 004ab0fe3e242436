"""Dated records in the browser."""

import re

import pytest
from playwright.sync_api import expect

from ckd_core.access import actors
from ckd_core.access.datasets import find_dataset
from ckd_core.scoring.care import open_clinic
from ckd_core.scoring.in_service import views_in_service
from ckd_core.scoring.view import open_view
from ckd_core.studies.files import load_study
from ckd_core.workflows.clinic.today import highest_risk_patient
from ckd_core.workflows.models.service import serve
from ckd_core.workflows.models.training import TrainingRequest, train_model


def open_the_highest_risk(dashboard, model):
    """The worklist ranks by kidney failure, so a patient with a risk by another model in service is sought by id."""
    actor = actors.owner(dashboard.server.workspace)
    dataset = find_dataset(actor, dashboard.main.get_by_role("combobox", name=re.compile("Dataset$")).input_value())
    (view,) = (each for each in views_in_service(actor, dataset) if model in each.model.label)
    dashboard.open("Worklist")
    dashboard.type("Search by id or name", highest_risk_patient(open_clinic(actor, dataset, view)))
    dashboard.click_row()


def see_every_analysis(dashboard, model, outcome):
    tabs = {
        "Risk tiers": {
            "Who is in each tier": "Age",
            "Lead time": "months",
            "Tiers by share of cases": "at or above",
            "Outcomes": "Number at risk",
        },
        "Performance": {
            "Subgroups": "65",
            "By cutoff": "Sensitivity",
            "Misses and false alarms": "False",
            "The later period": "Age and sex alone",
        },
    }
    for page, parts in tabs.items():
        dashboard.open(page)
        for tab, text in parts.items():
            dashboard.pick(tab)
            dashboard.shows(text)
    open_the_highest_risk(dashboard, model)
    dashboard.chart("Why this risk")
    dashboard.pick("Why this risk")
    if dashboard.main.get_by_role("radiogroup", name="Outcome").count():
        dashboard.pick(outcome)
    dashboard.shows(f"{outcome} within 1 year")
    dashboard.shows("The records behind")


@pytest.mark.full
def test_the_demo_has_a_worklist_for_today_and_an_onset_model(owner):
    owner.shows("patients as of 31 Dec 2022")
    # In a demo this small, only the paper's definition has enough outcomes for every analysis.
    admin = actors.owner(owner.server.workspace)
    train_model(admin, TrainingRequest("demo", "codes-only", study=load_study("population-onset", "codes-only")))
    serve(open_view(admin, "demo", "codes-only"), "The paper's own definition")
    owner.open("Risk tiers")
    owner.choose("Model", "codes-only")
    see_every_analysis(owner, "codes-only", "CKD onset")
    owner.open("Studies")
    owner.pick("Cohort")
    owner.shows("Table 1")
    with owner.page.expect_download() as started:
        owner.click("Full report")
    assert "Kruskal-Wallis" in started.value.path().read_text(encoding="utf-8")


@pytest.mark.full
def test_medicare_claims_go_from_upload_to_an_explained_patient(owner, shared):
    owner.upload(*sorted(shared("data/synpuf-inpatient").iterdir()))
    owner.click("Import")
    owner.shows("version 1", timeout=300_000)
    owner.click("Train models on its outcomes")
    owner.shows("judging by their claims alone")
    owner.choose("Study", "CKD onset")
    owner.shows("patients are eligible on 2008-12-31")
    owner.click(re.compile("^Train$"))
    owner.shows("XGBoost is the only learner", timeout=600_000)
    owner.settle()
    owner.pick("The later period")
    expect(owner.main.get_by_role("alert").filter(has_text="thin out")).to_contain_text("not recalibrated")
    owner.put_in_service("There is no equation for claims")
    see_every_analysis(owner, "XGBoost", "CKD by codes or results")


@pytest.mark.full
def test_the_last_two_studies_run_from_the_page_and_reach_the_patient(owner):
    owner.choose("Dataset", "demo")
    for study, horizon, model in (("eGFR thresholds", None, "Imputed"), ("monthly", "3 years", "LSTM")):
        owner.open("Studies")
        owner.pick("Train new models")
        owner.choose("Study", study)
        if horizon:
            owner.main.get_by_role("combobox", name=re.compile("Horizons$")).fill(horizon)
            owner.page.get_by_role("option").filter(has_text=horizon).first.click()
            owner.page.keyboard.press("Escape")
            owner.settle()
        owner.pick("Also run the paper's comparisons, which takes several minutes")
        owner.click(re.compile("^Train$"))
        expect(owner.main.get_by_role("cell").filter(has_text=model).first).to_be_visible(timeout=400_000)
        owner.settle()
        owner.put_in_service("To see it on the patient's page")
    open_the_highest_risk(owner, "LSTM")
    owner.shows("advise against")
    owner.pick("Why this risk")
    if owner.main.get_by_role("radiogroup", name="Outcome").count():
        owner.pick("CKD coded twice")
    owner.chart("When each record moved the risk")
    owner.pick("Next stages")
    owner.shows("demo-egfr-thresholds")
