import os
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
from filelock import FileLock

from ckd_core.access.actors import owner
from ckd_core.cli import main
from ckd_core.workflows.data.demo import complete_demo, make_demo
from ckd_core.workspace import processes
from tests import postgresql

SHARED = Path(__file__).resolve().parents[2] / "shared"
ON_BOTH_DATABASES = (
    "workspace/test_workspace.py",
    "workspace/test_database.py",
    "workflows/test_alerts.py",
    "workflows/test_many_users.py",
    "workflows/test_sign_ins.py",
    "workflows/test_updates.py",
    "workflows/test_workflows.py",
)
# `make test` leaves these to `make test-longer`, all but one journey in the browser.
LONGER = ("browser/", "cli/", "docs/", "ingest/finishing/", "ingest/formats/", "workflows/")
LONGER += ("care/test_worklists.py", "ingest/columns/test_fates.py", "workspace/test_damage.py")
ONE_JOURNEY = "test_the_demo_does_the_whole_job_with_no_file"


def pytest_addoption(parser):
    parser.addoption("--postgresql", action="store_true", help="give every workspace a fresh PostgreSQL database")
    parser.addoption("--without-shared", action="store_true", help="run as if ../shared were absent")


def pytest_configure():
    # No test, or fixture of any scope, ever touches the database of the person running it.
    os.environ.pop("CKD_DATABASE_URL", None)
    os.environ.pop("CKD_JOBS_AT_ONCE", None)
    # A command that is run in this process would slow every later test.
    processes.lower_priority = lambda: None


def pytest_generate_tests(metafunc):
    if metafunc.definition.path.as_posix().endswith(ON_BOTH_DATABASES) and not metafunc.config.option.postgresql:
        metafunc.parametrize("database_kind", ["sqlite", "postgresql"], indirect=True)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.path.relative_to(Path(__file__).parent).as_posix().startswith(LONGER) and item.name != ONE_JOURNEY:
            item.add_marker(pytest.mark.longer)
    if config.option.postgresql:
        items[:] = [item for item in items if not item.get_closest_marker("own_databases")]


@pytest.fixture(scope="session", autouse=True)
def postgresql_throughout(pytestconfig, tmp_path_factory):
    wanted = pytestconfig.option.postgresql
    with postgresql.for_workspaces(tmp_path_factory.getbasetemp()) if wanted else nullcontext():
        yield wanted


@pytest.fixture(autouse=True)
def database_kind(request, tmp_path, postgresql_throughout):
    """Which database this test's workspaces are on."""
    kind = getattr(request, "param", "sqlite")
    with (
        postgresql.for_workspaces(tmp_path) if kind == "postgresql" else nullcontext(),
        postgresql.hanging_up() if postgresql_throughout else nullcontext(),
    ):
        yield "postgresql" if postgresql_throughout else kind


@pytest.fixture
def databases():
    """Makes empty PostgreSQL databases, or skips the test where there is no server."""
    with postgresql.Databases() as made:
        yield made


@pytest.fixture(scope="session")
def shared(pytestconfig):
    """Give the path of a public reference file, or skip the test where that file is absent."""

    def path(relative):
        if pytestconfig.option.without_shared or not (SHARED / relative).exists():
            pytest.skip(f"../shared/{relative} is absent")
        return SHARED / relative

    return path


@pytest.fixture(autouse=True)
def workspace_folder(tmp_path, monkeypatch):
    """No test ever touches the workspace of the person running it."""
    monkeypatch.setenv("CKD_WORKSPACE", str(tmp_path / "workspace"))
    return tmp_path / "workspace"


@pytest.fixture(scope="session")
def demo_workspace(tmp_path_factory, worker_id):
    """A workspace with the whole demo, built once for all test processes. Copy it before changing it.

    Several runs of the same code can share it, through a folder named in `CKD_TEST_DEMO`.
    """
    base = tmp_path_factory.getbasetemp()
    folder = Path(os.environ.get("CKD_TEST_DEMO") or (base if worker_id == "master" else base.parent), "demo-workspace")
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            make_demo(owner(folder), 6000)
            complete_demo(owner(folder))
    return folder


@pytest.fixture
def ckd(capsys):
    """Run a command in this process; give its exit status, output and errors."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=ended.value.code, out=out, err=err)

    return run
