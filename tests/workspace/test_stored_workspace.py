"""Workspaces that earlier releases wrote. If one fails here, mend the product: see `stored/make.py`."""

import json
import lzma
import re
import shutil
import sqlite3
import tarfile
from contextlib import closing
from dataclasses import asdict
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import fcluster

from ckd_core.access import datasets, site
from ckd_core.access.actors import Action, owner
from ckd_core.models.learners.registry import LEARNERS
from ckd_core.scoring.care import open_clinic
from ckd_core.scoring.in_service import current_policy, views_in_service
from ckd_core.scoring.view import open_view
from ckd_core.workflows.clinic import alerts, worklist
from ckd_core.workflows.clinic.marks import Mark, MarkState, history_of
from ckd_core.workflows.data.updates import update_dataset
from ckd_core.workflows.jobs import jobs
from ckd_core.workflows.models import service
from ckd_core.workflows.research import disease_maps, reporting
from ckd_core.workflows.site import backups, people
from ckd_core.workflows.site.audit import Search, search_log
from ckd_core.workspace import settings
from ckd_core.workspace.alerts import News
from ckd_core.workspace.alerts import add as add_alerts
from ckd_core.workspace.database import REVISION
from tests.marks import labels_of, mark_all
from tests.site_codes import month
from tests.workspace.stored import daily_work
from tests.workspace.stored.make import HERE, SEQUENCES, clinics, risks, stage_risks

pytestmark = pytest.mark.own_databases

EXPECTED = {path.stem: json.loads(path.read_text()) for path in sorted(HERE.glob("*.json"))}
RELEASE = "release-5bdddf0"
LATER_RELEASES = [name for name in EXPECTED if name.startswith("release-") and name != RELEASE]
# Networks and trees work in single precision, whose last digits vary with the processor.
TOLERANCE = 1e-5


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")

    def unpacked(name):
        if not (folder / name).exists():
            with tarfile.open(HERE / f"{name}.tar.xz") as archive:
                archive.extractall(folder / name, filter="data")
        return owner(folder / name / "workspace")

    return unpacked


@pytest.mark.parametrize(
    ("name", "dataset", "model"),
    [
        pytest.param(name, dataset, model, marks=pytest.mark.full if model in SEQUENCES or name != RELEASE else ())
        for name, expected in EXPECTED.items()
        for dataset, models in expected["risks"].items()
        for model in models
    ],
)
def test_each_stored_model_gives_the_risks_that_it_gave(opened, name, dataset, model):
    expected = pd.DataFrame(EXPECTED[name]["risks"][dataset][model], dtype=float)
    assert expected.iloc[:, -1].nunique() > 1
    found = risks(opened(name), dataset, model)
    pd.testing.assert_frame_equal(found, expected, check_names=False, rtol=0, atol=TOLERANCE)


def test_every_learner_that_needs_no_extra_has_a_stored_model():
    stored = {model for expected in EXPECTED.values() for models in expected["risks"].values() for model in models}
    assert set(LEARNERS) - stored == {"catboost"}


@pytest.mark.parametrize("name", EXPECTED)
def test_decisions_are_migrated_and_kept(opened, name):
    actor = opened(name)
    clinic = datasets.find_dataset(actor, "clinic")
    assert actor.workspace.database.revision() == REVISION
    assert [datasets.contents(actor, each).patients for each in datasets.versions(actor, "clinic")] == [200, 220]
    (view,) = views_in_service(actor, clinic)
    assert view.model.name == "logistic/logistic"
    assert current_policy(view).cutoffs.values == (0.1, 0.3)
    assert [each.reason for each in service.service_history(actor, clinic)] == ["Fits our patients"]
    assert [each.note for each in history_of(actor, clinic, "P00001")] == ["Letter sent"]
    assert {each.version for each in alerts.alerts_of(actor, clinic)} == {2}


@pytest.fixture
def release():
    return RELEASE


@pytest.fixture(params=["workspace", "backup on SQLite", "backup on PostgreSQL"])
def upgraded(request, opened, monkeypatch, release):
    actor = opened(release)
    if request.param == "workspace":
        return actor
    if "PostgreSQL" in request.param:
        monkeypatch.setenv("CKD_DATABASE_URL", request.getfixturevalue("databases").new())
    backups.restore(actor.workspace.root.parent / "backup.zip")
    return owner()


@pytest.mark.parametrize("release", LATER_RELEASES)
def test_a_clinics_daily_work_is_kept(upgraded, release):
    expected = EXPECTED[release]["daily work"]
    assert all(expected.values())
    assert daily_work.read_back(upgraded) == expected


@pytest.mark.parametrize("release", LATER_RELEASES)
def test_a_releases_records_take_the_next_extract_in_the_sites_codes(opened, release, tmp_path):
    backups.restore(opened(release).workspace.root.parent / "backup.zip")
    update_dataset(owner(), [month(tmp_path / "april", "2024-04-01", "p03")], "coded", accept=True)
    days = daily_work.read_back(owner())["days since an eGFR"]
    assert (days["p03"], days["p01"], days["p02"]) == (0, 12, 22)


@pytest.mark.parametrize("release", [RELEASE, *(pytest.param(each, marks=pytest.mark.full) for each in LATER_RELEASES)])
@pytest.mark.parametrize("slow", [False, pytest.param(True, marks=pytest.mark.full)])
def test_nobodys_worklist_moves(upgraded, release, slow):
    expected, found = EXPECTED[release]["clinics"], clinics(upgraded, lambda name: (name == "records") == slow)
    assert list(found) == list(expected)
    for name, clinic in expected.items():
        assert found[name]["opens_with"] == clinic["opens_with"]
        assert list(found[name]["in_service"]) == list(clinic["in_service"])
        for model, was in clinic["in_service"].items():
            now = found[name]["in_service"][model]
            assert now["policies"] == was["policies"]
            if (name == "records") == slow:
                tables = (pd.DataFrame(**each["scores"]) for each in (now, was))
                pd.testing.assert_frame_equal(*tables, rtol=0, atol=TOLERANCE)


def test_the_upgrade_decides_only_where_the_equation_would_not_serve(upgraded):
    decided = {
        dataset.name: each.label
        for dataset in datasets.list_datasets(upgraded)
        for each in service.service_history(upgraded, dataset)
        if each.actor == "upgrade"
    }
    assert decided == {"unnumbered": "twice/logistic@2", "records": "bilstm/bilstm@1"}
    assert site.default_dataset(upgraded).name == "customary"
    assert search_log(upgraded, Search("upgrade"))[0] == 3
    earlier = open_view(upgraded, "unnumbered", "twice/logistic@1")
    assert current_policy(earlier).cutoffs.values == (0.2, 0.4)


def test_released_alerts_and_reviews_are_whole_and_the_stored_versions_count_as_judged(upgraded):
    clinic = datasets.find_dataset(upgraded, "clinic")
    (alert,), (review,) = alerts.alerts_of(upgraded, clinic), history_of(upgraded, clinic, "P00001")
    rise = News(
        "P00002", "", None, None, "kidney failure within 5 years", "High", True, 0.4, 0.2, "Logistic regression"
    )
    raised = datetime(2027, 1, 2, 7, 57, 58, 368138, UTC)
    assert alert == alerts.Alert(
        **asdict(rise), id=1, version=2, state="new", closed_because=None, mailed=False, created=raised
    )
    made = datetime(2027, 1, 2, 7, 57, 57, 967657, UTC)
    assert review == Mark(
        patient_id="P00001", task="refer", state="referred", note="Letter sent", actor="owner", created=made
    )
    for dataset in datasets.list_datasets(upgraded):
        key = f"actions-alerted-through:{datasets.versions(upgraded, dataset.name)[0].id}"
        assert settings.recall(upgraded.workspace.database, key) == dataset.version


@pytest.mark.parametrize("on_postgresql", [False, True])
def test_a_restored_release_takes_alerts_and_marks_for_actions(opened, request, monkeypatch, ckd, on_postgresql):
    backup = opened(RELEASE).workspace.root.parent / "backup.zip"
    if on_postgresql:
        monkeypatch.setenv("CKD_DATABASE_URL", request.getfixturevalue("databases").new())
    backups.restore(backup)
    assert json.loads(ckd("update", "--name", "clinic", "--json").out)["alerts"] == 0
    clinic = datasets.find_dataset(owner(), "clinic")
    add_alerts(owner().workspace.database, "clinic", 2, [News("P00001", "", "today", "Assess")])
    assert [(each.id, each.action) for each in alerts.alerts_of(owner(), clinic)] == [(2, "Assess"), (1, None)]
    assert [each.note for each in history_of(owner(), clinic, "P00001")] == ["Letter sent"]
    assert labels_of(open_clinic(owner(), clinic)) == {"P00001": "Back: referred"}
    mark_all(owner(), clinic, "P00001", MarkState.DECLINED)
    assert labels_of(open_clinic(owner(), clinic)) == {"P00001": "Declined"}


@pytest.fixture
def worsened(workspace_folder):
    """The release, as if it had judged a second version of `metric`, in which two referred patients have changed."""
    with tarfile.open(HERE / f"{RELEASE}.tar.xz") as archive:
        archive.extractall(workspace_folder.parent, filter="data")
    stamps = {path: json.loads(path.read_text()) for path in workspace_folder.glob("datasets/*/1/artefact.json")}
    path, stamp = next(each for each in stamps.items() if each[1]["name"] == "metric")
    second = shutil.copytree(path.parent, path.parent.with_name("2"))
    (second / path.name).write_text(json.dumps(stamp | dict.fromkeys(("id", "dataset_id"), "2" * 32)))
    table = pd.read_parquet(second / "baseline.parquet")
    table.loc[:1, ["egfr", "acr_mg_g"]] = [[8, 100], [28, 10]]
    table.to_parquet(second / "baseline.parquet")
    with closing(sqlite3.connect(workspace_folder / "decisions.sqlite")) as database, database:
        database.execute("INSERT INTO settings VALUES (?, 2)", [f"alerted-through:{stamp['id']}"])
        database.executemany(
            "INSERT INTO reviews (dataset, only_in, patient_id, state, note, actor, created) "
            "VALUES ('metric', '', ?, ?, ?, 'owner', ?)",
            [
                (patient, state, state.title(), datetime.now(UTC).isoformat())
                for patient, state in (("P00000", "referred"), ("P00001", "referred"), ("P00001", "reviewed"))
            ],
        )


def test_an_update_after_the_upgrade_raises_no_alert_for_what_the_release_had_seen(worsened, ckd):
    done = ckd("update", "--name", "metric", "--json")
    assert (done.status, json.loads(done.out)["version"], json.loads(done.out)["alerts"]) == (0, 2, 0)
    first = datasets.versions(owner(), "metric")[0]
    settings.remember(owner().workspace.database, f"actions-alerted-through:{first.id}", 1)
    assert json.loads(ckd("update", "--name", "metric", "--json").out)["alerts"] > 0


def test_a_released_mark_hides_a_routine_action_and_no_urgent_one(worsened):
    clinic = open_clinic(owner(), datasets.find_dataset(owner(), "metric"))
    everyone, unmarked = (
        worklist.export_table(clinic, worklist.open_worklist(clinic, worklist.Filters(hide_marked=hide))).set_index(
            "patient_id"
        )
        for hide in (False, True)
    )
    marked = everyone.loc[["P00000", "P00001"], ["urgency", "review"]]
    assert marked.to_numpy().tolist() == [["today", "Back: referred"], ["routine", "Referred; Done"]]
    assert [each.note for each in history_of(owner(), clinic.dataset, "P00001")] == ["Reviewed", "Referred"]
    assert set(everyone.index) - set(unmarked.index) == {"P00001"}


def test_a_backup_of_an_upgraded_workspace_is_not_upgraded_again(tmp_path):
    with tarfile.open(HERE / f"{RELEASE}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    # As if the records had been asked their unit, which the upgrade takes from this file.
    about = next(tmp_path.glob("workspace/datasets/*/1/staged/about.json"))
    about.write_text(json.dumps(json.loads(about.read_text()) | {"unit_answers": {"acr_unit": "mg/g"}}))
    before = backups.back_up(owner(tmp_path / "workspace"), tmp_path / "upgraded.zip")
    backups.restore(tmp_path / "upgraded.zip", tmp_path / "restored")
    after = backups.back_up(owner(tmp_path / "restored"), tmp_path / "restored.zip")
    assert after.rows == before.rows | {"audit": before.rows["audit"] + 2}


@pytest.mark.parametrize("name", [RELEASE, *LATER_RELEASES])
def test_stage_models_give_the_risks_that_they_gave(opened, name):
    expected = EXPECTED[name]["stages"]
    assert any(expected.values())
    assert stage_risks(opened(name)) == {
        patient: pytest.approx(values, abs=TOLERANCE) for patient, values in expected.items()
    }


def mean_best_jaccard(members, groupings):
    def jaccard(others):
        return np.sum(members & others) / np.sum(members | others)

    return np.mean([max(jaccard(groups == each) for each in set(groups)) for groups in groupings])


def test_the_first_releases_map_has_the_stability_of_the_resamples_stored_beside_it(opened):
    actor = opened(RELEASE)
    view = disease_maps.open_map(actor, "records")
    (resampled,) = actor.workspace.embeddings.versions(f"stability:{view.source.id}")
    groupings = [fcluster(tree, view.k, "maxclust") for tree in np.load(resampled.folder / "all.npy")]
    assert list(view.table.stability) == pytest.approx(
        [mean_best_jaccard(view.clusters == number, groupings) for number in view.table.cluster]
    )


@pytest.mark.parametrize(("name", "job"), [(RELEASE, "stability"), *((each, "embed") for each in LATER_RELEASES)])
def test_the_map_the_report_the_job_the_people_and_the_log_are_kept(opened, name, job):
    actor = opened(name)
    view = disease_maps.open_map(actor, "records")
    assert "Our own name" in set(view.table["name"])
    assert reporting.stored_report(open_view(actor, "records", "staged"))[0].title == "The question"
    assert [(each.kind, each.state) for each in jobs.recent_jobs(actor)] == [(job, "done")]
    assert [(each.person.name, str(each.own)) for each in people.list_people(actor)] == [
        ("Test user", "clinician (North only)")
    ]
    assert search_log(actor, Search(actions=(Action.REVIEW,)), "P00001")[0] == 1


@pytest.mark.parametrize("name", EXPECTED)
def test_no_machines_path_is_stored(name):
    assert not re.findall(
        rb"/(?:tmp|home|work|root|Users)/\w+", lzma.decompress((HERE / f"{name}.tar.xz").read_bytes())
    )
