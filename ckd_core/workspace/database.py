"""The database of decisions, in which writers take turns."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter
from sqlalchemy import Connection, Engine, Select, Table, inspect, text
from sqlalchemy.exc import DBAPIError

from ckd_core.errors import Damaged, DiskFull, Refused
from ckd_core.workspace.engines import BUSY, DAMAGED, DISK_FULL, WAIT_SECONDS, plain_failure

MIGRATIONS = Path(__file__).parent / "migrations"
_REVISIONS = sorted(path.name.partition("_")[0] for path in (MIGRATIONS / "versions").glob("*.py"))
REVISION = _REVISIONS[-1]
_Fetched = TypeVar("_Fetched")
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)
_MIGRATING = threading.Lock()
_ADVISORY_LOCK = int.from_bytes(b"ckd")
_TAKE_TURN = {
    "sqlite": "BEGIN IMMEDIATE",
    "postgresql": f"SET LOCAL lock_timeout = '{WAIT_SECONDS}s'; SELECT pg_advisory_xact_lock({_ADVISORY_LOCK})",
}


class Database:
    def __init__(self, engine: Engine, root: Path) -> None:
        """A migration is told the workspace's `root`, since decisions are about what is stored there."""
        self._root = root
        self._engine = engine
        self._held: ContextVar[Connection | None] = ContextVar("transaction", default=None)
        # This process's writers queue here, so that they do not use up the connections that readers need.
        self._queue = threading.Lock()
        self.is_sqlite = engine.dialect.name == "sqlite"

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with nullcontext(held) if (held := self._held.get()) else self._connection() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """A transaction that holds the write lock from its first read, so writers take turns.

        One opened inside another is part of it, so that a change and its audit entry stand or fall together.
        """
        if held := self._held.get():
            yield held
            return
        if not self._queue.acquire(timeout=WAIT_SECONDS):
            raise Refused(BUSY)
        try:
            with self._connection() as connection, connection.begin():
                connection.exec_driver_sql(_TAKE_TURN[connection.dialect.name])
                outer = self._held.set(connection)
                try:
                    yield connection
                finally:
                    self._held.reset(outer)
        finally:
            self._queue.release()

    @contextmanager
    def as_it_stands(self) -> Iterator[None]:
        """Every read inside sees one moment. It writes nothing, so it serves where nothing can be written."""
        with self._connection() as connection, connection.begin():
            connection.exec_driver_sql("BEGIN" if self.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            outer = self._held.set(connection)
            try:
                yield
            finally:
                self._held.reset(outer)

    def fetch(self, kind: type[_Fetched], query: Select[Any]) -> list[_Fetched]:
        """Each row as a dataclass with fields of the same names. Times are stored as ISO text."""
        with self.reading() as connection:
            return list(map(_adapter(kind).validate_python, map(dict, connection.execute(query).mappings())))

    def insert(self, table: Table, *rows: dict[str, Any]) -> None:
        stored = [
            {name: each.isoformat() if isinstance(each, date) else each for name, each in row.items()} for row in rows
        ]
        if stored:
            with self.writing() as connection:
                connection.execute(table.insert(), stored)

    def table_names(self) -> list[str]:
        with self.reading() as connection:
            return inspect(connection).get_table_names()

    def revision(self) -> str | None:
        """The last migration that was applied."""
        if "alembic_version" not in self.table_names():
            return None
        with self.reading() as connection:
            found: str | None = connection.scalar(text("select version_num from alembic_version"))
        return found

    def migrate(self, revision: str = "head", with_files: bool = True) -> None:
        """Without the files, no migration derives a row from them: the tables are left empty, for a restore."""
        from alembic import command
        from alembic.config import Config

        # Alembic keeps its context in module globals, so a process migrates one database at a time.
        with self.writing() as connection, _MIGRATING:
            config = Config(attributes={"connection": connection, "root": self._root if with_files else None})
            config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(config, revision)

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        connected = False
        try:
            with self._engine.connect() as connection:
                connected = True
                yield connection
        except DBAPIError as error:
            if message := plain_failure(error, connected):
                raise {DISK_FULL: DiskFull, DAMAGED: Damaged}.get(message, Refused)(message) from None
            raise


def is_known(revision: str) -> bool:
    """Whether this release has that migration."""
    return revision in _REVISIONS
