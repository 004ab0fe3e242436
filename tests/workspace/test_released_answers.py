"""The first release shared answers among datasets with the same headers. Each must end with its own."""

import json
import shutil
import sqlite3
import tarfile
from contextlib import closing

import pandas as pd
import pytest

from ckd_core.access import datasets
from ckd_core.access.actors import owner
from ckd_core.errors import Refused
from ckd_core.workflows.data.datasets import delete_dataset
from ckd_core.workflows.data.importing import import_dataset
from ckd_core.workflows.jobs import jobs
from ckd_core.workflows.site.backups import restore
from ckd_core.workspace import settings
from ckd_core.workspace.engines import DISK_FULL
from tests.workspace.stored.make import HERE

pytestmark = pytest.mark.own_databases


@pytest.fixture
def released(tmp_path):
    """`metric` was read in mg/mmol, and then `customary` left mg/g as the answer for both."""
    with tarfile.open(HERE / "release-5bdddf0.tar.xz") as archive:
        archive.extractall(tmp_path / "released", filter="data")
    return tmp_path / "released" / "workspace"


def before_opening(root, sql, *parameters):
    with closing(sqlite3.connect(root / "decisions.sqlite")) as connection, connection:
        connection.execute(sql, parameters)


def folder_of(root, name):
    stamps = root.glob("datasets/*/1/artefact.json")
    return next(stamp.parent for stamp in stamps if json.loads(stamp.read_text())["name"] == name)


def next_version(root, name, text="age,male,egfr,ACR\n60,1,30,10\n"):
    (path := root.parent / "next.csv").write_text(text)
    return pd.read_parquet(import_dataset(owner(root), [path], name).folder / "baseline.parquet").iloc[0]


def test_each_dataset_keeps_the_unit_that_it_was_read_in(released):
    for _ in range(2):
        assert next_version(released, "metric")["acr_mg_g"] == pytest.approx(88.4)
        assert next_version(released, "customary")["acr_mg_g"] == 10
    with pytest.raises(Refused, match="has no unit"):
        next_version(released, "clinic")


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_restored_backup_keeps_each_unit_too(released, kind, tmp_path, request, monkeypatch):
    monkeypatch.setenv("CKD_DATABASE_URL", request.getfixturevalue("databases").new() if kind == "postgresql" else "")
    root = restore(released.with_name("backup.zip"), tmp_path / "restored").workspace
    assert owner(root).workspace.database.is_sqlite == (kind == "sqlite")
    assert [next_version(root, name)["acr_mg_g"] for name in ("metric", "customary")] == pytest.approx([88.4, 10])


def test_a_deleted_datasets_answer_is_not_taken_for_the_survivors(released):
    shutil.rmtree(folder_of(released, "customary").parent)
    entry = "'2999-01-01T00:00:00+00:00', 'owner', '', 'Deleted a dataset', 'customary', '', ''"
    before_opening(released, f"INSERT INTO audit (at, actor, via, action, dataset, patient, detail) VALUES ({entry})")
    assert next_version(released, "metric")["acr_mg_g"] == pytest.approx(88.4)


def test_a_dataset_that_took_the_others_unit_in_an_update_is_asked(released):
    second = shutil.copytree(folder_of(released, "customary"), folder_of(released, "metric").with_name("2"))
    stamp = json.loads((second / "artefact.json").read_text())
    later = {"name": "metric", "dataset_name": "metric", "id": "2", "dataset_id": "2", "created": "2999-01-01T00:00Z"}
    (second / "artefact.json").write_text(json.dumps(stamp | later))
    with pytest.raises(Refused, match="has no unit"):
        next_version(released, "metric")


def test_a_role_stays_with_the_dataset_that_gave_it(released):
    answers = {"roles": {"Provider": "ignore"}, "choices": {"acr_unit": "mg/g"}, "outcome": None}
    before_opening(released, "UPDATE settings SET value = ? WHERE value LIKE '%acr_unit%'", json.dumps(answers))
    table = "age,male,egfr,provider\n60,1,30,East\n"
    assert "provider" not in next_version(released, "customary", table)
    assert next_version(released, "metric", table)["provider"] == "East"


def test_migrated_answers_go_with_their_dataset(released):
    actor = owner(released)
    key = f"answers:{datasets.find_dataset(actor, 'metric').id}"
    assert settings.recall(actor.workspace.database, key) == {"ACR": {"acr_unit": "mg/mmol"}}
    delete_dataset(actor, "metric")
    assert settings.recall(actor.workspace.database, key) is None


@pytest.mark.parametrize(("message", "again"), [(DISK_FULL, True), ("Too few events.", False)])
def test_a_released_job_that_filled_the_disk_can_still_be_run_again(released, message, again):
    before_opening(released, "UPDATE jobs SET state = 'failed', message = ?", message)
    assert [jobs.can_run_again(job) for job in jobs.recent_jobs(owner(released))] == [again]
