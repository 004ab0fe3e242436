"""The record of long work, shared by the worker that does it and the pages that watch it."""

import os
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

import psutil
from sqlalchemy import Row, insert, select, update

from ckd_core.workspace.database import Database
from ckd_core.workspace.tables import jobs

_LISTED = 50


class State(StrEnum):
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    INTERRUPTED = "interrupted"
    CANCELLED = "cancelled"


@dataclass(frozen=True)
class Job:
    """`subject` names what is being made; `message` is the step in hand or why the job failed."""

    id: int
    kind: str
    subject: str
    request: dict[str, Any]
    synthetic: bool
    actor: str
    state: State
    fraction: float
    message: str
    created: datetime


def create(database: Database, kind: str, subject: str, request: dict[str, Any], synthetic: bool, actor: str) -> int:
    """Record a job, held by this process until `hand_over`."""
    row = {"kind": kind, "subject": subject, "request": request, "synthetic": synthetic, "actor": actor}
    start = {"state": State.RUNNING, "fraction": 0.0, "message": "Starting", "process": _identity(None)}
    with database.writing() as connection:
        statement = insert(jobs).values(**row, **start, created=datetime.now(UTC).isoformat())
        return int(connection.execute(statement.returning(jobs.c.id)).scalar_one())


def hand_over(database: Database, job: int, pid: int) -> None:
    _update(database, job, process=_identity(pid))


def report(database: Database, job: int, fraction: float, message: str, state: State = State.RUNNING) -> None:
    _update(database, job, fraction=fraction, message=message, state=state)


def cancel(database: Database, job: int) -> None:
    """Kill the worker. What it was writing is still in scratch, so nothing half made is left in view."""
    with database.writing() as connection:
        row = connection.execute(select(jobs).where(jobs.c.id == job)).one()
        if row.state != State.RUNNING or row.process[0] == os.getpid() or _identity(row.process[0]) != row.process:
            return
        with suppress(psutil.NoSuchProcess):
            psutil.Process(row.process[0]).kill()
        connection.execute(update(jobs).where(jobs.c.id == job).values(state=State.CANCELLED, message="Cancelled."))


def get(database: Database, job: int) -> Job:
    with database.reading() as connection:
        row = connection.execute(select(jobs).where(jobs.c.id == job)).one()
    return _job(database, row)


def recent(database: Database) -> list[Job]:
    """Newest first."""
    with database.reading() as connection:
        rows = connection.execute(select(jobs).order_by(jobs.c.id.desc()).limit(_LISTED)).all()
    return [_job(database, row) for row in rows]


def _job(database: Database, row: Row[Any]) -> Job:
    if row.state == State.RUNNING and _identity(row.process[0]) != row.process:
        # The state is tested again in the update, since the worker may have finished since it was read.
        stopped = update(jobs).where(jobs.c.id == row.id, jobs.c.state == State.RUNNING)
        with database.writing() as connection:
            connection.execute(
                stopped.values(state=State.INTERRUPTED, message="The work was interrupted. Start it again.")
            )
        return get(database, row.id)
    created = datetime.fromisoformat(row.created)
    return Job(
        row.id,
        row.kind,
        row.subject,
        row.request,
        row.synthetic,
        row.actor,
        State(row.state),
        row.fraction,
        row.message,
        created,
    )


def _update(database: Database, job: int, **values: Any) -> None:
    with database.writing() as connection:
        connection.execute(update(jobs).where(jobs.c.id == job).values(**values))


def _identity(pid: int | None) -> list[int]:
    """A process's id and its start in seconds since boot, as ids are reused; -1 if it has gone."""
    try:
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return [process.pid, round(process.create_time() - psutil.boot_time())]
    except psutil.Error:
        pass
    return [pid or 0, -1]
