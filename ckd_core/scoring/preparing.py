"""Do ahead, with progress, the work on dated records that a page or command would otherwise wait for."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import Flag, auto

from ckd_core.access.actors import Actor
from ckd_core.errors import Refused
from ckd_core.progress import Progress, portion, silent
from ckd_core.scoring import care, changes
from ckd_core.scoring.in_service import views_in_service
from ckd_core.scoring.view import Scoring, View
from ckd_core.workspace.cache import cached
from ckd_core.workspace.shelf import Artefact


class Needed(Flag):
    TODAY = auto()
    PAST = auto()
    """The risks of the patients whose outcomes are known."""
    CARE = auto()
    """The facts behind care gaps, and the risks at the last scoring."""
    WORKLIST = TODAY | CARE
    EVERYTHING = TODAY | PAST | CARE


@dataclass(frozen=True)
class _Step:
    needed: Needed
    label: str
    share: int
    """Its time, relative to the others'."""
    do: Callable[[View], object]


_STEPS = (
    _Step(Needed.TODAY, "Finding today's patients", 5, lambda view: view.scoring.todays_cohort.table),
    _Step(Needed.TODAY, "Working out their features", 4, lambda view: view.scoring.todays_cohort.events),
    _Step(Needed.TODAY, "Scoring them", 2, lambda view: view.today),
    _Step(Needed.PAST, "Scoring past patients", 6, lambda view: view.past),
    _Step(Needed.CARE, "Looking for gaps in care", 4, lambda view: care.findings(view).table),
    _Step(Needed.CARE, "Comparing with the last scoring", 11, changes.earlier_risk),
)


def prepare(view: View, needed: Needed, progress: Progress = silent) -> None:
    """It stops at a refusal, which is left for whoever asks for that result to report."""
    if not view.source.dated or view.scoring.is_retrospective:
        return
    done = _done(view.scoring)
    steps, spent = [step for step in _STEPS if step.needed in needed and step not in done], 0
    for step in steps:
        progress(spent / sum(each.share for each in steps), step.label)
        try:
            step.do(view)
        except Refused:
            return
        spent += step.share
        done.add(step)


def prepare_dataset(actor: Actor, dataset: Artefact, progress: Progress = silent) -> None:
    """Make the pages ready for the models in service. Guests store nothing, so they rely on this."""
    with suppress(Refused):
        views = views_in_service(actor, dataset)
        for at, view in enumerate(views):
            prepare(view, Needed.EVERYTHING, portion(progress, at / len(views), (at + 1) / len(views)))


@cached
def _done(_: Scoring) -> set[_Step]:
    return set()
