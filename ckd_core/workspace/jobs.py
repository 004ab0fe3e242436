"""The record of long work, shared by the worker that does it and the pages that watch it."""

import os
import shutil
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Any

from sqlalchemy import Row, insert, select, update

from ckd_core.workspace import processes
from ckd_core.workspace.database import Database
from ckd_core.workspace.tables import jobs

IMPORT, SITE_CODES = "import", "site codes"
_LISTED = 50
_STARTER = "starter"
"""Marks a process that has yet to hand the job over. It is the server, and must never be killed for it."""


class JobState(StrEnum):
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    DISK_FULL = "disk full"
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
    state: JobState
    fraction: float
    message: str
    created: datetime
    pid: int

    def uploads(self, scratch: Path) -> Path:
        return uploads_folder(scratch, self.id, self.pid)


def uploads_folder(scratch: Path, job: int, worker_pid: int) -> Path:
    """Named for the worker, so that it is swept once that has gone, and not before."""
    return scratch / f"{worker_pid}-job-{job}"


def create(database: Database, kind: str, subject: str, request: dict[str, Any], synthetic: bool, actor: str) -> int:
    """Record a job, held by this process until `hand_over`."""
    row = {"kind": kind, "subject": subject, "request": request, "synthetic": synthetic, "actor": actor}
    start = {
        "state": JobState.RUNNING,
        "fraction": 0.0,
        "message": "Starting",
        "process": [*processes.identity(), _STARTER],
    }
    with database.writing() as connection:
        statement = insert(jobs).values(**row, **start, created=datetime.now(UTC).isoformat())
        return int(connection.execute(statement.returning(jobs.c.id)).scalar_one())


def hand_over(database: Database, job: int, pid: int) -> None:
    _update(database, job, process=processes.identity(pid))


def report(database: Database, job: int, fraction: float, message: str, state: JobState = JobState.RUNNING) -> None:
    _update(database, job, fraction=fraction, message=message, state=state)


def cancel(database: Database, job: int) -> None:
    """Kill the worker. What it was writing is still in scratch, so nothing half made is left in view."""
    with database.writing() as connection:
        row = connection.execute(select(jobs).where(jobs.c.id == job)).one()
        if row.state == JobState.RUNNING and processes.is_alive(row.process):
            if _STARTER not in row.process and row.process[0] != os.getpid():
                processes.kill(row.process)
            _update(database, job, state=JobState.CANCELLED, message="Cancelled.")


def forget(database: Database, scratch: Path, dataset: str, remaining: Collection[str]) -> None:
    """Stop the dataset's jobs and blank them. The rows stay, lest an open page take a new job for the one it watches.

    An import that never became one of the `remaining` datasets is blanked too: it may have quoted the same files.
    """
    with database.reading() as connection:
        rows = connection.execute(select(jobs).where(jobs.c.subject.not_in(["", *remaining]))).all()
    for job in [_job(database, row) for row in rows]:
        if job.subject == dataset or (job.kind == IMPORT and job.state is not JobState.RUNNING):
            cancel(database, job.id)
            clear_up(scratch, job.id, get(database, job.id).pid)
            request = {"by": job.request.get("by", {})}
            blank = {"subject": "", "request": request, "state": JobState.CANCELLED, "message": "Cancelled."}
            with database.writing() as connection:
                connection.execute(update(jobs).where(jobs.c.id == job.id).values(**blank))


def clear_up(scratch: Path, job: int, worker_pid: int) -> None:
    """Remove the uploaded files of a job that is over, and whatever else its worker left."""
    shutil.rmtree(uploads_folder(scratch, job, worker_pid), ignore_errors=True)
    # Not by the worker's id alone: on Windows that is a launcher's, whose child does the work.
    processes.sweep(scratch)


def get(database: Database, job: int) -> Job:
    return _job(database, _row(database, job))


def recent(database: Database) -> list[Job]:
    """Newest first."""
    with database.reading() as connection:
        rows = connection.execute(select(jobs).order_by(jobs.c.id.desc()).limit(_LISTED)).all()
    return [_job(database, row) for row in rows]


def about(database: Database, dataset: str) -> list[Job]:
    with database.reading() as connection:
        rows = connection.execute(select(jobs).where(jobs.c.subject == dataset)).all()
    return [_job(database, row) for row in rows]


def _row(database: Database, job: int) -> Row[Any]:
    with database.reading() as connection:
        return connection.execute(select(jobs).where(jobs.c.id == job)).one()


def _job(database: Database, row: Row[Any]) -> Job:
    """An interruption is seen and never written down, so that it shows on a full disk too."""
    state, message = JobState(row.state), row.message
    if state is JobState.RUNNING and not processes.is_alive(row.process):
        # It may have been finished, or handed over, since it was read.
        if (now := _row(database, row.id)) != row:
            return _job(database, now)
        state, message = JobState.INTERRUPTED, "The work was interrupted. Start it again."
        if row.kind == IMPORT:
            message = "The import was interrupted. If its data are not under Datasets, upload the files again."
    return Job(
        row.id,
        row.kind,
        row.subject,
        row.request,
        row.synthetic,
        row.actor,
        state,
        row.fraction,
        message,
        datetime.fromisoformat(row.created),
        row.process[0],
    )


def _update(database: Database, job: int, **values: Any) -> None:
    """A job that is over stays as it ended."""
    with database.writing() as connection:
        connection.execute(update(jobs).where(jobs.c.id == job, jobs.c.state == JobState.RUNNING).values(**values))
