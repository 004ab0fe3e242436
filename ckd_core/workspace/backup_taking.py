"""Back up a workspace as it stood at one moment, while work goes on."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from sqlalchemy import Table, func, select

from ckd_core.errors import Refused
from ckd_core.progress import Progress
from ckd_core.workspace import backup_file, erasure
from ckd_core.workspace.backup_file import CHUNK_BYTES, FORMAT, SITE_FILES, TABLES, Manifest, table_file
from ckd_core.workspace.database import REVISION, Database
from ckd_core.workspace.tables import audit, metadata, pairing
from ckd_core.workspace.workspace import SHELVES, Workspace

_AUDIT_PAGE_IDS = 5000


def take(workspace: Workspace, path: Path, progress: Progress) -> Manifest:
    """Writers wait only while files are linked and the small tables read, not while the backup is written."""
    database = workspace.database
    with workspace.temporary_folder() as staged, backup_file.writing(path) as archive:
        progress(0.0, "Taking a snapshot")
        (staged / TABLES).mkdir()
        erasure.resume(workspace)
        # With both turns held, nothing is published, half deleted or written. A deletion takes them in this order.
        with workspace.datasets.turn(), database.writing() as connection:
            if workspace.datasets.withdrawn():
                raise Refused("A dataset's deletion is unfinished, so no backup was made. Try again.")
            for name in SHELVES:
                if (workspace.root / name).exists():
                    shutil.copytree(workspace.root / name, staged / name, copy_function=_link)
            tables = [table for table in metadata.sorted_tables if table not in (audit, pairing)]
            rows = {table.name: _dump(database, table, staged) for table in tables}
            last_entry = connection.scalar(select(func.max(audit.c.id))) or 0
        # The log only grows, so what it held then can be read afterwards: in pages, between which others can write.
        starts = range(1, last_entry + 1, _AUDIT_PAGE_IDS)
        pages = [range(start, min(start + _AUDIT_PAGE_IDS, last_entry + 1)) for start in starts] or [range(0)]
        rows[audit.name] = sum(_dump(database, audit, staged, page) for page in pages)
        for name in SITE_FILES:
            with suppress(FileNotFoundError):
                shutil.copyfile(workspace.root / name, staged / name)

        everything = {each.relative_to(staged).as_posix(): each for each in sorted(staged.rglob("*"))}
        files = {name: each for name, each in everything.items() if each.is_file()}
        checksums, done_bytes, total_bytes = {}, 0, sum(each.stat().st_size for each in files.values())
        for name, file in files.items():
            progress(done_bytes / max(total_bytes, 1), "Writing the backup")
            checksums[name] = backup_file.add(archive, name, _chunks(file))
            done_bytes += file.stat().st_size
        folders = [name for name in everything if name not in files and name != TABLES]
        manifest = Manifest(FORMAT, REVISION, datetime.now(UTC), folders, checksums, rows)
        backup_file.add_manifest(archive, manifest)
    return manifest


def _link(file: str, target: str) -> None:
    """Artefacts never change, so a hard link is as good as a copy. Some file systems have none."""
    try:
        os.link(file, target)
    except OSError:
        shutil.copyfile(file, target)


def _dump(database: Database, table: Table, staged: Path, ids: range | None = None) -> int:
    """Append rows to the table's file, and count them."""
    query = select(table).order_by(*table.primary_key)
    if ids is not None:
        query = query.where(table.c.id >= ids.start, table.c.id < ids.stop)
    count = 0
    with database.reading() as connection, (staged / table_file(table.name)).open("a", encoding="ascii") as file:
        for row in connection.execute(query).mappings():
            file.write(json.dumps(dict(row)) + "\n")
            count += 1
    return count


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk
