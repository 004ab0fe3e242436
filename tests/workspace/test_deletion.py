import gc
import json
import sys
import tempfile
import weakref
from types import SimpleNamespace

import psutil
import pyarrow.parquet as pq
import pytest
from sqlalchemy import select

from ckd_core.access import datasets
from ckd_core.access.actors import Action, guest, owner
from ckd_core.access.site import set_region
from ckd_core.cli.site import delete
from ckd_core.embeddings.learning import learn_embedding
from ckd_core.errors import Refused
from ckd_core.ingest.proposal import NO_ANSWERS, Answers
from ckd_core.scoring.in_service import service_statuses
from ckd_core.scoring.view import open_view
from ckd_core.tiers.policy import Cutoffs
from ckd_core.workflows.clinic.marks import history_of
from ckd_core.workflows.data.datasets import delete_dataset, dependants_of
from ckd_core.workflows.data.importing import Upload, import_dataset
from ckd_core.workflows.jobs import jobs
from ckd_core.workflows.models import service
from ckd_core.workflows.models.recalibration import recalibrate
from ckd_core.workflows.models.training import TrainingRequest, train_model
from ckd_core.workflows.site.audit import Search, search_log
from ckd_core.workspace import erasure, settings, tables
from ckd_core.workspace import jobs as job_rows
from ckd_core.workspace.alerts import News
from ckd_core.workspace.alerts import add as add_alerts
from ckd_core.workspace.workspace import Workspace
from tests import made_up
from tests.marks import write_note
from tests.workspace.stored.make import write_records

KFRE = "kfre-4-north-america"
CANARY = "Zqcanary"


@pytest.fixture(autouse=True)
def system_temp(tmp_path, monkeypatch):
    (folder := tmp_path / "system-temp").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def canaries(tmp_path, egfr_share=1.0):
    table, path = made_up.registry(200), tmp_path / "canaries.csv"
    marks = {"patient_id": CANARY + table["patient_id"], "name": f"Ann {CANARY}", f"{CANARY} column": "x"}
    table.assign(**marks, egfr=(table["egfr"] * egfr_share).round(1)).to_csv(path, index=False)
    return [path]


@pytest.fixture
def clinic(tmp_path):
    set_region(owner(), "north-america")
    return import_dataset(owner(), canaries(tmp_path), "clinic", Answers({f"{CANARY} column": "ignore"}))


def holding_canaries(*folders):
    """Parquet is compressed, so its values are searched as well as its bytes."""

    def content(path):
        return path.read_bytes() + (str(pq.read_table(path).to_pydict()).encode() if path.suffix == ".parquet" else b"")

    paths = [path for folder in folders for path in folder.rglob("*")]
    return [path for path in paths if CANARY in path.name or (path.is_file() and CANARY.encode() in content(path))]


def rows(table):
    with owner().workspace.database.reading() as connection:
        return connection.execute(select(table)).all()


def test_no_byte_of_its_patients_is_left_and_other_datasets_keep_theirs(clinic, tmp_path, system_temp, capsys):
    actor, workspace = owner(), owner().workspace
    made_up.registry(200, seed=1).to_csv(tmp_path / "other.csv", index=False)
    other = import_dataset(actor, [tmp_path / "other.csv"], "other")
    write_note(actor, other, "P00001", "Theirs")
    others_settings = [row for row in rows(tables.settings) if row.key != f"inputs:{clinic.id}"]
    train_model(actor, TrainingRequest("clinic", "ours", "ridge"))
    recalibrate(open_view(actor, other, "ours"))
    service.put_in_service(open_view(actor, clinic, "ours"), Cutoffs.of([0.1]), f"For {CANARY}", 0, 0)
    service.put_in_service(open_view(actor, other, "ours"), Cutoffs.of([0.1]), "Borrowed", 0, 0)
    write_note(actor, clinic, f"{CANARY}P00001", f"Rang {CANARY} " * 999)
    latest = import_dataset(actor, canaries(tmp_path, 0.6), "clinic")
    rise = News(f"{CANARY}P00002", "", None, None, "q", "High", True, 0.4, 0.1, "ours")
    add_alerts(workspace.database, "clinic", 2, [rise, News(f"{CANARY}P00003", "", "today", f"Assess {CANARY}")])
    for shelf in (workspace.cache, workspace.reports, workspace.embeddings):
        made = shelf.add("clinic", lambda folder: (folder / "made").write_text(CANARY), source=latest)
    settings.remember(workspace.database, f"cluster-names:{made.id}", [CANARY])
    for name in ("clinic", "a first try"):
        failed = job_rows.create(workspace.database, "import", name, {"answers": CANARY}, False, "owner")
        job_rows.report(workspace.database, failed, 1, f"Line 2 holds {CANARY}", jobs.JobState.FAILED)
    running = jobs.start_import(actor, [Upload(f"{CANARY}.csv", CANARY.encode())], "clinic", NO_ANSWERS)
    worker = psutil.Process(running.pid)
    worker.suspend()
    entries, alerts = len(rows(tables.audit)), len(rows(tables.alerts))
    assert alerts and len(holding_canaries(workspace.root)) > 8

    delete("clinic", as_json=True)
    said = json.loads(capsys.readouterr().out)
    assert datasets.find_dataset(actor, "clinic") == latest
    delete("clinic", yes=True)

    assert said.pop("in_service_elsewhere")[0]["dataset"] == "other"
    assert said == {
        "dataset": "clinic",
        "deleted": False,
        "versions": 2,
        "models": ["ours"],
        "recalibrations": ["ours/ridge/recalibrated/other"],
        "maps": 1,
        "reports": 1,
        "marks": 1,
        "alerts": alerts,
        "running_jobs": 1,
        "policies": 1,
        "is_default": True,
    }
    assert "'other'" in capsys.readouterr().out
    assert psutil.wait_procs([worker], timeout=30)[1] == []
    assert holding_canaries(workspace.root, system_temp) == []
    assert CANARY not in str([rows(table) for table in tables.metadata.sorted_tables])
    assert sorted(rows(tables.settings), key=str) == sorted(
        (row for row in others_settings if CANARY not in str(row)), key=str
    )
    assert workspace.recalibrations.everything() == list(workspace.scratch.iterdir()) == []
    assert jobs.find_job(actor, running.id).state is jobs.JobState.CANCELLED
    assert len(rows(tables.audit)) == entries + 1
    assert [each.note for each in history_of(actor, other, "P00001")] == ["Theirs"]
    assert service_statuses(actor, other)[0].deleted


def test_work_under_way_cannot_publish_even_if_the_name_is_used_again(clinic, tmp_path):
    workspace = owner().workspace

    def write(folder):
        delete_dataset(owner(), "clinic")
        assert not folder.exists()
        import_dataset(owner(), canaries(tmp_path), "clinic")
        folder.mkdir(parents=True)

    with pytest.raises(Refused, match="has been deleted"):
        workspace.models.add("late", write, source=clinic)
    with pytest.raises(Refused, match="has been deleted"):
        workspace.datasets.add("clinic", write)
    with pytest.raises(Refused, match="has been deleted"):
        write_note(owner(), clinic, f"{CANARY}P00001")
    assert (workspace.models.everything(), len(workspace.datasets.everything())) == ([], 1)


def test_a_server_lets_go_of_patients_that_another_process_deleted(clinic, monkeypatch):
    from pages.widgets import server

    held = weakref.ref(open_view(owner(), "clinic", KFRE).scoring.today)
    # Another process has a workspace of its own, and cannot empty this one's cache.
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(erasure, "forget_deleted", lambda: None)
        erasure.erase(Workspace(owner().workspace.root), "clinic")
    gc.collect()
    assert held() is not None
    # One round of the server's own watch, with no click.
    monkeypatch.setattr(server, "time", SimpleNamespace(sleep=sys.exit))
    with pytest.raises(SystemExit):
        server._heed_deletions(owner())
    assert held() is None


def test_an_old_download_link_gives_nothing_once_the_name_has_gone_to_other_data(clinic, tmp_path, monkeypatch):
    from pages.widgets import browsers, downloads

    offer = downloads._OFFERS["token"] = downloads._Offer(owner(), "a.csv", "text/csv", lambda: CANARY, clinic, None)
    monkeypatch.setattr(browsers, "actor_with", lambda cookies: offer.actor)
    request = SimpleNamespace(path_params={"token": "token"}, cookies={})
    assert downloads._serve(request).body == CANARY.encode()
    delete_dataset(owner(), "clinic")
    import_dataset(owner(), canaries(tmp_path), "clinic")
    assert downloads._serve(request).body == b"'clinic' has been deleted."


def test_a_name_is_not_used_again_until_its_deletion_has_finished(clinic, workspace_folder):
    shelf = owner().workspace.datasets
    shelf.withdraw("clinic")
    with pytest.raises(Refused, match="still being deleted"):
        shelf.add("clinic", lambda folder: None)
    assert datasets.list_datasets(owner()) == holding_canaries(workspace_folder) == []
    assert shelf.add("clinic", lambda folder: None).version == 1


def test_a_guest_can_neither_delete_nor_ask_what_would_go(clinic):
    for attempt in (delete_dataset, dependants_of):
        with pytest.raises(Refused, match="guest"):
            attempt(guest(), "clinic")
    assert search_log(owner(), Search(actions=(Action.DELETION,)))[0] == 0


def test_a_disease_maps_working_files_stay_in_the_workspace(tmp_path, system_temp):
    write_records(tmp_path / "records", 40)
    stored, scratch = import_dataset(owner(), [tmp_path / "records"], "records"), owner().workspace.scratch

    def look(fraction, step):
        if list(scratch.glob(f"*-{stored.folder.parent.name}-*/*.txt")):
            assert list(system_temp.iterdir()) == []
            raise InterruptedError

    with pytest.raises(InterruptedError):
        learn_embedding(datasets.open_dataset(owner(), stored), progress=look, with_map=False)
    assert list(scratch.iterdir()) == []
