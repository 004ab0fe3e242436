"""MIMIC-IV's own tables, and any records whose patients have their own calendars."""

from datetime import date

import pandas as pd
import pytest

from ckd_core.access import datasets
from ckd_core.access.actors import owner
from ckd_core.charts.trajectory import trajectory
from ckd_core.cohorts.conditions import onset
from ckd_core.errors import Refused
from ckd_core.reports.clinic.assessment import summary_html
from ckd_core.scoring import cohorts
from ckd_core.scoring.care import open_clinic
from ckd_core.scoring.view import open_view
from ckd_core.studies.files import load_study
from ckd_core.workflows.clinic import patients, worklist
from ckd_core.workflows.data.datasets import set_aside
from ckd_core.workflows.data.importing import import_dataset
from tests.cohorts.built import follow_up_of
from tests.record_tables import Diagnosis, Lab, Patient, imported_workspace


@pytest.fixture(scope="module")
def mimic(shared, tmp_path_factory):
    actor = owner(tmp_path_factory.mktemp("mimic"))
    return actor, import_dataset(actor, [shared("data/mimic-iv-demo")], "mimic")


def test_the_demo_has_its_published_counts_and_accounts_for_every_creatinine(mimic, shared):
    with cohorts.source_of(*mimic).open() as source:
        assert [pd.notna(onset(source, [name])).sum() for name in ("ckd", "esrd")] == [26, 4]
        kept = set(source.query("SELECT source_row FROM events WHERE code = '2160-0'")["source_row"])
        assert source.contents.patients == 100 and source.contents.own_calendars
    labs, aside = pd.read_csv(shared("data/mimic-iv-demo/hosp/labevents.csv.gz")), set_aside(*mimic)
    lines = set(labs.index[labs["itemid"] == 50912] + 2)
    listed = lines & set(aside["line"][aside["file"].str.contains("labevents") & (aside["column"] == "")])
    assert len(lines) == 3003 and kept == lines - listed
    report = datasets.import_report(*mimic)
    assert report.rows_read == report.rows_kept + report.rows_set_aside


def listed(clinic):
    return worklist.export_table(clinic, worklist.open_worklist(clinic, worklist.Filters()))


@pytest.mark.parametrize("step", [12, pytest.param(1, marks=pytest.mark.full)])
def test_every_living_patient_of_the_demo_opens(mimic, shared, step):
    view = open_view(mimic[0], "mimic", "kfre-4-north-america")
    assert len(view.scoring.today.predictions().cohort) == 100 and view.today.scored.any()
    clinic = open_clinic(*mimic, view)
    living = listed(clinic)["patient_id"]
    assert len(living) == pd.read_csv(shared("data/mimic-iv-demo/hosp/patients.csv.gz"))["dod"].isna().sum()
    for patient in living[::step]:
        assessment, history = patients.open_patient(clinic, patient), patients.history(clinic, patient)
        trajectory(history, None)
        assert bool(assessment.scored) != bool(assessment.not_scored)
        assert patient in summary_html(assessment, history)


def test_shifted_patients_are_each_taken_at_their_last_contact(tmp_path):
    def life(patient, year, death=None):
        return [
            Patient(patient, date(year - 70, 1, 1), "F", death),
            Diagnosis(patient, date(year - 3, 1, 1), "N18.4"),
            Lab(patient, date(year, 6, 1), "eGFR", 20, "mL/min/1.73m2"),
            Lab(patient, date(year, 6, 1), "ACR", 400, "mg/g"),
        ]

    imported_workspace(tmp_path, [*life("a", 2120), *life("b", 2190), *life("c", 2150, date(2151, 1, 1))], "d", None)
    view = open_view(owner(), "d", "kfre-4-uk")
    assert view.scoring.today.predictions().risks[0].tolist() == view.scoring.today.predictions().risks[1].tolist()
    assert view.scoring.today.predictions().not_scored.tolist() == [None, None, "Has died"]
    clinic = open_clinic(owner(), view.dataset, view)
    table = listed(clinic)
    assert table[["patient_id", "tier"]].to_numpy().tolist() == [["a", "High"], ["b", "High"]]
    assert "2120" in table["actions"][0] and table["actions"][0].replace("2120", "2190") == table["actions"][1]
    assert patients.open_patient(clinic, "a").on == date(2120, 6, 1)
    study = load_study("kidney-failure").varied({"population": {"history_days": 365}})
    followed = follow_up_of(cohorts.study_cohort(owner(), "d", study).cohort)
    assert followed["a"] == ((date(2120, 6, 1) - date(2118, 1, 1)).days, "CENSORED")
    with pytest.raises(Refused, match="share no calendar"):
        open_view(owner(), "d", "kfre-4-uk", as_of=date(2150, 1, 1))
