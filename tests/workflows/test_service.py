import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

from ckd_core.access.actors import guest, owner
from ckd_core.access.site import set_region
from ckd_core.errors import Refused
from ckd_core.explain.contributions import contributions_in_fold
from ckd_core.ingest.proposal import NO_ANSWERS
from ckd_core.models.fit import Link, fit_calibrator
from ckd_core.planning.budget import Assumptions
from ckd_core.scoring import catalogue
from ckd_core.scoring.care import open_clinic
from ckd_core.scoring.in_service import current_policy, views_in_service
from ckd_core.scoring.view import open_view
from ckd_core.simulate.population import write_population
from ckd_core.studies.files import load_study
from ckd_core.tiers.policy import Cutoffs
from ckd_core.workflows.clinic import patients
from ckd_core.workflows.data import datasets
from ckd_core.workflows.data.importing import import_dataset
from ckd_core.workflows.models import service
from ckd_core.workflows.models.monitoring import monitor
from ckd_core.workflows.models.performance import evaluate
from ckd_core.workflows.models.recalibration import recalibrate
from ckd_core.workflows.models.training import TrainingRequest, train_model
from ckd_core.workflows.population import planning
from tests import made_up
from tests.updating import start_or_update

KFRE, FAILURE = "kfre-4-north-america", "kidney failure"
CUTOFFS = Cutoffs.of((0.1, 0.3))


@pytest.fixture(autouse=True)
def region(workspace_folder):
    set_region(owner(), "north-america")


def imported(folder, rows, name="clinic"):
    rows.to_csv(folder / "table.csv", index=False)
    return import_dataset(owner(), [folder / "table.csv"], name, NO_ANSWERS)


def train(seed=0):
    return train_model(owner(), TrainingRequest("clinic", "own", "logistic", seed=seed))


def serving(dataset):
    return [view.model.key for view in views_in_service(owner(), dataset)]


def test_a_model_stays_in_service_through_retraining_until_retired_or_rolled_back(tmp_path):
    clinic = imported(tmp_path, made_up.registry(800))
    train()
    old = open_view(owner(), clinic, "own/logistic")
    service.put_in_service(old, CUTOFFS, "Beats KFRE", 0, 0)
    assert current_policy(old).cutoffs == CUTOFFS
    train(seed=1)
    first = catalogue.models_for(owner(), clinic)[0]
    assert (first.name, first.in_service, serving(clinic)) == ("own/logistic@1", True, [old.model.key])

    kfre = open_view(owner(), clinic, KFRE)
    was, will_be = (CUTOFFS.assign(view.today.risk(view.horizon)) for view in (old, kfre))
    counts = service.tier_changes(kfre, CUTOFFS)
    assert counts.loc["Low", "Intermediate"] == ((was == 0) & (will_be == 1)).sum()
    assert counts.to_numpy().sum() == 800
    for view, reason, version, message in (
        (kfre, " ", 1, "reason"),
        (kfre, "Late", 0, "changed elsewhere"),
        (replace(kfre, actor=guest()), "Why not", 1, "guest"),
    ):
        with pytest.raises(Refused, match=message):
            service.put_in_service(view, CUTOFFS, reason, version, 0)
    assert current_policy(kfre).version == 0

    service.put_in_service(kfre, CUTOFFS, "Simpler", 1, 0)
    assert serving(clinic) == [KFRE]
    service.roll_back(owner(), clinic, FAILURE, "Worse", 2)
    assert serving(clinic) == [old.model.key]
    service.retire(owner(), clinic, FAILURE, "Paused", 3)
    assert serving(clinic) == []
    reasons = [each.reason for each in service.service_history(owner(), clinic)]
    assert reasons == ["Paused", "Worse", "Simpler", "Beats KFRE"]


def test_the_board_report_says_when_a_borrowed_model_has_been_deleted(tmp_path):
    imported(tmp_path, made_up.registry(800))
    train()
    today = imported(tmp_path, made_up.registry(300).drop(columns=["followup_days", "event", "death"]), "today")
    service.serve(open_view(owner(), today, "own/logistic"), "Borrowed")

    def report(model):
        view = open_view(owner(), today, model)
        return planning.board_report(view, current_policy(view), current_policy(view), Assumptions())

    assert "not in service" not in report("own/logistic") and "The worklist uses Logistic" in report(KFRE)
    datasets.delete_dataset(owner(), "clinic")
    said = report(KFRE)
    assert "which is not in service. The model in service for it has been deleted." in said
    assert "in force" not in said and "Forecast of kidney failure" in said
    lacking = planning.outlook(open_view(owner(), today, "ckdpc-decline")).lacking
    assert "No forecast of kidney failure. The model in service for it has been deleted." in lacking


def test_a_retired_question_raises_no_alert_and_no_error(tmp_path):
    def update(*egfrs):
        path = tmp_path / f"{egfrs}.csv"
        rows = {"patient_id": ["a", "b"], "age": 69, "sex": "F", "egfr": egfrs, "acr_mg_g": 100}
        # Under a kidney team, so that no referral is raised whatever is in service.
        pd.DataFrame(rows).assign(under_nephrology=1).to_csv(path, index=False)
        return start_or_update(path)

    service.retire(owner(), update(55, 55).dataset, FAILURE, "Paused", 0)
    quiet = update(25, 55)
    assert (quiet.alerts.raised, quiet.alerts.why_not) == (0, None)
    service.roll_back(owner(), quiet.dataset, FAILURE, "Resumed", 1)
    assert update(25, 25).alerts.raised == 1


def test_retrospective_and_synthetic_models_never_serve_uploaded_patients(tmp_path):
    clinic = imported(tmp_path, made_up.registry(800))
    view = open_view(owner(), clinic, KFRE)
    study = load_study("kidney-failure").model_copy(update={"retrospective": True})
    looking_back = replace(view, scoring=replace(view.scoring, model=replace(view.model, study=study)))
    with pytest.raises(Refused, match=r"(?i)retrospective"):
        service.put_in_service(looking_back, CUTOFFS, "No", 0, 0)

    owner().workspace.datasets.add(
        "demo", lambda folder: shutil.copytree(clinic.folder, folder, dirs_exist_ok=True), synthetic=True
    )
    train_model(owner(), TrainingRequest("demo", "toy", "logistic"))
    for name in ("toy/logistic", "toy/logistic@1", recalibrate(open_view(owner(), "demo", KFRE)).name):
        assert name not in [each.name for each in catalogue.models_for(owner(), clinic)]
        with pytest.raises(Refused, match="synthetic data cannot score"):
            open_view(owner(), clinic, name)


@pytest.mark.parametrize("name", [KFRE, "own/logistic"])
def test_a_recalibration_is_listed_explained_and_served(tmp_path, name):
    clinic = imported(tmp_path, made_up.registry(800))
    train()
    made = recalibrate(open_view(owner(), clinic, name))
    assert made in catalogue.models_for(owner(), clinic)
    view = open_view(owner(), clinic, made.name)
    assert evaluate(view)[view.horizon].observed_over_expected == pytest.approx(1, abs=0.06)
    rows = np.flatnonzero(view.scoring.past.predictions().folds == 2)
    added = contributions_in_fold(view.scoring.past.predictions(), rows, 2).contributions.sum(axis=1)
    assert np.ptp(logit(view.past.risk(view.horizon)[rows]) - added) < 1e-6
    living = view.scoring.today.frame().iloc[rows].query("death == 0")["patient_id"]
    opened = patients.open_patient(open_clinic(owner(), clinic, view), living.iloc[0]).scored
    assert opened.explanation.risk == pytest.approx(opened.risks[-1].risk)
    service.put_in_service(view, CUTOFFS, "Local", 0, 0)
    assert recalibrate(view).name.endswith("@2")
    assert serving(clinic) == [made.key]
    assert not monitor(view).alarms
    datasets.delete_dataset(owner(), "clinic")
    assert owner().workspace.recalibrations.everything() == []


def test_past_patients_are_scored_by_a_calibrator_of_the_other_folds(tmp_path):
    published = open_view(owner(), imported(tmp_path, made_up.registry(800)), KFRE)
    after = open_view(owner(), "clinic", recalibrate(published).name).scoring.past.predictions()
    rows, follow_up = after.past()
    own, linear = after.folds[rows] == 0, Link.CLOGLOG.linear(published.past.risk(published.horizon)[rows])
    others = fit_calibrator(linear[~own], follow_up[~own], after.model.horizons)
    assert after.risks[rows[own]] == pytest.approx(others.risks(linear[own]), rel=1e-3)


def test_recalibrating_to_too_few_events_is_refused(tmp_path):
    with pytest.raises(Refused, match=r"Too (few events|little follow-up) to recalibrate"):
        recalibrate(open_view(owner(), imported(tmp_path, made_up.registry(60)), KFRE))


def test_north_american_kfre_recalibrates_to_the_uk_cohort(ckd, shared):
    cohort = shared("data/uk-primary-care/cohort.csv")
    assert ckd("import", cohort, "--name", "uk", "--column", "followup_years=time").status == 0
    published = open_view(owner(), "uk", KFRE)
    local = open_view(owner(), "uk", recalibrate(published).name)
    before, after = (evaluate(view)[view.horizon] for view in (published, local))
    assert before.observed_over_expected == pytest.approx(0.55, abs=0.01)
    assert after.observed_over_expected == pytest.approx(1, abs=0.05)
    assert (monitor(published).miscalibrated, monitor(local).miscalibrated) == (True, False)


def test_a_tables_new_unit_and_missing_values_are_caught(tmp_path):
    rng = np.random.default_rng(0)

    def alarms(acr_factor=1.0, missing=0.0):
        acr = np.where(rng.random(600) < missing, np.nan, rng.lognormal(5, 1.3, 600) * acr_factor)
        rows = pd.DataFrame({"age": rng.integers(40, 90, 600), "sex": "F", "egfr": rng.uniform(15, 59, 600)})
        checks = monitor(open_view(owner(), imported(tmp_path, rows.assign(acr_mg_g=acr)), KFRE))
        return {(each.subject, each.measure == "Missing") for each in checks.alarms}

    assert alarms() == alarms() == set()
    assert any("ACR" in subject and missing for subject, missing in alarms(missing=0.3))
    assert any("ACR" in subject and not missing for subject, missing in alarms(acr_factor=1 / 8.84))


def test_a_planted_change_of_unit_is_caught_and_ordinary_extracts_raise_nothing(tmp_path, ckd):
    write_population(tmp_path / "all", 1500)
    labs = pd.read_csv(tmp_path / "all" / "labs.csv", dtype=str)

    def update(after, through, acr_factor=1.0, *options):
        folder = tmp_path / through
        folder.mkdir(exist_ok=True)
        month = labs[(labs["date"] > after) & (labs["date"] <= through)].copy()
        acr = (month["unit"] == "mg/g") & pd.to_numeric(month["value"], errors="coerce").notna()
        month.loc[acr, "value"] = (month.loc[acr, "value"].astype(float) * acr_factor).round(2).astype(str)
        month.to_csv(folder / "labs.csv", index=False)
        if not after:
            shutil.copy(tmp_path / "all" / "patients.csv", folder)
        arguments = (folder, "--name", "clinic", "--complete-through", month["date"].max(), "--json", *options)
        if not owner().workspace.datasets.versions("clinic"):
            ckd("import", *arguments)
        done = ckd("update", *arguments)
        assert done.status == 0, done.err
        return json.loads(done.out)["monitoring"][0]

    assert update("", "2021-03-31")["shifts"] == []
    assert update("", "2021-03-31")["shifts"] == []
    assert update("2021-03-31", "2021-04-30")["shifts"] == []
    planted = update("2021-04-30", "2021-05-31", 1 / 8.84, "--accept")
    assert any("ACR" in each["subject"] and "unit" in each["measure"] for each in planted["shifts"])
    assert "Shifted" in ckd("update", "--name", "clinic").out
