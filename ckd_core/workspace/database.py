"""The connection to the database of decisions, migrated to this release when it is opened."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path

from sqlalchemy import URL, Connection, create_engine, inspect, text

from ckd_core.workspace.tables import REVISION

MIGRATIONS = Path(__file__).parent / "migrations"


class Database:
    def __init__(self, path: Path) -> None:
        self._held: ContextVar[Connection | None] = ContextVar("transaction", default=None)
        # Parameters can be patient data, so they are kept out of error messages.
        self._engine = create_engine(
            URL.create("sqlite", database=str(path)),
            connect_args={"timeout": 60, "isolation_level": None},
            hide_parameters=True,
        )
        with self.reading() as connection:
            stamped = inspect(connection).has_table("alembic_version")
            revision = connection.scalar(text("select version_num from alembic_version")) if stamped else None
        if revision != REVISION:
            self._migrate()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with nullcontext(held) if (held := self._held.get()) else self._engine.connect() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """A transaction that holds the write lock from its first read, so writers take turns.

        One opened inside another is part of it, so that a change and its audit entry stand or fall together.
        """
        if held := self._held.get():
            yield held
            return
        with self._engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            outer = self._held.set(connection)
            try:
                yield connection
            finally:
                self._held.reset(outer)

    def _migrate(self) -> None:
        from alembic import command
        from alembic.config import Config

        with self.writing() as connection:
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(config, "head")
