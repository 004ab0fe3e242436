import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from ckd_core.errors import Refused
from ckd_core.tiers.policy import Cutoffs
from ckd_core.tiers.site_policy import Policy
from ckd_core.workspace import jobs, policies, processes
from ckd_core.workspace.database import REVISION
from ckd_core.workspace.tables import metadata
from ckd_core.workspace.workspace import Workspace

SUBJECT = policies.Subject("clinic", "kfre-4-uk", "5y")


@pytest.fixture
def workspace(workspace_folder):
    return Workspace(workspace_folder)


def test_only_its_owner_can_enter_it_or_read_the_secret(workspace):
    assert workspace.secret() == Workspace(workspace.root).secret()
    assert workspace.root.stat().st_mode & 0o777 == 0o700
    assert (workspace.root / "secret").stat().st_mode & 0o777 == 0o600


def test_the_migrations_build_the_tables_that_the_code_expects(workspace):
    with workspace.database.reading() as connection:
        context = MigrationContext.configure(connection)
        assert context.get_current_revision() == REVISION
        assert compare_metadata(context, metadata) == []


def test_an_artefact_that_fails_halfway_leaves_nothing(workspace):
    def write(folder):
        (folder / "part").write_text("half")
        raise Refused("no")

    with pytest.raises(Refused):
        workspace.datasets.add("clinic", write)
    assert workspace.datasets.latest() == []
    assert list(workspace.scratch.iterdir()) == []


def test_simultaneous_writers_each_get_a_version_of_their_own(workspace):
    with ThreadPoolExecutor(8) as pool:
        added = list(
            pool.map(lambda n: workspace.datasets.add("../x", lambda f: (f / "n").write_text(str(n))), range(24))
        )
    assert sorted(artefact.version for artefact in added) == list(range(1, 25))
    assert [int((artefact.folder / "n").read_text()) for artefact in added] == list(range(24))
    assert all(artefact.folder.resolve().is_relative_to(workspace.root / "datasets") for artefact in added)


def test_policies_are_appended_and_a_stale_one_overwrites_nothing(workspace):
    policies.append(workspace.database, SUBJECT, Policy(Cutoffs.of([0.07, 0.29])), 0, "Capacity", "owner")
    policies.append(workspace.database, SUBJECT, Policy(Cutoffs.of([0.1])), 1, "Capacity", "owner")
    with pytest.raises(Refused, match="Policy 2 was published by someone else"):
        policies.append(workspace.database, SUBJECT, Policy(Cutoffs.of([0.2])), 1, "Capacity", "owner")
    kept = policies.history(Workspace(workspace.root).database, SUBJECT)
    assert [(policy.version, policy.cutoffs.values) for policy in kept] == [(2, (0.1,)), (1, (0.07, 0.29))]


def test_a_killed_workers_job_is_interrupted_and_its_scratch_folder_swept(workspace):
    worker = subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE)
    job = jobs.create(workspace.database, "train", "clinic", {}, False, "owner")
    jobs.hand_over(workspace.database, job, worker.pid)
    (workspace.scratch / f"{worker.pid}-left").mkdir()
    assert jobs.get(workspace.database, job).state is jobs.JobState.RUNNING
    worker.kill()
    worker.wait()
    assert jobs.get(workspace.database, job).state is jobs.JobState.INTERRUPTED
    assert list(Workspace(workspace.root).scratch.iterdir()) == []


@pytest.mark.skipif(sys.platform != "linux", reason="the step is made where psutil reads Linux's clock")
def test_a_step_of_the_clock_neither_interrupts_a_job_nor_takes_its_uploads(workspace, monkeypatch):
    with subprocess.Popen([sys.executable, "-c", "import sys; sys.stdin.read()"], stdin=subprocess.PIPE) as worker:
        job = jobs.create(workspace.database, jobs.IMPORT, "clinic", {}, False, "owner")
        jobs.hand_over(workspace.database, job, worker.pid)
        (uploads := jobs.uploads_folder(workspace.scratch, job, worker.pid)).mkdir()
        boot_times = itertools.count(psutil.boot_time(), 2)
        monkeypatch.setattr(psutil._pslinux, "boot_time", lambda: next(boot_times))
        assert jobs.get(Workspace(workspace.root).database, job).state is jobs.JobState.RUNNING
        assert uploads.exists()


def test_a_process_that_has_been_given_a_dead_ones_id_is_not_taken_for_it():
    pid, started = processes.identity()
    assert (processes.is_alive([pid, started]), processes.is_alive([pid, started - 60])) == (True, False)


@pytest.mark.parametrize("left", [b"a", b"\xff" * 43])
def test_a_damaged_secret_is_replaced(workspace, left):
    (workspace.root / "secret").write_bytes(left)
    assert len(workspace.secret()) == 43
