"""How SQLite and PostgreSQL are connected to, and what a user is told when either fails."""

from pathlib import Path
from sqlite3 import Connection
from typing import Any

from sqlalchemy import URL, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from ckd_core.errors import Refused
from ckd_core.ingest.database.connecting import why_unreached

URL_VARIABLE = "CKD_DATABASE_URL"
WAIT_SECONDS = 60
BUSY = "The database has been busy with another change for a minute, so this one was not saved. Try again."
DISK_FULL = "The disk is full, so this was not saved. Nothing stored earlier is lost. Free some space, then try again."
SQLITE_FILE = "decisions.sqlite"
DAMAGED = f"The workspace's database is damaged: {SQLITE_FILE} cannot be read. Restore a backup into an empty folder."
_DAMAGED_POSTGRESQL = "The workspace's database is damaged. Restore a backup into an empty folder and database."
_READ_ONLY = "The database cannot be written to. Check its permissions, and that its disk is not full or read-only."
_DISK = "The database could not use its disk, so this change was not saved. Check that the disk is not full or failing."
_UNPRIVILEGED = f"The PostgreSQL user in {URL_VARIABLE} lacks a privilege. Make that user the database's owner."
_BAD_URL = (
    f"{URL_VARIABLE} must have the form postgresql://USER:PASSWORD@HOST:PORT/DATABASE. "
    "In a password, write @ as %40 and % as %25."
)
# By the start of SQLite's name for the error, or of PostgreSQL's SQLSTATE.
_FAILURES = {
    ("SQLITE_FULL", "53100"): DISK_FULL,
    ("SQLITE_IOERR", "58030"): _DISK,
    ("SQLITE_BUSY", "55P03"): BUSY,
    ("SQLITE_CORRUPT", "SQLITE_NOTADB"): DAMAGED,
    ("XX001", "XX002"): _DAMAGED_POSTGRESQL,
    ("SQLITE_READONLY", "SQLITE_CANTOPEN", "25006"): _READ_ONLY,
    ("42501", "3F000"): _UNPRIVILEGED,
    ("54000",): "A name is too long for the database to keep. Shorten it.",
}
# Parameters can be patient data, so they are kept out of error messages.
_EITHER: dict[str, Any] = {"hide_parameters": True, "pool_timeout": WAIT_SECONDS}


def sqlite_engine(path: Path) -> Engine:
    url = URL.create("sqlite", database=str(path))
    engine = create_engine(url, connect_args={"timeout": WAIT_SECONDS, "isolation_level": None}, **_EITHER)

    @event.listens_for(engine, "connect")
    def configure(connection: Connection, _: object) -> None:
        # Otherwise deleted notes would linger in the file's free pages.
        connection.execute("PRAGMA secure_delete = ON")
        # A commit is the removal of the journal, which only this level makes outlast a power cut.
        connection.execute("PRAGMA synchronous = EXTRA")
        # On macOS a sync otherwise stops at the drive's cache.
        connection.execute("PRAGMA fullfsync = ON")

    return engine


def postgresql_engine(address: str) -> Engine:
    try:
        url = make_url(address)
        if url.get_backend_name() not in ("postgresql", "postgres") or "@" in (url.host or ""):
            raise Refused(_BAD_URL)
        return create_engine(
            url.set(drivername="postgresql+psycopg", query={"connect_timeout": "10", **url.query}),
            connect_args={"client_encoding": "utf8"},
            # A writer must see what was committed while it waited for its turn.
            isolation_level="READ COMMITTED",
            # Replaces the connections that a restart of the server has dropped.
            pool_pre_ping=True,
            **_EITHER,
        )
    except (ArgumentError, ValueError):
        raise Refused(_BAD_URL) from None
    except ImportError:
        raise Refused('PostgreSQL needs its driver. Install it with: pip install "psycopg[binary]"') from None


def plain_failure(error: DBAPIError, connected: bool) -> str | None:
    """None for a fault in the product. The driver's words are never passed on: they can quote the URL or a row."""
    code = getattr(error.orig, "sqlite_errorname", None) or getattr(error.orig, "sqlstate", None) or ""
    if message := next((message for codes, message in _FAILURES.items() if code.startswith(codes)), None):
        return message
    if error.connection_invalidated:
        return "The connection to PostgreSQL was lost. Look whether your last change was saved, and if not, try again."
    if not connected and not code.startswith("SQLITE"):
        cause = why_unreached(error)
        return f"PostgreSQL cannot be reached: {cause}. Check {URL_VARIABLE}, and that the server is running."
    return None
