"""Back up a workspace as it stood at one moment, while work goes on."""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from zipfile import ZipFile

from sqlalchemy import Table, func, select

from ckd_core.errors import Damaged, Refused
from ckd_core.progress import Progress, portion
from ckd_core.workspace import backup_file, checking, erasure
from ckd_core.workspace.backup_file import CHUNK_BYTES, FORMAT, SITE_FILES, TABLES, Manifest, table_file
from ckd_core.workspace.database import REVISION, Database
from ckd_core.workspace.tables import audit, metadata, pairing
from ckd_core.workspace.workspace import SHELVES, Workspace

_AUDIT_PAGE_IDS = 5000
_TABLES = [table for table in metadata.sorted_tables if table is not pairing]
_Snapshot = tuple[Path, dict[str, str], dict[str, int]]
"""The folder to read the shelves from, and the checksums and row counts of the tables, which are already saved."""


def take(workspace: Workspace, path: Path, progress: Progress, allow_damage: bool = False) -> Manifest:
    """Writers wait only while files are linked and the small tables read, not while the backup is written."""
    if spoilt := checking.in_database(workspace.database):
        raise Damaged(
            f"No backup was made, because the database is damaged: {spoilt[0].path} {spoilt[0].fault}. "
            "Keep a copy of the whole folder, and restore the last backup into an empty one."
        )
    snapshot = _in_place if workspace.read_only else _linked
    progress(0.0, "Taking a snapshot")
    with backup_file.writing(path) as archive, snapshot(workspace, archive) as (folder, checksums, rows):
        damage = checking.in_artefacts(folder, workspace.database, portion(progress, 0, 0.3))
        if damage and not allow_damage:
            advice = "No backup was made. To save everything as it is, marked as damaged, add --allow-damage."
            raise Damaged("\n".join([*map(str, damage), advice]))
        everything = _contents(folder)
        files = {name: each for name, each in everything.items() if each.is_file()}
        done_bytes, total_bytes = 0, sum(each.stat().st_size for each in files.values())
        for name, file in files.items():
            progress(0.3 + 0.7 * done_bytes / max(total_bytes, 1), "Writing the backup")
            checksums[name] = backup_file.add(archive, name, _chunks(file))
            done_bytes += file.stat().st_size
        folders = [name for name in everything if name not in files]
        manifest = Manifest(FORMAT, REVISION, datetime.now(UTC), folders, checksums, rows, damage)
        backup_file.add_manifest(archive, manifest)
    return manifest


@contextmanager
def _linked(workspace: Workspace, archive: ZipFile) -> Iterator[_Snapshot]:
    database = workspace.database
    with workspace.temporary_folder() as staged:
        (staged / TABLES).mkdir()
        erasure.resume(workspace)
        # With both turns held, nothing is published, half deleted or written. A deletion takes them in this order.
        with workspace.datasets.turn(), database.writing() as connection:
            _require_no_deletion(workspace)
            for name in SHELVES:
                if (workspace.root / name).exists():
                    shutil.copytree(workspace.root / name, staged / name, copy_function=_link)
            for table in _TABLES:
                if table is not audit:
                    _dump(database, table, staged)
            last_entry = connection.scalar(select(func.max(audit.c.id))) or 0
        # The log only grows, so what it held then can be read afterwards: in pages, between which others can write.
        starts = range(1, last_entry + 1, _AUDIT_PAGE_IDS)
        for page in [range(start, min(start + _AUDIT_PAGE_IDS, last_entry + 1)) for start in starts] or [range(0)]:
            _dump(database, audit, staged, page)
        for name in SITE_FILES:
            with suppress(FileNotFoundError):
                shutil.copyfile(workspace.root / name, staged / name)
        yield staged, *_add_tables(archive, lambda table: _dumped(staged / table_file(table.name)))


@contextmanager
def _in_place(workspace: Workspace, archive: ZipFile) -> Iterator[_Snapshot]:
    """Where no turn can be taken and nothing linked. The folder may still be in use through another mount."""
    database, before = workspace.database, _contents(workspace.root)
    _require_no_deletion(workspace)
    with database.as_it_stands():
        tables = _add_tables(archive, lambda table: _lines(database, table))
    yield workspace.root, *tables
    if _contents(workspace.root) != before:
        raise Refused("The workspace changed while it was being read, so no backup was made. Try again.")


def _require_no_deletion(workspace: Workspace) -> None:
    if workspace.datasets.withdrawn():
        raise Refused("A dataset's deletion is unfinished, so no backup was made. Try again.")


def _contents(folder: Path) -> dict[str, Path]:
    """Files and folders, by their names in a backup."""
    tops = [folder / name for name in (*SHELVES, *SITE_FILES) if (folder / name).exists()]
    paths = sorted(each for top in tops for each in (top, *top.rglob("*")))
    return {each.relative_to(folder).as_posix(): each for each in paths}


def _add_tables(archive: ZipFile, read: Callable[[Table], Iterator[bytes]]) -> tuple[dict[str, str], dict[str, int]]:
    checksums, rows = {}, {table.name: 0 for table in _TABLES}

    def counted(table: Table) -> Iterator[bytes]:
        for line in read(table):
            rows[table.name] += 1
            yield line

    for table in _TABLES:
        checksums[table_file(table.name)] = backup_file.add(archive, table_file(table.name), counted(table))
    return checksums, rows


def _link(file: str, target: str) -> None:
    """Artefacts never change, so a hard link is as good as a copy. Some file systems have none."""
    try:
        os.link(file, target)
    except OSError:
        shutil.copyfile(file, target)


def _lines(database: Database, table: Table, ids: range | None = None) -> Iterator[bytes]:
    """One for each row."""
    query = select(table).order_by(*table.primary_key)
    if ids is not None:
        query = query.where(table.c.id >= ids.start, table.c.id < ids.stop)
    with database.reading() as connection:
        for row in connection.execute(query).mappings():
            yield f"{json.dumps(dict(row))}\n".encode("ascii")


def _dump(database: Database, table: Table, staged: Path, ids: range | None = None) -> None:
    with (staged / table_file(table.name)).open("ab") as file:
        file.writelines(_lines(database, table, ids))


def _dumped(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from file


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk
