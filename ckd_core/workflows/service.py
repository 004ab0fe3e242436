"""The models in service: those that worklists open with and that raise alerts."""

from ckd_core.workflows.actors import Actor
from ckd_core.workflows.catalogue import Listing, models_for
from ckd_core.workflows.view import View, open_view
from ckd_core.workspace.shelf import Artefact


def views_in_service(actor: Actor, dataset: Artefact) -> list[View]:
    """One for each outcome, at the model's longest horizon."""
    first: dict[str, Listing] = {}
    for listing in models_for(actor, dataset):
        first.setdefault(listing.outcome, listing)
    return [open_view(actor, dataset, listing.name) for listing in first.values()]
