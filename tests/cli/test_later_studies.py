"""The temporal-onset and egfr-thresholds studies, from the command line to one patient."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import expit

from ckd_core.access.actors import owner
from ckd_core.explain.changes import in_order
from ckd_core.reports.clinic.patients import next_stages_section
from ckd_core.scoring.care import open_clinic
from ckd_core.scoring.view import open_view
from ckd_core.studies.files import load_study, study_toml
from ckd_core.workflows.clinic import patients, stages
from ckd_core.workflows.models import model_cards
from tests import made_up
from tests.record_tables import Diagnosis, Patient, day, egfr, imported_workspace

PROSPECTIVE = "AUC by threshold and horizon, prospectively"


def reported(ckd, tmp_path, dataset, study):
    (tmp_path / "study.toml").write_text(study_toml(study), encoding="utf-8")
    said = ckd("study", dataset, "--study", tmp_path / "study.toml", "--name", "m", "--out", tmp_path / "r", "--json")
    assert said.status == 0, said.err
    return json.loads(said.out)["report"]


def declining(count=1200):
    """Whose eGFR goes on falling shows only in how far their latest result is below their earlier ones."""
    random, rows = np.random.default_rng(0), []
    for number in range(count):
        patient, latest, lost = f"p{number}", random.uniform(62, 88), random.normal(0, 6)
        rows += [Patient(patient, day(-int(random.uniform(50, 80) * 365))), Diagnosis(patient, day(-274), "E11.9")]
        later = 50 if random.random() < expit(lost / 3 - 1) else latest
        values = ((-270, latest + lost), (-140, latest + lost), (-10, latest), (200, later), (300, later), (800, later))
        rows += [egfr(patient, at, round(value)) for at, value in values]
    return rows


def test_history_wins_where_it_carries_the_signal_and_the_patient_gets_a_grid(ckd, tmp_path):
    imported_workspace(tmp_path, declining(), "clinic", day(800))
    study = load_study("egfr-thresholds")
    grid = study.experiments[0].model_dump()
    grid["columns"] = {name: grid["columns"][name] for name in ("6 months", "12 months", "24 months")}
    grid["rows"] = {name: grid["rows"][name] for name in ("Under 60", "Under 15")}
    small = {"experiments": [grid], "features": {"boruta_months": 24}, "stages": {"horizons": ["6m", "1y", "2y", "4y"]}}
    report = reported(ckd, tmp_path, "clinic", study.varied(small))

    without, history, selected = (table["rows"] for table in report[PROSPECTIVE]["tables"])
    assert float(without[0]["12 months"]) < 0.6
    for rows in (history, selected):
        assert float(rows[0]["12 months"][:5]) > 0.8 and "ᵃ" in rows[0]["12 months"]
        assert rows[0]["6 months"] == rows[1]["24 months"] == "too few events"
    picks = {
        row["Variable"]: row["Under 60"] for row in report[f"{PROSPECTIVE}: what Boruta picks"]["tables"][0]["rows"]
    }
    assert (picks["eGFR, mean at earlier visits"], picks["Age"]) == ("1 of 1", "0 of 1")

    view = open_view(owner(), "clinic", "m")
    assert [horizon.key for horizon in view.model.horizons] == ["1y", "18m", "2y"]
    ids, egfrs = (view.scoring.today.frame()[name] for name in ("patient_id", "egfr"))
    found = stages.next_stages(view, ids[egfrs > 60].iloc[0])
    assert found.thresholds == (60, 45, 30, 15)
    assert np.argwhere(~np.isnan(found.risks)).tolist() == [[0, 1], [0, 2]]
    assessment = patients.open_patient(open_clinic(owner(), view.dataset, view), ids[egfrs > 60].iloc[0])
    assert "adjusted to agree" in next_stages_section(found, assessment).parts[0].how_to_read
    own = {each.horizon.key: each.risk for each in assessment.scored.risks}
    assert assessment.agreeing(found).risks[0, 1:3].tolist() == [own["1y"], own["2y"]] != found.risks[0, 1:3].tolist()
    assert [each.outcome for each in assessment.risks if each.falls_under == 60] == ["eGFR under 60"]
    assert stages.next_stages(view, ids[egfrs < 60].iloc[0]).thresholds == (45, 30, 15)


def test_the_grid_takes_running_maxima_and_keeps_its_gaps():
    given = np.array([[0.1, 0.3, 0.2], [0.2, np.nan, 0.1], [np.nan, 0.01, 0.4]])
    np.testing.assert_array_equal(in_order(given), [[0.2, 0.3, 0.4], [0.2, np.nan, 0.4], [np.nan, 0.01, 0.4]])


def test_starting_the_app_or_scoring_with_kfre_imports_no_neural_library(ckd, tmp_path):
    made_up.registry(50).to_csv(tmp_path / "t.csv", index=False)
    assert ckd("import", tmp_path / "t.csv", "--name", "t").status == 0
    code = f"""
import importlib, pkgutil, sys, ckd_core.workflows, pages.widgets
from ckd_core.cli import app
for package in (ckd_core.workflows, pages.widgets):
    for module in pkgutil.iter_modules(package.__path__, package.__name__ + "."):
        importlib.import_module(module.name)
app(["score", "t", "--model", "kfre-4-uk", "--out", {str(tmp_path / "out.csv")!r}], standalone_mode=False)
sys.exit(sorted({{"jax", "equinox", "optax", "lightgbm"}} & set(sys.modules)) or 0)
"""
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert said.returncode == 0 and (tmp_path / "out.csv").exists(), said.stderr


@pytest.mark.full
def test_the_temporal_study_reports_every_part_and_explains_a_patient(ckd, tmp_path, demo_workspace, workspace_folder):
    shutil.copytree(demo_workspace, workspace_folder)
    study = load_study("temporal-onset")
    fewer = [each.model_dump() for each in study.experiments[2:]]
    fewer = [each | {"columns": dict(list(each["columns"].items())[:2])} for each in fewer]
    changes = {"experiments": fewer, "learners": ["cnn"], "horizons": ["3y"], "tiers": []}
    titles = " | ".join(reported(ckd, tmp_path, "demo", study.varied(changes)))
    assert all(part in titles for part in ("drugs alone", "by patients", "by features", "Balance", "by sex"))

    view = open_view(owner(), "demo", "m/cnn")
    patient = view.scoring.today.frame()["patient_id"][view.today.ranking[0]]
    explained, over_time = patients.explain(view, patient), patients.explain_over_time(view, patient)
    reasons = {each.label: each for each in explained.contributions}
    assert expit(explained.base + sum(each.contribution for each in explained.contributions)) == pytest.approx(
        explained.risk, abs=1e-6
    )
    first = reasons[over_time.labels[0]]
    assert over_time.counts.shape[1] == 24
    assert (over_time.contributions[0].sum(), over_time.counts[0].sum()) == pytest.approx(
        (first.contribution, first.value)
    )
    assert patients.records_behind(view, patient, first.feature)["Date"].nunique() == first.value
    assert "advise against" in model_cards.card_html(view).rpartition("Limitations")[2]


@pytest.mark.full
def test_on_medicare_inpatient_claims_each_study_says_what_is_lacking(ckd, shared, tmp_path):
    assert ckd("import", shared("data/synpuf-inpatient"), "--name", "claims").status == 0
    for study, lacks in (("temporal-onset", ("years of records", "no medications")), ("egfr-thresholds", ("of labs",))):
        said = ckd("study", "claims", "--study", study, "--out", tmp_path / "r.html")
        print(said.err)
        assert said.status == 2 and all(each in said.err for each in lacks)
