from pathlib import Path
from types import SimpleNamespace

import pytest
from filelock import FileLock

from ckd_core.cli import main
from ckd_core.workflows.actors import owner
from ckd_core.workflows.demo import complete_demo, make_demo

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """Give the path of a public reference file, or skip the test where that file is absent."""

    def path(relative):
        if not (SHARED / relative).exists():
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
    """A workspace with the whole demo, built once for all test processes. Copy it before changing it."""
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "demo-workspace"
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
