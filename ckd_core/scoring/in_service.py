"""Which model answers each of a dataset's questions."""

from dataclasses import dataclass

from ckd_core.access.actors import Actor
from ckd_core.errors import Refused
from ckd_core.scoring.catalogue import Listing, may_stand_in, model_with_key, models_for
from ckd_core.scoring.view import View, open_view
from ckd_core.workspace import services
from ckd_core.workspace.services import Decision as Decision
from ckd_core.workspace.shelf import Artefact


@dataclass(frozen=True)
class Standing:
    """What answers one question. With no `decision`, nobody has chosen and `model` stands in."""

    outcome: str
    model: Listing | None
    decision: Decision | None

    @property
    def version(self) -> int:
        return self.decision.version if self.decision else 0

    @property
    def deleted(self) -> bool:
        return self.model is None and self.decision is not None and self.decision.model is not None


def standings(actor: Actor, dataset: Artefact) -> list[Standing]:
    """One for each outcome that has a model or has had one."""
    found: dict[str, Standing] = {}
    for listing in models_for(actor, dataset):
        if found.setdefault(listing.outcome, Standing(listing.outcome, None, None)).model is None and may_stand_in(
            listing
        ):
            found[listing.outcome] = Standing(listing.outcome, listing, None)
    for outcome, decision in services.latest(actor.workspace.database, dataset.name).items():
        found[outcome] = Standing(outcome, model_with_key(actor, decision.model) if decision.model else None, decision)
    return list(found.values())


def views_in_service(actor: Actor, dataset: Artefact) -> list[View]:
    """One for each outcome that is not retired, at the model's longest horizon."""
    current = standings(actor, dataset)
    if deleted := [each.outcome for each in current if each.deleted]:
        raise Refused(f"The model in service for {deleted[0]} has been deleted. Retire it, or put another in service.")
    return [open_view(actor, dataset, each.model.name) for each in current if each.model]
