import errno
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from ckd_core.access.actors import guest, owner
from ckd_core.cli.terminal import write_out
from ckd_core.errors import Refused
from ckd_core.ingest.proposal import NO_ANSWERS
from ckd_core.workflows.data.importing import Upload, import_dataset
from ckd_core.workflows.jobs import jobs
from ckd_core.workflows.jobs.faults import DISK_FULL, plain_message
from ckd_core.workflows.models.training import TrainingRequest
from tests import made_up

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs fork and SIGKILL")

# The small disk is mounted in a namespace of the command's own, and goes when that ends.
ON_A_SMALL_DISK = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=24m tmpfs "$0" && exec "$@"']


@pytest.fixture(scope="module", params=[(2, 1), pytest.param((100, 4), marks=pytest.mark.full)], ids=["few", "all"])
def tried(request, tmp_path_factory):
    """Each point that was tried, with any fault found there. `request.param` is the most kills and fills a step."""
    folder, (kills, fills) = tmp_path_factory.mktemp("crashes"), request.param
    (folder / "disk").mkdir()
    mounting = [*ON_A_SMALL_DISK, folder / "disk"]
    if not shutil.which("unshare") or subprocess.run([*mounting, "true"], capture_output=True).returncode:
        mounting, fills = [], 0
    # Pools of threads do not survive a fork, and each try starts from a copy of a SQLite workspace.
    env = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "CKD_DATABASE_URL": ""}
    command = [*mounting, sys.executable, "-m", "tests.workspace.crashing", folder, str(kills), str(fills)]
    subprocess.run(command, cwd=Path(__file__).parents[2], env=env, check=True)
    return kills, json.loads((folder / "tried.json").read_text())


def test_a_kill_loses_nothing_acknowledged_and_leaves_nothing_half_made(tried):
    most, killed = tried[0], [each for each in tried[1] if each["how"] == "kill"]
    assert [each for each in killed if "fault" in each] == []
    assert sum(each["step"] != "delete" for each in killed) == min(4 * most, 100)


def test_a_full_disk_loses_nothing_and_is_named(tried):
    filled = [each for each in tried[1] if each["how"] == "fill"]
    if not filled:
        pytest.skip("no tmpfs can be mounted here")
    assert [each for each in filled if "fault" in each] == []
    messages = [each["message"] for each in filled if each["message"]]
    assert messages
    assert [text for text in messages if "disk" not in text and "interrupted" not in text] == []


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def killed(job):
    psutil.Process(job.pid).kill()
    eventually(lambda: jobs.find_job(owner(), job.id).state is jobs.JobState.INTERRUPTED)
    return jobs.find_job(owner(), job.id)


def test_a_killed_imports_files_go_without_anyone_looking():
    job = jobs.start_import(owner(), [Upload("a.csv", b"patient_id\nP1\n")], "clinic", NO_ANSWERS)
    scratch = owner().workspace.scratch
    assert [path.name for path in scratch.rglob("*.csv")] == ["a.csv"]
    psutil.Process(job.pid).kill()
    eventually(lambda: not list(scratch.iterdir()))
    (shown,) = jobs.unfinished_jobs(owner())
    assert shown.state is jobs.JobState.INTERRUPTED and "upload the files again" in shown.message
    with pytest.raises(Refused, match="cannot be run again"):
        jobs.run_again(owner(), job.id)


@pytest.mark.full
def test_a_killed_worker_is_run_again_once_and_only_by_those_who_may(tmp_path):
    made_up.registry(200).to_csv(tmp_path / "t.csv", index=False)
    import_dataset(owner(), [tmp_path / "t.csv"], "clinic")
    job = killed(jobs.start_training(owner(), TrainingRequest("clinic", "ours", "logistic")))
    with pytest.raises(Refused, match="guest"):
        jobs.run_again(guest(), job.id)
    again = jobs.run_again(owner(), job.id)
    with pytest.raises(Refused, match="already been started"):
        jobs.run_again(owner(), job.id)
    eventually(lambda: jobs.find_job(owner(), again.id).state is not jobs.JobState.RUNNING)
    assert [run.name for run in owner().workspace.models.everything()] == ["ours"]
    assert jobs.unfinished_jobs(owner()) == []


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_an_artefact_reaches_the_disk_before_it_appears_and_its_name_after(monkeypatch):
    shelf, synced = owner().workspace.datasets, []
    monkeypatch.setattr(
        os, "fsync", lambda file: synced.append((Path(f"/proc/self/fd/{file}").resolve().name, bool(shelf.latest())))
    )
    stored = shelf.add("clinic", lambda folder: (folder / "table").write_text("rows"))
    assert {name for name, shown in synced if not shown} >= {"table", "artefact.json", "artefact"}
    assert {name for name, shown in synced if shown} >= {stored.folder.parent.name, "datasets"}


def test_a_new_file_is_its_owners_alone_and_an_old_one_keeps_its_permissions_and_links(tmp_path):
    out, link = tmp_path / "scores.csv", tmp_path / "latest.csv"
    write_out(out, "first", "Scores", "clinic")
    assert out.stat().st_mode & 0o777 == 0o600
    out.chmod(0o640)
    link.symlink_to(out)
    write_out(link, "second", "Scores", "clinic")
    assert (out.read_text(), out.stat().st_mode & 0o777, link.is_symlink()) == ("second", 0o640, True)


def test_a_file_that_does_not_fit_leaves_the_old_one(tmp_path, monkeypatch):
    def full(file):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    (out := tmp_path / "out" / "scores.csv").parent.mkdir()
    write_out(out, "first", "Scores", "clinic")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError) as failure:
        write_out(out, "second", "Scores", "clinic")
    assert plain_message(failure.value) == DISK_FULL
    assert [path.read_text() for path in out.parent.iterdir()] == ["first"]
