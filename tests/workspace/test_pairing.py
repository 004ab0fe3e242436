"""Workspaces that must not be opened: with the wrong database, or from a newer release."""

import json
import shutil
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from ckd_core.errors import Refused
from ckd_core.workspace import pairing, settings
from ckd_core.workspace.workspace import Workspace, open_workspace

pytestmark = pytest.mark.own_databases


def state(root):
    """A file that came and went would show in its folder's time."""
    return {
        path: (path.stat().st_mode, path.stat().st_ctime_ns, path.is_file() and path.read_bytes())
        for path in [root, *root.rglob("*")]
    }


def test_two_workspaces_in_one_process_keep_their_own_databases(tmp_path, databases, monkeypatch):
    opened = []
    for name, url in (("a", databases.new()), ("b", databases.new()), ("c", "")):
        monkeypatch.setenv("CKD_DATABASE_URL", url)
        opened.append(open_workspace(tmp_path / name))
        settings.remember(opened[-1].database, "name", name)
    assert [settings.recall(each.database, "name") for each in opened] == ["a", "b", "c"]


def test_a_folder_opens_only_with_its_own_database(tmp_path, databases):
    own, other, blank = databases.new(), databases.new(), databases.new()
    settings.remember(Workspace(tmp_path / "a", own).database, "name", "a")
    Workspace(tmp_path / "b", other)
    Workspace(tmp_path / "local")
    before = state(tmp_path)
    for folder, url, why in [
        ("a", None, "keeps its decisions in PostgreSQL"),
        ("a", other, "does not belong"),
        ("a", blank, "does not belong"),
        ("new", own, "does not belong"),
        ("local", blank, "keeps its decisions in SQLite"),
    ]:
        with pytest.raises(Refused, match=why):
            Workspace(tmp_path / folder, url)
    assert state(tmp_path) == before
    assert pairing.database_for(tmp_path, blank).table_names() == []
    shutil.move(tmp_path / "a", tmp_path / "moved")
    assert settings.recall(Workspace(tmp_path / "moved", own).database, "name") == "a"


@pytest.mark.parametrize("committed", [False, True])
def test_a_first_opening_that_was_cut_short_is_finished_by_the_next(committed, workspace_folder, databases):
    url = databases.new()
    Workspace(workspace_folder, url if committed else databases.new())
    (workspace_folder / pairing.ID_FILE).rename(workspace_folder / pairing.PENDING_ID_FILE)
    Workspace(workspace_folder, url)
    with pytest.raises(Refused, match="PostgreSQL"):
        Workspace(workspace_folder)


@pytest.mark.parametrize(
    ("spoil", "why"),
    [
        (Path.unlink, "neither"),
        (lambda f: f.write_text(""), "is empty"),
        (lambda f: f.write_text("x" * 999), "damaged"),
    ],
)
def test_data_whose_database_is_lost_are_not_shown_without_their_decisions(spoil, why, workspace_folder):
    Workspace(workspace_folder).datasets.add("clinic", lambda _: None)
    spoil(workspace_folder / pairing.SQLITE_FILE)
    with pytest.raises(Refused, match=why):
        Workspace(workspace_folder)


def test_dropped_connections_are_replaced_and_a_write_that_was_cut_off_says_so(workspace_folder, databases):
    database = Workspace(workspace_folder, url := databases.new()).database
    databases.disconnect(url)
    settings.remember(database, "key", 1)
    with pytest.raises(Refused, match="connection to PostgreSQL was lost"), database.writing():
        settings.remember(database, "key", 2)
        databases.disconnect(url)
    assert settings.recall(database, "key") == 1


def test_a_database_that_is_missing_or_not_in_utf8_is_refused(workspace_folder, databases):
    url = databases.new("TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'")
    with pytest.raises(Refused, match="not in UTF-8"):
        Workspace(workspace_folder, url)
    with pytest.raises(Refused, match="no such database"):
        Workspace(workspace_folder, url.replace("ckd_test_", "absent_"))


@pytest.mark.parametrize(
    ("url", "why"),
    [
        ("postgresql://ckd:hunter2@127.0.0.1:{port}/ckd", "cannot be reached"),
        ("postgres://127.0.0.1:{port}/ckd?password=hunter2", "cannot be reached"),
        ("postgresql://ckd:a@hunter2@127.0.0.1:{port}/ckd", "must have the form"),
        ("postgresql://ckd:hunter2/ckd", "must have the form"),
        ("mysql://ckd:hunter2@127.0.0.1:{port}/ckd", "must have the form"),
        ("password=hunter2", "must have the form"),
    ],
)
def test_a_url_that_fails_is_refused_without_its_password(url, why, ckd, monkeypatch, workspace_folder):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("CKD_DATABASE_URL", url.format(port=deaf.getsockname()[1]))
        result = ckd("backup", workspace_folder.with_suffix(".zip"))
    assert (result.status, why in result.err, "hunter2" in result.err + result.out) == (2, True, False)
    assert not workspace_folder.exists()


@pytest.fixture(params=["revision", "revision in WAL mode", "revision on PostgreSQL", "artefact"])
def newer(request, workspace_folder, monkeypatch):
    url = request.getfixturevalue("databases").new() if "PostgreSQL" in request.param else None
    monkeypatch.setenv("CKD_DATABASE_URL", url or "")
    workspace = Workspace(workspace_folder, url)
    stamp = workspace.datasets.add("clinic", lambda _: None).folder / "artefact.json"
    if request.param == "artefact":
        stamp.write_text(json.dumps(json.loads(stamp.read_text()) | {"format": 99}))
    else:
        with workspace.database.writing() as connection:
            connection.exec_driver_sql("update alembic_version set version_num = '9999'")
    if "WAL" in request.param:
        with closing(sqlite3.connect(workspace_folder / pairing.SQLITE_FILE)) as connection:
            connection.execute("PRAGMA journal_mode = WAL")
    (workspace.scratch / "99999999-left").mkdir()
    workspace_folder.chmod(0o750)
    return workspace_folder


def test_a_command_refuses_a_newer_releases_workspace_untouched(newer, ckd):
    before = state(newer)
    for command in (["demo"], ["backup", newer.with_suffix(".zip")]):
        result = ckd(*command)
        assert (result.status, "newer release" in result.err) == (2, True)
    assert state(newer) == before


@pytest.mark.parametrize("newer", ["revision"], indirect=True)
def test_the_server_refuses_a_newer_releases_workspace_untouched(newer):
    before = state(newer)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("ckd"), "serve", "--no-browser", "--port", str(port)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.returncode, "newer release" in result.stderr, "Traceback" in result.stderr) == (2, True, False)
    assert state(newer) == before
