"""What must hold alike on SQLite and on PostgreSQL."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from sqlalchemy import delete, select, text, update
from sqlalchemy.exc import DBAPIError

from ckd_core.access.actors import Action, owner
from ckd_core.errors import Refused
from ckd_core.workspace import audit, marks, settings, tables
from ckd_core.workspace.pseudonyms import digests
from ckd_core.workspace.workspace import Workspace


def write(database, dataset, patient, note):
    mark = marks.Mark(patient_id=patient, state="note", note=note, actor="owner", created=datetime.now(UTC))
    marks.append(database, dataset, [mark])


def notes(database, dataset, patient):
    return [each.note for each in marks.history(database, marks.MarkScope(dataset, ("",), ()), patient)]


def test_the_workspace_is_on_the_database_under_test(database_kind):
    with owner().workspace.database.reading() as connection:
        assert connection.dialect.name == database_kind


@pytest.mark.parametrize("change", [update(tables.audit).values(actor="someone else"), delete(tables.audit)])
def test_the_audit_log_can_be_neither_changed_nor_emptied(change):
    owner().record(Action.EXPORT, "A file")
    database = owner().workspace.database
    with pytest.raises(DBAPIError, match="append-only"), database.writing() as connection:
        connection.execute(change)
    with database.reading() as connection:
        assert connection.execute(select(tables.audit.c.actor, tables.audit.c.detail)).all() == [("owner", "A file")]


def test_any_text_is_kept_and_found_again():
    database = owner().workspace.database
    texts = ["a\0b", "a\uffff0b", "a\uffffb", "'; drop table marks; -- %s :x \\ 腎🙂"]
    for each in texts:
        write(database, each, each, each)
        settings.remember(database, each, {each: "\ud800"})
    for each in texts:
        assert notes(database, each, each) == [each]
        assert settings.recall(database, each) == {each: "\ud800"}
    owner().record(Action.EXPORT, "half \ud83d of 100%")
    (entry,) = audit.find(database, audit.Search("\ud83d OF 100%"), None, None, 0)[1]
    assert entry.detail == "half \ufffd of 100%"


def test_a_patient_is_found_in_just_the_lists_that_named_them_and_a_long_list_is_stored_small():
    database, ids = owner().workspace.database, [f"id-{number}" for number in range(4000)]
    lists = {
        "one": ids[7:8],
        "page": ids[:25],
        "evens": ids[:3000:2],
        "longest short": ids[1 : 1 + audit.LONGEST_SHORT_LIST],
        "overlap": ids[3500:1000:-1] * 2,
        "evens again": ids[:3000:2],
        "nobody": [],
    }
    for name, named in lists.items():
        owner().record_list(Action.EXPORT, name, "ours", named)
        owner().record_list(Action.EXPORT, f"their {name}", "theirs", reversed(named))
    for each in (*ids[:10], *ids[499:503], *ids[999:1003], *ids[2997:3002], *ids[3499:3502]):
        sought = {"ours": digests(database, "ours", "audit", [each])}
        found = audit.find(database, audit.Search(), sought, None, 0)[1]
        assert [entry.detail for entry in reversed(found)] == [name for name, named in lists.items() if each in named]
    shown = {entry.detail: entry.patient for entry in audit.find(database, audit.Search(), None, None, 0)[1]}
    assert (shown["page"], shown["overlap"], shown["nobody"]) == ("25 patients", "2,500 patients", "")
    assert [entry.detail for entry in audit.find(database, audit.Search(shown["one"]), None, None, 0)[1]] == ["one"]
    with database.reading() as connection:
        stored = dict(connection.execute(select(tables.audit.c.detail, tables.audit.c.patient)).all())
    assert "id-" not in str(stored) and len(stored["evens"]) < 12 * 1500 and len(stored["evens again"]) < 500


def test_a_failure_undoes_the_whole_transaction():
    database = owner().workspace.database
    with pytest.raises(Refused), database.writing():
        settings.remember(database, "kept", True)
        raise Refused("no")
    assert settings.recall(database, "kept") is None


def test_writers_take_turns_from_the_first_migration_on(workspace_folder):
    def count(_):
        # Each has connections of its own, as a process has.
        database = Workspace(workspace_folder).database
        for _ in range(10):
            with database.writing():
                settings.remember(database, "count", (settings.recall(database, "count") or 0) + 1)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(count, range(6)))
    assert settings.recall(Workspace(workspace_folder).database, "count") == 60


@pytest.mark.full
def test_processes_can_open_a_new_workspace_at_once(workspace_folder):
    script = (
        "from ckd_core.workspace import settings, workspace; import alembic.command, sys; print(flush=True); input();"
        "settings.remember(workspace.open_workspace().database, sys.argv[1], True)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    processes = [subprocess.Popen([sys.executable, "-c", script, name], **pipes) for name in "abc"]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.write(b"\n")
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert all(settings.recall(Workspace(workspace_folder).database, name) for name in "abc")


def test_a_full_disk_is_a_plain_refusal_that_loses_nothing(database_kind):
    database = owner().workspace.database
    write(database, "clinic", "1", "Kept")
    fill = {"sqlite": "PRAGMA max_page_count = 1", "postgresql": "DO $$ BEGIN RAISE disk_full; END $$"}
    with pytest.raises(Refused, match="disk is full"), database.writing() as connection:
        write(database, "clinic", "2", "Undone")
        connection.execute(text(fill[database_kind]))
        write(database, "clinic", "3", "long" * 100_000)
    assert [notes(database, "clinic", patient) for patient in "123"] == [["Kept"], [], []]


def test_deleted_and_replaced_rows_leave_the_workspaces_files(workspace_folder):
    database = owner().workspace.database
    write(database, "clinic", "1", "Private " * 2000)
    settings.remember(database, "key", "Private " * 2000)
    settings.remember(database, "key", None)
    with database.writing() as connection:
        connection.exec_driver_sql("DELETE FROM marks")
    assert not any(b"Private" in path.read_bytes() for path in workspace_folder.rglob("*") if path.is_file())
