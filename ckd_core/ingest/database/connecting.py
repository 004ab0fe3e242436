"""One read-only look at a database, which ends with a plain message if the server fails or falls silent.

A driver's own words can quote a password or a row, so no message repeats them.
"""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import TypeVar
from urllib.parse import quote

from sqlalchemy import Connection, Engine, create_engine
from sqlalchemy.exc import ArgumentError, DataError, DBAPIError
from sqlalchemy.pool import NullPool

from ckd_core.errors import Refused
from ckd_core.ingest.database.source import PASSWORD_VARIABLE, TIMEOUT_SECONDS, DatabaseSource, parsed_url
from ckd_core.progress import Progress

_Looked = TypeVar("_Looked")
_MYSQL = ("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", "START TRANSACTION READ ONLY, WITH CONSISTENT SNAPSHOT")
_ONE_SNAPSHOT = {
    "postgresql": (
        "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
        # A query that is no longer waited for must not run on.
        "SET LOCAL statement_timeout = '{seconds}s'",
        # Otherwise a cursor's query is planned as if only its first tenth were wanted.
        "SET LOCAL cursor_tuple_fraction = 1",
    ),
    "mysql": _MYSQL,
    "mariadb": _MYSQL,
    "oracle": ("SET TRANSACTION READ ONLY",),
    "sqlite": ("BEGIN",),
}

NOTHING_STORED = "Nothing was stored."
_UNREACHED = {
    "authentication failed": "it did not accept the user and password",
    "no password": "it wants a password",
    "does not exist": "it has no such database or user",
    "pg_hba.conf": "its pg_hba.conf does not admit this machine",
    "resolve host": "its host name is unknown",
    "too many clients": "it has no connection to spare",
    "unable to open": "there is no such file, or it cannot be read",
}
_CHANGED = "If the schema has changed, put it back, or correct the view or query."
# By the start of the standard's SQLSTATE, or by SQLite's words, since it has one code for most of these.
_UNREAD = {
    ("42P01", "3F000", "no such table"): f"a table or schema does not exist. {_CHANGED}",
    ("42703", "no such column"): f"a column does not exist. {_CHANGED}",
    ("42501",): "the user lacks a privilege. Grant it SELECT on that table.",
    ("25006",): "it tries to change the database, which is only ever read.",
    ("57014",): "the server took too long, or the query was cancelled. Try again, or give a longer --timeout.",
    ("database is locked",): "the file is locked. Try again.",
    ("file is not a database", "database disk image"): "the file is damaged, or is no SQLite database.",
    (
        "42",
        "0A",
        "near ",
    ): "the server cannot run its SQL. A query must be one SELECT; try it in the database's client.",
}
_BAD_VALUE = "it holds a value that cannot be read, such as the date 'infinity'. Make that NULL in a view or query."


class _GivenUp(Exception):
    """Ends work that nobody waits for any longer."""


def look(source: DatabaseSource, work: Callable[[Connection, Progress], _Looked], progress: Progress) -> _Looked:
    """Do `work` in one transaction. It must report its progress whenever the server answers.

    It gets a thread of its own, since no driver can be relied on to give up on a server that has frozen.
    """
    seconds, engine = source.timeout_seconds or TIMEOUT_SECONDS, _engine(source)
    reports: SimpleQueue[tuple[float, str] | None] = SimpleQueue()
    result: Future[_Looked] = Future()
    given_up = threading.Event()

    def report(fraction: float, step: str) -> None:
        if given_up.is_set():
            raise _GivenUp
        reports.put((fraction, step))

    def run() -> None:
        try:
            with _snapshot(engine, seconds) as connection:
                done = work(connection, report)
            result.set_result(done)
        except FetchFailed as failure:
            # Afresh, since the driver's error hangs on the first, for any traceback or debugger to show.
            result.set_exception(FetchFailed(str(failure)))
        except Exception as error:
            result.set_exception(error)
        reports.put(None)

    progress(0, "Connecting to the database")
    threading.Thread(target=run, daemon=True).start()
    try:
        while step := reports.get(timeout=seconds):
            progress(*step)
    except Empty:
        raise FetchFailed(
            f"The database did not answer within {seconds:,} s. {NOTHING_STORED} Try again, or give a longer --timeout."
        ) from None
    finally:
        given_up.set()
    return result.result()


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Word the driver's errors as being about `what`."""
    try:
        yield
    except DBAPIError as error:
        raise unread(what, error) from None


def _engine(source: DatabaseSource) -> Engine:
    url = parsed_url(source.url)
    if url.get_backend_name() == "sqlite":
        url = url.set(database=f"file:{quote(url.database or '')}", query={"mode": "ro", "uri": "true"})
    else:
        url = url.set(password=os.environ.get(PASSWORD_VARIABLE) or None)
    if url.get_backend_name() == "postgresql":
        url = url.set(query={"connect_timeout": "10", "client_encoding": "utf8", **url.query})
    try:
        return create_engine(url, poolclass=NullPool, hide_parameters=True)
    except ImportError as error:
        package = '"psycopg[binary]"' if error.name in (None, "psycopg") else error.name
        why = f"This database needs a driver. Install it with: pip install {package}"
    except (ArgumentError, ValueError):
        why = "SQLAlchemy does not know this kind of database. Check the URL, or install that database's dialect."
    raise FetchFailed(why)


@contextmanager
def _snapshot(engine: Engine, seconds: int) -> Iterator[Connection]:
    """Nothing is ever committed, and rows stay on the server until they are asked for."""
    try:
        connection = engine.connect()
    except DBAPIError as error:
        raise FetchFailed(
            f"The database cannot be reached: {why_unreached(error)}. {NOTHING_STORED} "
            f"Check its URL, {PASSWORD_VARIABLE}, and that the server is running."
        ) from None
    try:
        with reading("the list of tables"):
            for statement in _ONE_SNAPSHOT.get(engine.dialect.name, ()):
                connection.exec_driver_sql(statement.format(seconds=seconds))
            yield connection
    finally:
        with suppress(DBAPIError):
            connection.close()


class FetchFailed(Refused):
    """The database did not give what was asked for. The message holds no patient data, and may be kept."""


def why_unreached(error: DBAPIError) -> str:
    return next((cause for words, cause in _UNREACHED.items() if words in str(error.orig)), "it did not answer")


def unread(what: str, error: DBAPIError) -> FetchFailed:
    """`what` is such as "the table labs"."""
    if error.connection_invalidated:
        return FetchFailed(f"The connection to the database was lost while reading {what}. {NOTHING_STORED} Try again.")
    sign = getattr(error.orig, "sqlstate", None) or str(error.orig)
    why = next((why for starts, why in _UNREAD.items() if sign.startswith(starts)), None)
    if why is None and isinstance(error, DataError):
        why = _BAD_VALUE
    why = why or f"the driver gave an error of the kind {type(error.orig).__name__}. The server's log may say more."
    return FetchFailed(f"The database could not give {what}: {why} {NOTHING_STORED}")
