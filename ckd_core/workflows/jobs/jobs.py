"""Start long work in a process of its own, so that a click or a closed tab never kills it."""

import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

import ckd_core
from ckd_core.access.actors import Actor, Permission
from ckd_core.access.datasets import find_dataset
from ckd_core.embeddings.embedding import MapMethod
from ckd_core.errors import Refused
from ckd_core.ingest.proposal import Answers
from ckd_core.workflows.data.demo import demo_is_complete
from ckd_core.workflows.data.importing import Upload, require_name, write_uploads
from ckd_core.workflows.data.names import DEMO, checked_name
from ckd_core.workflows.data.sources import DatabaseSource, require_offered
from ckd_core.workflows.jobs.faults import report_failure
from ckd_core.workflows.models.training import TrainingRequest
from ckd_core.workspace import jobs, turns
from ckd_core.workspace.jobs import Job as Job
from ckd_core.workspace.jobs import JobState as JobState
from ckd_core.workspace.processes import OWN_CONSOLE
from ckd_core.workspace.workspace import ENVIRONMENT_VARIABLE


class JobKind(StrEnum):
    IMPORT = jobs.IMPORT
    SITE_CODES = jobs.SITE_CODES
    TRAIN = "train"
    EMBED = "embed"
    STABILITY = "stability"
    """No longer started, but among the jobs that earlier releases stored."""
    DEMO = "demo"


HEAVY = {JobKind.TRAIN: "training on '{}'", JobKind.EMBED: "the disease map of '{}'", JobKind.DEMO: "the demo"}
"""The kinds that take turns, and what each is called. The others feed the worklist, and start at once."""


def start_import(
    actor: Actor, uploads: Sequence[Upload], name: str, answers: Answers, add: bool = False, accept: bool = False
) -> Job:
    """With `add`, the files add to the records of that name; otherwise they are the whole of the new version.

    Unless `accept`, doubtful files for a dataset that exists are held.
    """
    name = checked_name(name, "dataset")
    require_name(actor, name)
    request = {"answers": asdict(answers), "add": add, "accept": accept}
    return _start(actor, JobKind.IMPORT, name, request, False, uploads)


def start_fetch(actor: Actor, source: DatabaseSource, name: str, answers: Answers, accept: bool, full: bool) -> Job:
    """Import from the server's own database or, where the name exists, update from it."""
    require_offered(actor, source)
    request = {"source": asdict(source), "answers": asdict(answers), "accept": accept, "full": full}
    return _start(actor, JobKind.IMPORT, checked_name(name, "dataset"), request, False)


def start_site_codes(actor: Actor, dataset: str) -> Job:
    actor.require(Permission.MANAGE_DATA)
    return _start(actor, JobKind.SITE_CODES, dataset, {}, find_dataset(actor, dataset).synthetic)


def start_training(actor: Actor, request: TrainingRequest) -> Job:
    actor.require(Permission.TRAIN)
    dataset = find_dataset(actor, request.dataset)
    return _start(
        actor,
        JobKind.TRAIN,
        dataset.name,
        TypeAdapter(TrainingRequest).dump_python(request, mode="json"),
        dataset.synthetic,
    )


def start_disease_map(actor: Actor, dataset: str, method: MapMethod = MapMethod.CONSENSUS) -> Job:
    actor.require(Permission.TRAIN)
    return _start(actor, JobKind.EMBED, dataset, {"method": method}, find_dataset(actor, dataset).synthetic)


def start_demo(actor: Actor) -> Job | None:
    """Build what the demo lacks, unless that is nothing or is already under way."""
    actor.require(Permission.TRAIN)
    under_way = latest_job(actor, JobKind.DEMO, DEMO)
    if (under_way and under_way.state is JobState.RUNNING) or demo_is_complete(actor):
        return None
    return _start(actor, JobKind.DEMO, DEMO, {}, synthetic=True)


def can_run_again(job: Job) -> bool:
    """Whether it stopped through no fault of its request. An import's files are not kept.

    The site's codes are applied from their own page, which needs another permission.
    """
    return job.kind not in (JobKind.IMPORT, JobKind.SITE_CODES) and _cut_short(job)


def run_again(actor: Actor, job: int) -> Job:
    """With the rights of whoever asks now, on the dataset's newest version."""
    actor.require(Permission.TRAIN)
    found = next((each for each in unfinished_jobs(actor) if each.id == job and can_run_again(each)), None)
    if found is None:
        raise Refused("That work cannot be run again from here, or has already been started again.")
    return _start(actor, JobKind(found.kind), found.subject, found.request, found.synthetic)


def unfinished_jobs(actor: Actor) -> list[Job]:
    """Those that were cut short and have not been started again, newest first."""
    latest: dict[tuple[str, str, str | None], Job] = {}
    for job in recent_jobs(actor):
        latest.setdefault((job.kind, job.subject, job.request.get("name")), job)
    return list(filter(_cut_short, latest.values()))


def recent_jobs(actor: Actor) -> list[Job]:
    return [_cleared(actor, job) for job in jobs.recent(actor.workspace.database) if _sees(actor, job)]


def latest_job(actor: Actor, kind: JobKind, dataset: str) -> Job | None:
    return next((job for job in recent_jobs(actor) if (job.kind, job.subject) == (kind, dataset)), None)


def find_job(actor: Actor, job: int) -> Job:
    found = jobs.get(actor.workspace.database, job)
    if not _sees(actor, found):
        raise Refused("There is no such job.")
    return _cleared(actor, found)


def cancel_job(actor: Actor, job: int) -> None:
    actor.require(Permission.TRAIN)
    jobs.cancel(actor.workspace.database, find_job(actor, job).id)


def _cut_short(job: Job) -> bool:
    return job.state in (JobState.INTERRUPTED, JobState.DISK_FULL)


def _cleared(actor: Actor, job: Job) -> Job:
    """A worker can outlive the server that would have cleared up after it."""
    if job.state is JobState.INTERRUPTED:
        jobs.clear_up(actor.workspace.scratch, job.id, job.pid)
    return job


def _sees(actor: Actor, job: Job) -> bool:
    """An import's refusal may quote its files, so it is for whoever sent them."""
    theirs = job.kind != JobKind.IMPORT or job.request.get("by", {}).get("person") == actor.person
    return actor.sees(job.synthetic) and (theirs or (actor.person is None and not actor.is_guest))


def _start(
    actor: Actor, kind: JobKind, dataset: str, request: dict[str, Any], synthetic: bool, uploads: Sequence[Upload] = ()
) -> Job:
    """The worker waits until its input is closed, by when the job and its files are the worker's own."""
    database, scratch = actor.workspace.database, actor.workspace.scratch
    by = {"person": actor.person, "via": actor.via, "permissions": sorted(each.name for each in actor.permissions)}
    job = jobs.create(database, kind, dataset, request | {"by": by}, synthetic, actor.name)
    worker, ticket = None, b""
    try:
        worker = _launch(actor, job)
        if uploads:
            (folder := jobs.uploads_folder(scratch, job, worker.pid)).mkdir()
            write_uploads(uploads, folder)
        if kind in HEAVY:
            ticket = os.fsencode(turns.join(scratch, worker.pid).folder)
        jobs.hand_over(database, job, worker.pid)
    except Exception as error:
        if worker:
            worker.kill()
            _see_off(worker, scratch, job)
        with suppress(Refused):
            report_failure(database, job, error)
        raise
    threading.Thread(target=_see_off, args=(worker, scratch, job), daemon=True).start()
    assert worker.stdin
    # One that has already been killed shows as interrupted.
    with suppress(OSError):
        worker.stdin.write(ticket)
        worker.stdin.close()
    return jobs.get(database, job)


def _launch(actor: Actor, job: int) -> subprocess.Popen[bytes]:
    # `streamlit run app.py` needs no installed package, so the worker is told where this copy of it is.
    search_path = [str(Path(ckd_core.__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "ckd_core.workflows.jobs.launch", str(job)],
        env={
            **os.environ,
            ENVIRONMENT_VARIABLE: str(actor.workspace.root),
            "PYTHONPATH": os.pathsep.join(search_path),
        },
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        creationflags=OWN_CONSOLE,
    )


def _see_off(worker: subprocess.Popen[bytes], scratch: Path, job: int) -> None:
    """However it ends, its uploaded files and half-made work go with it."""
    worker.wait()
    jobs.clear_up(scratch, job, worker.pid)
