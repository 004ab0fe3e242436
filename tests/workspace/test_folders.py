"""Which folders may become a workspace, and which files an output may replace."""

import os
import subprocess
import sys
import tarfile

import pytest

from ckd_core.access.actors import owner
from ckd_core.workflows.data.importing import Upload, fingerprint, import_dataset, write_uploads
from ckd_core.workspace import settings
from ckd_core.workspace.inputs import remember_inputs
from ckd_core.workspace.workspace import Workspace
from tests.workspace.stored.make import HERE

TABLE = "patient_id,age,sex,egfr,acr_mg_mmol\na,50,M,32,40\nb,60,F,25,9\n"
SCORE = ("score", "clinic", "--model", "kfre-4-uk", "--out")


def state(folder):
    paths = [folder, *folder.rglob("*")]
    return {path: (path.stat().st_mode, path.is_file() and path.read_bytes()) for path in paths}


def put(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).mkdir() if name.endswith("/") else (folder / name).write_text("")


@pytest.mark.own_databases
@pytest.mark.parametrize(
    "names",
    [
        ["scratch/99999999-thesis/draft.txt"],
        ["notes.txt"],
        ["datasets/mine.csv", "mail.toml"],
        ["decisions.sqlite", "scratch/99999999-thesis/draft.txt"],
    ],
)
def test_a_folder_that_is_neither_empty_nor_a_workspace_is_refused_untouched(names, workspace_folder, ckd):
    put(workspace_folder, *names)
    before = state(workspace_folder)
    for command in (["datasets"], ["demo"], ["backup", workspace_folder.with_suffix(".zip")]):
        result = ckd(*command)
        assert (result.status, "neither empty nor a workspace" in result.err) == (2, True)
    assert state(workspace_folder) == before


@pytest.mark.parametrize("names", [["mail.toml"], ["lost+found/", ".DS_Store"], ["scratch/"]])
def test_a_folder_with_only_settings_or_clutter_becomes_a_workspace(names, workspace_folder, ckd):
    put(workspace_folder, *names)
    assert ckd("datasets").status == 0
    put(workspace_folder, "notes.txt")
    assert Workspace(workspace_folder).datasets.latest() == []


@pytest.mark.own_databases
def test_processes_that_make_a_workspace_at_once_all_get_it(workspace_folder):
    script = (
        "from ckd_core.workspace.workspace import open_workspace; print(flush=True); input();"
        "open_workspace().datasets.add('clinic', lambda folder: None)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    started = [subprocess.Popen([sys.executable, "-c", script], **pipes) for _ in range(3)]
    for each in started:
        each.stdout.readline()
    for each in started:
        each.stdin.write(b"\n")
        each.stdin.flush()
    assert [(each.communicate(), each.returncode)[1] for each in started] == [0, 0, 0]
    assert len(Workspace(workspace_folder).datasets.versions("clinic")) == 3


@pytest.fixture
def extract(tmp_path, ckd):
    (path := tmp_path / "in" / "list.csv").parent.mkdir()
    path.write_text(TABLE)
    assert ckd("import", path, "--name", "clinic").status == 0
    return path


def test_no_command_writes_over_an_imported_file(extract, tmp_path, ckd):
    (other := tmp_path / "other.csv").write_text(TABLE.replace("32", "33"))
    for command in (
        SCORE,
        ("worklist", "clinic", "--out"),
        ("cohort", "clinic", "--study", "kidney-failure", "--out"),
        ("study", "clinic", "--study", "kidney-failure", "--out"),
        ("embed", "clinic", "--out"),
        ("audit", "--out"),
        ("import", other, "--name", "other", "--set-aside"),
    ):
        result = ckd(*command, extract)
        assert (result.status, "'clinic' was imported from" in result.err) == (2, True), command
    assert (ckd("backup", extract).status, extract.read_text()) == (2, TABLE)
    assert [each.name for each in owner().workspace.datasets.latest()] == ["clinic"]


def test_an_imported_file_is_known_through_links_after_a_move_and_when_the_next_has_its_place(extract, tmp_path, ckd):
    (tmp_path / "soft.csv").symlink_to(extract)
    (tmp_path / "folder").symlink_to(extract.parent)
    os.link(extract, tmp_path / "hard.csv")
    for name in ("soft.csv", "hard.csv", "folder/list.csv", "in/../in/list.csv"):
        assert ckd(*SCORE, tmp_path / name).status == 2
    assert ckd(*SCORE, extract.rename(tmp_path / "moved.csv")).status == 2
    extract.write_text(TABLE + "c,70,F,20,9\n")
    assert ckd(*SCORE, extract).status == 2


def test_last_nights_output_is_written_again_even_in_the_imported_folder(extract, ckd):
    out = extract.with_name("scores.csv")
    assert ckd(*SCORE, out).status == 0
    remember_inputs(owner().workspace, "clinic", [extract.parent])
    assert (ckd(*SCORE, out).status, ckd(*SCORE, extract).status) == (0, 2)
    extract.unlink()
    assert [ckd(*SCORE, extract).status for _ in range(2)] == [0, 0]


def test_an_uploaded_file_is_spared_and_forgotten_with_its_dataset(tmp_path, ckd):
    with owner().workspace.temporary_folder() as folder:
        import_dataset(owner(), write_uploads([Upload("list.csv", TABLE.encode())], folder), "clinic")
    (mine := tmp_path / "mine.csv").write_text(TABLE)
    assert ckd(*SCORE, mine).status == 2
    assert ckd("delete", "clinic", "--yes").status == 0
    assert settings.starting_with(owner().workspace.database, "inputs:") == []


def test_nothing_is_written_into_the_workspace(extract, workspace_folder, tmp_path, ckd):
    (tmp_path / "link.csv").symlink_to(table := next(workspace_folder.rglob("baseline.parquet")))
    before = table.read_bytes()
    for out in (workspace_folder / "decisions.sqlite", workspace_folder / "mail.toml", table, tmp_path / "link.csv"):
        result = ckd(*SCORE, out)
        assert (result.status, "inside the workspace" in result.err) == (2, True)
    assert table.read_bytes() == before


def test_a_study_is_not_written_over_its_own_file(extract, tmp_path, ckd):
    (study := tmp_path / "study.toml").write_text("name = 'mine'")
    for command in ("cohort", "study"):
        assert "study's own file" in ckd(command, "clinic", "--study", study, "--out", study).err


@pytest.mark.own_databases
@pytest.mark.parametrize("names", [["list.csv"], ["list.csv", "labs.csv"]])
def test_what_the_first_release_imported_is_spared(names, tmp_path, workspace_folder, ckd):
    with tarfile.open(HERE / "release-5bdddf0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    (folder := tmp_path / "in").mkdir()
    for name in names:
        (folder / name).write_text(TABLE + name)
    next(workspace_folder.rglob("extracts.txt")).write_text(fingerprint([folder]))
    assert [ckd(*SCORE, folder / "scores.csv").status for _ in range(2)] == [0, 0]
    assert "was imported from" in ckd(*SCORE, folder / "list.csv").err
