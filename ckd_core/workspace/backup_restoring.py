"""Restore a backup into an empty folder and database. Until the last step, the folder refuses to open."""

import json
import shutil
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from filelock import FileLock, Timeout
from sqlalchemy import Connection, MetaData, Table, Text, event, func, insert, select

from ckd_core import disk
from ckd_core.errors import Refused
from ckd_core.progress import Progress, portion
from ckd_core.workspace import audit, backup_file, pairing
from ckd_core.workspace.backup_file import SITE_FILES, Manifest, table_file
from ckd_core.workspace.database import Database
from ckd_core.workspace.engines import URL_VARIABLE
from ckd_core.workspace.files import flush
from ckd_core.workspace.tables import metadata
from ckd_core.workspace.text import AnyText
from ckd_core.workspace.workspace import ENVIRONMENT_VARIABLE, RESTORING, SHELVES, entries_of

_LOCK = "restore.lock"
_BATCH_ROWS = 2000
_DATABASE_FILES = (pairing.SQLITE_FILE, f"{pairing.SQLITE_FILE}-journal", pairing.ID_FILE, pairing.PENDING_ID_FILE)


def restore(
    path: Path, root: Path, database_url: str | None, entry: Callable[[Manifest], audit.AuditEntry], progress: Progress
) -> Manifest:
    """What an interrupted restore left counts as empty, and is replaced. `entry` is logged before the folder opens."""
    database = pairing.database_for(root, database_url)
    _check_empty(root, database)
    with backup_file.verified(path, portion(progress, 0, 0.4)) as (archive, manifest):
        root.mkdir(parents=True, exist_ok=True)
        disk.make_private(root)
        try:
            with FileLock(root / _LOCK, timeout=0):
                _check_empty(root, database)
                (root / RESTORING).touch()
                flush(root)
                _clear(root, database)
                _restore_files(archive, manifest, root, portion(progress, 0.4, 0.9))
                progress(0.9, "Restoring the database")
                _restore_tables(archive, manifest, root, database)
                audit.append(database, entry(manifest))
                progress(1.0, "Finishing")
                disk.remove(root / RESTORING)
                flush(root)
        except Timeout as error:
            raise Refused(f"Another restore into {root} is under way. Let it finish.") from error
    return manifest


def _check_empty(root: Path, database: Database) -> None:
    interrupted = (root / RESTORING).exists()
    if not interrupted and entries_of(root) - {_LOCK}:
        raise Refused(f"{root} is not empty, so nothing was restored. Set {ENVIRONMENT_VARIABLE} to a new folder.")
    if not (database.is_sqlite or pairing.is_blank(database) or (interrupted and pairing.is_paired(root, database))):
        raise Refused(f"The database is not empty, so nothing was restored. Set {URL_VARIABLE} to a new database.")


def _clear(root: Path, database: Database) -> None:
    if not database.is_sqlite and pairing.is_paired(root, database):
        with database.writing() as connection:
            metadata.drop_all(connection)
            connection.exec_driver_sql("DROP TABLE alembic_version")
    for name in (*SHELVES, *_DATABASE_FILES, *SITE_FILES):
        disk.remove(root / name)


def _restore_files(archive: ZipFile, manifest: Manifest, root: Path, progress: Progress) -> None:
    folders = [root / name for name in manifest.folders]
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
    names = sorted(manifest.files.keys() - set(map(table_file, manifest.rows)))
    for done, name in enumerate(names):
        progress(done / len(names), "Restoring files")
        with archive.open(name) as member, (root / name).open("xb") as file:
            shutil.copyfileobj(member, file)
        flush(root / name)
    flush(*{*folders, *(folder.parent for folder in folders)})


def _restore_tables(archive: ZipFile, manifest: Manifest, root: Path, database: Database) -> None:
    """Rows go into the tables as the backup's release had them, which are then migrated like any others."""
    with database.writing() as connection:
        if database.table_names():
            raise Refused("The database was put to use during the restore. Restore into a new one.")
        database.migrate(manifest.revision, with_files=False)
        as_then = MetaData()
        event.listen(as_then, "column_reflect", _take_any_text)
        for name in manifest.rows:
            table = Table(name, as_then, autoload_with=connection)
            with archive.open(table_file(name)) as lines:
                while batch := [json.loads(line) for line in islice(lines, _BATCH_ROWS)]:
                    connection.execute(insert(table), batch)
            if not database.is_sqlite:
                continue_ids(connection, table)
        database.migrate()
        pairing.claim(root, database)
    pairing.settle(root, database)


def _take_any_text(_inspector: object, _table: Table, column: dict[str, Any]) -> None:
    if isinstance(column["type"], Text):
        column["type"] = AnyText()


def continue_ids(connection: Connection, table: Table) -> None:
    """PostgreSQL numbers new rows from a sequence, which knows nothing of rows that came with their ids."""
    if (column := table.autoincrement_column) is not None:
        sequence = func.pg_get_serial_sequence(table.name, column.name)
        connection.execute(select(func.setval(sequence, func.max(column))))
