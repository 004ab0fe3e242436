"""What goes with a dataset when it is deleted."""

from dataclasses import dataclass

from ckd_core.access.actors import Action, Actor, Permission
from ckd_core.access.datasets import find_dataset
from ckd_core.access.site import default_dataset
from ckd_core.ingest.cells import counted
from ckd_core.workspace import erasure, jobs, services
from ckd_core.workspace.cache import forget_deleted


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
    reviews: int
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
            "review": self.reviews,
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
        reviews=rows["reviews"],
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
