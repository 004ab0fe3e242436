"""The models in service: those that worklists open with and that raise alerts."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from ckd_core.access import actors
from ckd_core.access.actors import Actor, Permission
from ckd_core.access.datasets import open_dataset
from ckd_core.errors import Refused
from ckd_core.reports.wording import RETROSPECTIVE
from ckd_core.scoring.catalogue import model_with_key
from ckd_core.scoring.in_service import Standing, standings
from ckd_core.scoring.policies import assigned_tiers, current_policy
from ckd_core.scoring.view import View, open_view
from ckd_core.tiers.moves import moves
from ckd_core.tiers.policy import Cutoffs
from ckd_core.workflows.population import tiers
from ckd_core.workspace import services
from ckd_core.workspace.services import Action
from ckd_core.workspace.services import Decision as Decision
from ckd_core.workspace.shelf import Artefact

_DELETED = "That model was deleted with the dataset that it learnt from. Put another in service."


def service_history(actor: Actor, dataset: Artefact) -> list[Decision]:
    """Newest first."""
    open_dataset(actor, dataset)
    return services.history(actor.workspace.database, dataset.name)


def tier_changes(view: View, cutoffs: Cutoffs) -> pd.DataFrame:
    """How many patients are in each tier now, against their tier by this model and these cutoffs."""
    draft, patients = replace(current_policy(view), cutoffs=cutoffs), view.listed.cohort.patients
    after = pd.Series(draft.assign(view.listed.risk(view.horizon), patients), patients["patient_id"])
    before, names = after.iloc[:0], cutoffs.names
    if model := _standing(view.actor, view.dataset, view.model.outcome).model:
        try:
            old = open_view(view.actor, view.dataset, model.name)
        except Refused:
            pass  # It can no longer score this dataset, so nobody has a tier now.
        else:
            patients, names = old.listed.cohort.patients, current_policy(old).cutoffs.names
            before = pd.Series(assigned_tiers(old, old.listed.risk(old.horizon), patients), patients["patient_id"])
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
        if (policy := current_policy(view)).cutoffs != cutoffs:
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
    policy = current_policy(view)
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
