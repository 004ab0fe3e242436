"""Which model answers each of a dataset's questions."""

from dataclasses import dataclass

from ckd_core.access.actors import Actor
from ckd_core.errors import Refused
from ckd_core.scoring.catalogue import ModelRef, models_in_service
from ckd_core.scoring.view import View, open_view
from ckd_core.workspace import services
from ckd_core.workspace.services import Decision
from ckd_core.workspace.shelf import Artefact


@dataclass(frozen=True)
class ServiceStatus:
    """The model in service for one outcome. With no `decision`, it is the published equation, if any."""

    outcome: str
    model: ModelRef | None = None
    decision: Decision | None = None

    @property
    def version(self) -> int:
        return self.decision.version if self.decision else 0

    @property
    def deleted(self) -> bool:
        return self.model is None and self.decision is not None and self.decision.model is not None


def service_statuses(actor: Actor, dataset: Artefact) -> list[ServiceStatus]:
    """One for each outcome that has a model in service or has had one."""
    decided = services.latest(actor.workspace.database, dataset.name)
    serving = models_in_service(actor, dataset)
    return [ServiceStatus(outcome, model, decided.get(outcome)) for outcome, model in serving.items()]


def service_status(actor: Actor, dataset: Artefact, outcome: str) -> ServiceStatus:
    return next((each for each in service_statuses(actor, dataset) if each.outcome == outcome), ServiceStatus(outcome))


def views_in_service(actor: Actor, dataset: Artefact) -> list[View]:
    """One for each outcome that is not retired, at the model's longest horizon."""
    current = service_statuses(actor, dataset)
    if deleted := [each.outcome for each in current if each.deleted]:
        raise Refused(f"The model in service for {deleted[0]} has been deleted. Retire it, or put another in service.")
    return [open_view(actor, dataset, each.model.exact_name) for each in current if each.model]
