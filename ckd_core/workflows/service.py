"""The models in service: those that worklists open with and that raise alerts."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from ckd_core.errors import Refused
from ckd_core.reports.wording import RETROSPECTIVE
from ckd_core.tiers.moves import moves
from ckd_core.tiers.policy import Cutoffs
from ckd_core.workflows import actors, tiers
from ckd_core.workflows.actors import Actor, Permission
from ckd_core.workflows.catalogue import Listing, may_stand_in, model_with_key, models_for
from ckd_core.workflows.datasets import open_dataset
from ckd_core.workflows.view import View, open_view
from ckd_core.workspace import services
from ckd_core.workspace.services import Action
from ckd_core.workspace.services import Decision as Decision
from ckd_core.workspace.shelf import Artefact

_DELETED = "That model was deleted with the dataset that it learnt from. Put another in service."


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


def service_history(actor: Actor, dataset: Artefact) -> list[Decision]:
    """Newest first."""
    open_dataset(actor, dataset)
    return services.history(actor.workspace.database, dataset.name)


def tier_changes(view: View, cutoffs: Cutoffs) -> pd.DataFrame:
    """How many patients are in each tier now, against their tier by this model and these cutoffs."""
    draft, patients = replace(tiers.current_policy(view), cutoffs=cutoffs), view.listed.cohort.patients
    after = pd.Series(draft.assign(view.listed.risk(view.horizon), patients), patients["patient_id"])
    before, names = after.iloc[:0], cutoffs.names
    if model := _standing(view.actor, view.dataset, view.model.outcome).model:
        try:
            old = open_view(view.actor, view.dataset, model.name)
        except Refused:
            pass  # It can no longer score this dataset, so nobody has a tier now.
        else:
            patients, names = old.listed.cohort.patients, tiers.current_policy(old).cutoffs.names
            before = pd.Series(
                tiers.assigned_tiers(old, old.listed.risk(old.horizon), patients), patients["patient_id"]
            )
    was, will_be = (np.asarray(side, dtype=np.int64) for side in before.align(after, fill_value=-1))
    return moves(was, names, will_be, cutoffs.names)


def put_in_service(view: View, cutoffs: Cutoffs, reason: str, after_version: int, after_policy: int) -> Decision:
    """The two versions are of the standing and the policy that the user was looking at, so none is overwritten."""
    standing = _checked(view.actor, view.dataset, view.model.outcome, reason, after_version)
    if view.model.study and view.model.study.retrospective:
        raise Refused(RETROSPECTIVE)
    if view.horizon != view.model.horizons[-1]:
        raise Refused(f"A model alerts at its longest horizon. Give its cutoffs for {view.model.horizons[-1].label}.")
    if standing.decision and standing.decision.model == view.model.key:
        raise Refused(f"{view.model.label} is already in service.")
    with view.actor.workspace.database.writing():
        if (policy := tiers.current_policy(view)).cutoffs != cutoffs:
            tiers.publish_policy(view, replace(policy, cutoffs=cutoffs), after_policy, reason)
        return _serve(view, standing, Action.PUT, reason)


def retire(actor: Actor, dataset: Artefact, outcome: str, reason: str, after_version: int) -> Decision:
    standing = _checked(actor, dataset, outcome, reason, after_version)
    if standing.model is None and not standing.deleted:
        raise Refused(f"No model is in service for {outcome}.")
    label = standing.model.label if standing.model else "A deleted model"
    return _record(actor, dataset, standing, Action.RETIRED, None, label, "", reason)


def roll_back(actor: Actor, dataset: Artefact, outcome: str, reason: str, after_version: int) -> Decision:
    """Return to the model that the last decision replaced, with that model's own policy."""
    standing = _checked(actor, dataset, outcome, reason, after_version)
    if standing.decision is None:
        raise Refused(f"No model has been chosen for {outcome}, so there is nothing to roll back.")
    if standing.decision.replaced is None:
        return _record(actor, dataset, standing, Action.ROLLED_BACK, None, "No model", "", reason)
    if (model := model_with_key(actor, standing.decision.replaced)) is None:
        raise Refused(_DELETED)
    return _serve(open_view(actor, dataset, model.name), standing, Action.ROLLED_BACK, reason)


def _standing(actor: Actor, dataset: Artefact, outcome: str) -> Standing:
    return next((each for each in standings(actor, dataset) if each.outcome == outcome), Standing(outcome, None, None))


def _checked(actor: Actor, dataset: Artefact, outcome: str, reason: str, after_version: int) -> Standing:
    actor.require(Permission.SET_POLICY)
    if not reason.strip():
        raise Refused("Give a reason, which is kept with the change.")
    standing = _standing(actor, dataset, outcome)
    if standing.version != after_version:
        raise Refused(services.OVERTAKEN)
    return standing


def _serve(view: View, standing: Standing, action: Action, reason: str) -> Decision:
    policy = tiers.current_policy(view)
    cutoffs = f"{'; '.join(policy.cutoffs.ranges)} {view.horizon.within} ({policy.label})"
    return _record(view.actor, view.dataset, standing, action, view.model.key, view.model.label, cutoffs, reason)


def _record(
    actor: Actor, dataset: Artefact, was: Standing, action: Action, key: str | None, label: str, cutoffs: str, why: str
) -> Decision:
    replaced, now = was.model.key if was.model else None, datetime.now(UTC)
    decision = Decision(
        was.outcome, was.version + 1, action, key, replaced, label, cutoffs, why.strip(), actor.name, now
    )
    with actor.recording(actors.Action.MODEL, f"{action}, for {was.outcome}: {label}", dataset.name):
        services.append(actor.workspace.database, dataset.name, decision)
    return decision
