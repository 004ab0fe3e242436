"""When a dataset was last updated, and how that went. An urgent worklist is only as good as its last update."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from itertools import pairwise

from pydantic import TypeAdapter

from ckd_core.access import datasets
from ckd_core.access.actors import Actor, Permission
from ckd_core.errors import Refused
from ckd_core.ingest.database.connecting import FetchFailed
from ckd_core.workflows.data.holds import Held
from ckd_core.workflows.data.lineage import extracts_in, setting_key
from ckd_core.workspace import processes, settings
from ckd_core.workspace.shelf import Artefact

_NIGHT = timedelta(days=1)
_GRACE = 1.5
_DAYS_KEPT = 8
"""Enough for a weekend to be among the gaps between them."""
_LEAST_FOR_A_HABIT = 3


class RunEnd(StrEnum):
    RUNNING = "running"
    DONE = "done"
    HELD = "held"
    FAILED = "failed"
    INTERRUPTED = "interrupted"


@dataclass(frozen=True)
class _UpdateRun:
    began: tuple[datetime, ...]
    """This run's start, after that of one run on each of the last few days that had any."""
    end: RunEnd
    process: list[int]
    why: str = ""
    ended: datetime | None = None
    last_done: datetime | None = None


@dataclass(frozen=True)
class LastUpdate:
    when: datetime
    end: RunEnd
    why: str
    """Why it failed, where that can be said without quoting the data."""
    data_from: datetime
    """When the dataset was last brought up to date, or found to be so."""
    overdue: bool

    @property
    def needs_attention(self) -> bool:
        return self.overdue or self.end in (RunEnd.HELD, RunEnd.FAILED, RunEnd.INTERRUPTED)

    @property
    def in_words(self) -> str:
        when, stale = _moment(self.when), f"The data are as of {_moment(self.data_from)}."
        said = {
            RunEnd.DONE: f"The last update ran on {when}.",
            RunEnd.RUNNING: f"An update has been running since {when}. {stale}",
            RunEnd.HELD: f"The last update, on {when}, was held as doubtful. {stale} The worklist says why.",
            RunEnd.FAILED: f"The last update, on {when}, failed. {stale} {self.why}".strip(),
            RunEnd.INTERRUPTED: f"The last update, on {when}, was interrupted. {stale}",
        }[self.end]
        if self.overdue:
            return f"{said} Another is overdue, so new results may be missing. Check that its schedule still runs."
        return said


_RUN = TypeAdapter(_UpdateRun)


@contextmanager
def recorded(actor: Actor, dataset: Artefact) -> Iterator[None]:
    """Note that an update has begun, and then how it ended. The caller holds the turn."""
    actor.require(Permission.MANAGE_DATA)
    now, earlier = datetime.now(UTC), _recall(actor, dataset)
    days = [each for each in earlier.began if each.date() != now.date()] if earlier else []
    began = (*days, now)[-_DAYS_KEPT:]
    run = _UpdateRun(began, RunEnd.RUNNING, processes.identity(), last_done=earlier.last_done if earlier else None)
    _remember(actor, dataset, run)
    try:
        yield
        run = replace(run, end=RunEnd.DONE, last_done=now)
    except Exception as error:
        # Everyone sees Home, and other refusals may quote a cell.
        why = str(error) if isinstance(error, FetchFailed) else "Run ckd update to see why."
        run = replace(run, end=RunEnd.HELD if isinstance(error, Held) else RunEnd.FAILED, why=why)
        raise
    finally:
        end = RunEnd.INTERRUPTED if run.end is RunEnd.RUNNING else run.end
        # On a full disk it stays as running, which shows as interrupted.
        with suppress(Refused):
            _remember(actor, dataset, replace(run, end=end, ended=datetime.now(UTC)))


def last_update(actor: Actor, dataset: Artefact, nightly: bool, now: datetime | None = None) -> LastUpdate:
    """An import or an upload counts as one. Another is due after the usual gap or, until that shows, if `nightly`."""
    datasets.open_dataset(actor, dataset)
    run, taken = _recall(actor, dataset), _last_taken(actor, dataset)
    days = run.began if run else ()
    usual = _NIGHT if nightly else None
    if len(days) >= _LEAST_FOR_A_HABIT:
        usual = max(_NIGHT, *(later - earlier for earlier, later in pairwise(days)))
    last = LastUpdate(taken, RunEnd.DONE, "", taken, False)
    if run:
        is_dead = run.end is RunEnd.RUNNING and not processes.is_alive(run.process)
        data_from = run.last_done if run.last_done and run.last_done > dataset.created else taken
        if taken < (run.ended or days[-1]) or (run.end is RunEnd.RUNNING and not is_dead):
            last = LastUpdate(days[-1], RunEnd.INTERRUPTED if is_dead else run.end, run.why, data_from, False)
    return replace(last, overdue=usual is not None and (now or datetime.now(UTC)) - last.when > _GRACE * usual)


def _last_taken(actor: Actor, dataset: Artefact) -> datetime:
    """A revert, or a reading by other site codes, makes a version with no newer data."""
    first = dataset
    for version in reversed(datasets.lineage(actor, dataset)):
        if extracts_in(version) != extracts_in(dataset):
            break
        first = version
    return first.created


def _moment(when: datetime) -> str:
    local = when.astimezone()
    return f"{local.day} {local:%B %Y at %H:%M}"


def _recall(actor: Actor, dataset: Artefact) -> _UpdateRun | None:
    stored = settings.recall(actor.workspace.database, setting_key(actor, dataset, "updated"))
    return _RUN.validate_python(stored) if stored else None


def _remember(actor: Actor, dataset: Artefact, run: _UpdateRun) -> None:
    if dataset.is_stored:
        settings.remember(
            actor.workspace.database, setting_key(actor, dataset, "updated"), _RUN.dump_python(run, mode="json")
        )
