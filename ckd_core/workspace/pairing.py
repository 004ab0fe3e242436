"""A folder and its database belong together. With another database, it would show no marks, roles or policies.

SQLite's file is in the folder. A PostgreSQL database shares a random id with the folder.
"""

import uuid
from contextlib import suppress
from pathlib import Path

from sqlalchemy import insert, select, text

from ckd_core import disk
from ckd_core.errors import Refused
from ckd_core.workspace import releases
from ckd_core.workspace.database import REVISION, Database
from ckd_core.workspace.engines import SQLITE_FILE as SQLITE_FILE
from ckd_core.workspace.engines import URL_VARIABLE, postgresql_engine, sqlite_engine
from ckd_core.workspace.files import flush
from ckd_core.workspace.tables import pairing

ID_FILE = "postgresql.id"
PENDING_ID_FILE = "postgresql.pending"
"""Holds the id until the database has committed it, so that a crash between the two parts neither from the other."""

_TO_MOVE = "To move a workspace to another database, use ckd backup and then ckd restore."


def database_for(root: Path, url: str | None) -> Database:
    """Not yet connected."""
    return Database(postgresql_engine(url) if url else sqlite_engine(root / SQLITE_FILE), root)


def check(root: Path, database: Database, has_artefacts: bool) -> None:
    """Refuse a database that is not this folder's, or is a newer release's. Changes nothing."""
    what = f"The workspace {root}"
    uses_sqlite, uses_postgresql = (root / SQLITE_FILE).exists(), (root / ID_FILE).exists()
    if uses_postgresql and database.is_sqlite:
        raise Refused(f"{what} keeps its decisions in PostgreSQL. Set {URL_VARIABLE} to that database. {_TO_MOVE}")
    if uses_sqlite and not database.is_sqlite:
        raise Refused(f"{what} keeps its decisions in SQLite. Unset {URL_VARIABLE}. {_TO_MOVE}")
    if has_artefacts and not (uses_sqlite or uses_postgresql):
        raise Refused(f"{what} has data, but neither {SQLITE_FILE} nor {ID_FILE}. Put it back, or restore a backup.")
    if uses_sqlite:
        releases.check_sqlite_file(root / SQLITE_FILE, what)
    if uses_sqlite or uses_postgresql:
        releases.check_revision(revision := database.revision(), what)
        if uses_sqlite and has_artefacts and revision is None:
            raise Refused(f"{what} has data, but its {SQLITE_FILE} is empty. Put it back, or restore a backup.")
    if not database.is_sqlite and (not is_blank(database) or uses_postgresql) and not is_paired(root, database):
        raise Refused(
            f"The database in {URL_VARIABLE} does not belong to the workspace {root}. "
            f"Give the folder and the database that were used together, or a new one of each. {_TO_MOVE}"
        )


def is_set_up(root: Path, database: Database) -> bool:
    """Whether the folder has been made a workspace. Nothing but an empty `scratch/` is put in it before that."""
    if (root / SQLITE_FILE).exists():
        return database.revision() is not None
    # In this order, since another process may be renaming the one to the other.
    return (root / PENDING_ID_FILE).exists() or (root / ID_FILE).exists()


def is_blank(database: Database) -> bool:
    """For PostgreSQL. Refuses one that could not hold every name."""
    with database.reading() as connection:
        if connection.scalar(text("show server_encoding")) != "UTF8":
            raise Refused(f"The database in {URL_VARIABLE} is not in UTF-8. Create it with: createdb --encoding UTF8")
    return not database.table_names()


def is_paired(root: Path, database: Database) -> bool:
    if pairing.name not in database.table_names():
        return False
    with database.reading() as connection:
        held = connection.scalar(select(pairing.c.id))
    # In this order, since another process may be renaming the one to the other.
    for name in (PENDING_ID_FILE, ID_FILE):
        with suppress(FileNotFoundError):
            if (root / name).read_bytes() == str(held).encode():
                return True
    return False


def settle(root: Path, database: Database) -> None:
    """Bring a checked database up to this release, and pair it with the folder if both are new."""
    if database.revision() != REVISION:
        with database.writing():
            # Another process may have come first, even with another folder.
            check(root, database, has_artefacts=False)
            new = database.revision() is None
            database.migrate()
            if new:
                claim(root, database)
    if not database.is_sqlite and not (root / ID_FILE).exists():
        check(root, database, has_artefacts=False)
        with suppress(FileNotFoundError):
            disk.move(root / PENDING_ID_FILE, root / ID_FILE)
        flush(root)


def claim(root: Path, database: Database) -> None:
    """Within the transaction that makes the tables. `settle` completes it."""
    if not database.is_sqlite:
        identity = uuid.uuid4().hex
        (root / PENDING_ID_FILE).write_text(identity, encoding="ascii")
        flush(root / PENDING_ID_FILE, root)
        with database.writing() as connection:
            connection.execute(insert(pairing).values(id=identity))
