"""Start long work in a process of its own, so that a click or a closed tab never kills it."""

import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

import ckd_core
from ckd_core.errors import Refused
from ckd_core.ingest.proposal import Answers
from ckd_core.workflows.actors import Actor, Permission
from ckd_core.workflows.datasets import find_dataset
from ckd_core.workflows.demo import demo_is_complete
from ckd_core.workflows.importing import Upload, require_name, write_uploads
from ckd_core.workflows.names import DEMO, checked_name
from ckd_core.workflows.training import TrainingRequest
from ckd_core.workspace import jobs
from ckd_core.workspace.jobs import Job as Job
from ckd_core.workspace.jobs import State as State
from ckd_core.workspace.workspace import ENVIRONMENT_VARIABLE


class Kind(StrEnum):
    IMPORT = "import"
    TRAIN = "train"
    EMBED = "embed"
    STABILITY = "stability"
    DEMO = "demo"


def start_import(actor: Actor, uploads: Sequence[Upload], name: str, answers: Answers, add: bool = False) -> Job:
    """With `add`, the files add to the records of that name; otherwise they are the whole of the new version."""
    name = checked_name(name, "dataset")
    require_name(actor, name)
    # The worker removes this folder. If it is killed first, the sweep after this process ends does.
    folder = Path(tempfile.mkdtemp(dir=actor.workspace.scratch, prefix=f"{os.getpid()}-"))
    paths = [str(path) for path in write_uploads(uploads, folder)]
    request = {"folder": str(folder), "paths": paths, "answers": asdict(answers), "add": add}
    return _start(actor, Kind.IMPORT, name, request, False)


def start_training(actor: Actor, request: TrainingRequest) -> Job:
    actor.require(Permission.TRAIN)
    dataset = find_dataset(actor, request.dataset)
    return _start(
        actor,
        Kind.TRAIN,
        dataset.name,
        TypeAdapter(TrainingRequest).dump_python(request, mode="json"),
        dataset.synthetic,
    )


def start_disease_map(actor: Actor, dataset: str) -> Job:
    actor.require(Permission.TRAIN)
    return _start(actor, Kind.EMBED, dataset, {}, find_dataset(actor, dataset).synthetic)


def start_stability(actor: Actor, dataset: str) -> Job:
    actor.require(Permission.TRAIN)
    return _start(actor, Kind.STABILITY, dataset, {}, find_dataset(actor, dataset).synthetic)


def start_demo(actor: Actor) -> Job | None:
    """Build what the demo lacks, unless that is nothing or is already under way."""
    actor.require(Permission.TRAIN)
    under_way = latest_job(actor, Kind.DEMO, DEMO)
    if (under_way and under_way.state is State.RUNNING) or demo_is_complete(actor):
        return None
    return _start(actor, Kind.DEMO, DEMO, {}, synthetic=True)


def recent_jobs(actor: Actor) -> list[Job]:
    return [job for job in jobs.recent(actor.workspace.database) if _sees(actor, job)]


def latest_job(actor: Actor, kind: Kind, dataset: str) -> Job | None:
    return next((job for job in recent_jobs(actor) if (job.kind, job.subject) == (kind, dataset)), None)


def find_job(actor: Actor, job: int) -> Job:
    found = jobs.get(actor.workspace.database, job)
    if not _sees(actor, found):
        raise Refused("There is no such job.")
    return found


def cancel_job(actor: Actor, job: int) -> None:
    actor.require(Permission.TRAIN)
    jobs.cancel(actor.workspace.database, find_job(actor, job).id)


def _sees(actor: Actor, job: Job) -> bool:
    """An import's refusal may quote its files, so it is for whoever sent them."""
    theirs = job.kind != Kind.IMPORT or job.request.get("by", {}).get("person") == actor.person
    return actor.sees(job.synthetic) and (theirs or (actor.person is None and not actor.is_guest))


def _start(actor: Actor, kind: Kind, dataset: str, request: dict[str, Any], synthetic: bool) -> Job:
    database = actor.workspace.database
    by = {"person": actor.person, "via": actor.via, "permissions": sorted(each.name for each in actor.permissions)}
    job = jobs.create(database, kind, dataset, request | {"by": by}, synthetic, actor.name)
    # `streamlit run app.py` needs no installed package, so the worker is told where this copy of it is.
    search_path = [str(Path(ckd_core.__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    worker = subprocess.Popen(
        [sys.executable, "-P", "-m", "ckd_core.workflows.worker", str(job)],
        env={
            **os.environ,
            ENVIRONMENT_VARIABLE: str(actor.workspace.root),
            "PYTHONPATH": os.pathsep.join(search_path),
        },
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    jobs.hand_over(database, job, worker.pid)
    threading.Thread(target=worker.wait, daemon=True).start()
    return jobs.get(database, job)
