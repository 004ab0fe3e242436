"""Look after a stored dataset: its complete-through date, its rows set aside, and its deletion."""

from dataclasses import dataclass
from datetime import date

import pandas as pd

from ckd_core.access.actors import Action, Actor, Permission
from ckd_core.access.datasets import contents, find_dataset, open_dataset
from ckd_core.access.site import default_dataset
from ckd_core.errors import Refused
from ckd_core.ingest.cells import counted
from ckd_core.ingest.report import read_set_aside
from ckd_core.records.dataset import Contents
from ckd_core.workspace import erasure, jobs, services, settings
from ckd_core.workspace.cache import forget_deleted
from ckd_core.workspace.shelf import Artefact as Artefact


def set_complete_through(actor: Actor, dataset: Artefact, day: date) -> None:
    actor.require(Permission.MANAGE_DATA)
    check_complete_through(contents(actor, dataset), day)
    with actor.recording(Action.SETTING, f"Complete through {day}", dataset.name):
        settings.remember(actor.workspace.database, f"complete-through:{dataset.id}", day.isoformat())


def check_complete_through(held: Contents, day: date) -> None:
    if not (held.first_date and held.last_date):
        raise Refused("These data have no dated records, so they have no complete-through date.")
    if held.own_calendars:
        raise Refused("These patients share no calendar, so each one's last contact is their complete-through date.")
    if not held.first_date < day <= held.last_date:
        raise Refused(f"The records run from {held.first_date} to {held.last_date}. Choose a date in that span.")


def set_aside(actor: Actor, dataset: Artefact, limit: int | None = None) -> pd.DataFrame:
    """These rows hold ids and dates, and many belong to no known clinic."""
    if actor.require(Permission.SEE_PATIENTS).clinics is not None:
        actor.refuse("see rows that were set aside", "These rows may be of any clinic, so you cannot see them.")
    listed = read_set_aside(open_dataset(actor, dataset), limit)
    # A whole row is shown by its patient's id, where it has one.
    named = listed["value"][listed["column"] == ""].dropna().str.strip().unique()
    actor.record_list(Action.LIST, "Rows set aside", dataset.name, named)
    return listed


@dataclass(frozen=True)
class InService:
    """Another dataset's question, answered by a model that learnt from this one."""

    dataset: str
    outcome: str
    model: str


@dataclass(frozen=True)
class Dependants:
    versions: int
    models: tuple[str, ...]
    recalibrations: tuple[str, ...]
    maps: int
    reports: int
    marks: int
    alerts: int
    running_jobs: int
    policies: int
    is_default: bool
    in_service_elsewhere: tuple[InService, ...]

    @property
    def in_words(self) -> list[str]:
        counts = {
            "disease map": self.maps,
            "report": self.reports,
            "policy version": self.policies,
            "mark": self.marks,
            "alert": self.alerts,
            "running job": self.running_jobs,
        }
        return [
            *(["its place as the site's default dataset, which no other takes unasked"] if self.is_default else []),
            *(f"model {name}" for name in self.models),
            *(f"recalibration {name}" for name in self.recalibrations),
            *(counted(count, what) for what, count in counts.items() if count),
            *(
                f"the model in service for {each.outcome} in '{each.dataset}', {each.model}: "
                "that dataset will raise no alerts until it is replaced or retired"
                for each in self.in_service_elsewhere
            ),
        ]


def dependants_of(actor: Actor, name: str) -> Dependants:
    actor.require(Permission.MANAGE_DATA)
    workspace, dataset = actor.workspace, find_dataset(actor, name)
    made, rows = erasure.made_from(workspace, name), erasure.row_counts(workspace.database, name)
    ids = {each.id for found in made.values() for each in found}
    return Dependants(
        versions=len(workspace.datasets.versions(name)),
        models=tuple(sorted({each.name for each in made[workspace.models]})),
        recalibrations=tuple(sorted({each.name for each in made[workspace.recalibrations]})),
        maps=sum(each.name == name for each in made[workspace.embeddings]),
        reports=len(made[workspace.reports]),
        marks=rows["marks"],
        alerts=rows["alerts"],
        running_jobs=sum(job.state is jobs.JobState.RUNNING for job in jobs.about(workspace.database, name)),
        policies=rows["policies"],
        is_default=dataset == default_dataset(actor),
        in_service_elsewhere=tuple(
            InService(other.name, outcome, decision.label)
            for other in workspace.datasets.latest()
            if other.name != name
            for outcome, decision in services.latest(workspace.database, other.name).items()
            if decision.model and erasure.maker_id(decision.model) in ids
        ),
    )


def delete_dataset(actor: Actor, name: str) -> None:
    """Every version. It is logged first, so that a crash cannot leave a deletion that the log does not know of."""
    actor.require(Permission.MANAGE_DATA)
    dataset = find_dataset(actor, name)
    actor.record(Action.DELETION, dataset=dataset.name)
    try:
        erasure.erase(actor.workspace, dataset.name)
    finally:
        forget_deleted()
