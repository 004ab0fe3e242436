"""The models in service: those that the clinic's pages show, and that raise alerts."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from ckd_core.access.actors import Action, Actor, Permission
from ckd_core.access.datasets import open_dataset
from ckd_core.access.site import checked_reason
from ckd_core.errors import Damaged, Refused
from ckd_core.evaluation.comparison import candidate_label
from ckd_core.models.training import AGE_AND_SEX
from ckd_core.reports.wording import RETROSPECTIVE
from ckd_core.scoring.catalogue import ModelRef, card_of, damage_to, model_with_key
from ckd_core.scoring.in_service import ServiceStatus, current_policy, policy_for, service_status
from ckd_core.scoring.view import View, open_view
from ckd_core.tiers.policy import Cutoffs
from ckd_core.tiers.site_policy import Policy, moves
from ckd_core.workflows.population.cutoffs import publish_policy
from ckd_core.workspace import services
from ckd_core.workspace.services import Decision, ServiceAction
from ckd_core.workspace.shelf import Artefact

_LEAST_AUC_GAIN = 0.02


@dataclass(frozen=True, eq=False)
class ServiceChange:
    """A model that has been put in service. `cutoffs` and `moves` are at `horizon`, its longest."""

    dataset: str
    model: str
    outcome: str
    horizon: str
    cutoffs: str
    changed_tier: int
    cautions: tuple[str, ...]
    moves: pd.DataFrame = field(repr=False)
    """Patients by their tier before (rows) and after (columns)."""


def service_history(actor: Actor, dataset: Artefact) -> list[Decision]:
    """Newest first."""
    open_dataset(actor, dataset)
    return services.history(actor.workspace.database, dataset.name)


def cautions(view: View) -> tuple[str, ...]:
    """What to know before putting a model in service: a change of horizon, and what its run holds against it."""
    model, serving, found = view.model, service_status(view.actor, view.dataset, view.model.outcome).model, []
    if serving and (now := serving.horizons[-1]) != view.horizon:
        left = policy_for(view.actor, serving, now, view.dataset).in_words
        found.append(
            f"The worklist changes from risk {now.within} to risk {view.horizon.within}, "
            f"so the cutoffs in force ({left}) do not apply to it."
        )
    if model.run is None or model.is_equation:
        return tuple(found)
    comparison = card_of(model.run).comparison
    if not comparison.recommended:
        found.append(comparison.worded(exported=True))
    elif comparison.recommended != model.candidate:
        found.append(f"This is not the recommended model: {candidate_label(comparison.recommended)} is.")
    results = {each.candidate: each.performance for each in comparison.results if each.horizon == model.horizons[-1]}
    ours, plain = results.get(model.candidate), results.get(AGE_AND_SEX)
    if ours and plain and ours.auc and plain.auc and ours.auc < max(plain.auc, 0.5) + _LEAST_AUC_GAIN:
        found.append(
            f"This model is little or no better than age and sex alone: its AUC is {ours.auc:.2f}, "
            f"against {plain.auc:.2f}."
        )
    return tuple(found)


def starting_policy(view: View, carry: bool = True) -> Policy:
    """With `carry`, the policy of the latest model in service that had this horizon. Else the model's own."""
    if carry and (earlier := carried_from(view)):
        return policy_for(view.actor, earlier, view.horizon, view.dataset)
    return current_policy(view)


def carried_from(view: View) -> ModelRef | None:
    """The latest model to have served for this outcome that gives a risk at this horizon."""
    decided = [each for each in service_history(view.actor, view.dataset) if each.outcome == view.model.outcome]
    served = [service_status(view.actor, view.dataset, view.model.outcome).model]
    served += [model_with_key(view.actor, each.replaced) for each in decided]
    return next((model for model in served if model and view.horizon in model.horizons), None)


def tier_changes(view: View, cutoffs: Cutoffs, carry: bool = True) -> pd.DataFrame:
    """How many patients are in each tier now, against their tier by this model and these cutoffs."""
    draft, today = replace(starting_policy(view, carry), cutoffs=cutoffs), view.today
    before, names = np.full(today.size, -1), cutoffs.names
    if model := service_status(view.actor, view.dataset, view.model.outcome).model:
        # If it can no longer score this dataset, nobody has a tier now. Every model lists the same patients.
        with suppress(Refused):
            old = open_view(view.actor, view.dataset, model.exact_name)
            policy = current_policy(old)
            before, names = policy.assign(old.today.risk(old.horizon), today.placement), policy.cutoffs.names
    return moves(before, names, draft.assign(today.risk(view.horizon), today.placement), cutoffs.names)


def changed_tier(counts: pd.DataFrame) -> int:
    """How many of the patients in `tier_changes` end in a tier of another name."""
    return int(counts.to_numpy()[np.not_equal.outer(counts.index.to_numpy(), counts.columns.to_numpy())].sum())


def serve(view: View, reason: str) -> ServiceChange:
    """Put a model in service with the cutoffs in force, for a caller that has no screen to review them on."""
    view = open_view(view.actor, view.dataset, view.model.exact_name)
    status = service_status(view.actor, view.dataset, view.model.outcome)
    policy, own = starting_policy(view), current_policy(view)
    counts, to_know = tier_changes(view, policy.cutoffs), cautions(view)
    put_in_service(view, policy.cutoffs, reason, status.version, own.version)
    about = view.dataset.name, view.model.exact_name, view.model.outcome, view.horizon.key
    return ServiceChange(*about, policy.in_words, changed_tier(counts), to_know, counts)


def put_in_service(
    view: View, cutoffs: Cutoffs, reason: str, after_version: int, after_policy: int, carry: bool = True
) -> Decision:
    """Local cutoffs, and those at shorter horizons, are as `starting_policy` gives them.

    The two versions are of the status and the model's policy that the user was looking at, so none is overwritten.
    """
    status = _checked(view.actor, view.dataset, view.model.outcome, reason, after_version)
    if view.model.study and view.model.study.retrospective:
        raise Refused(RETROSPECTIVE)
    if view.horizon != view.model.horizons[-1]:
        raise Refused(f"A model alerts at its longest horizon. Give its cutoffs for {view.model.horizons[-1].label}.")
    if status.decision and status.decision.model == view.model.key:
        raise Refused(f"{view.model.label} is already in service.")
    shorter = [replace(view, horizon=horizon) for horizon in view.model.horizons[:-1]]
    drafts = [(each, starting_policy(each, carry), current_policy(each).version) for each in shorter]
    drafts.append((view, replace(starting_policy(view, carry), cutoffs=cutoffs), after_policy))
    with view.actor.workspace.database.writing():
        for each, draft, after in drafts:
            if draft.rules != current_policy(each).rules:
                publish_policy(each, draft, after, reason)
        return _record(view.actor, view.dataset, status, ServiceAction.PUT, view.model, reason)


def retire(actor: Actor, dataset: Artefact, outcome: str, reason: str, after_version: int) -> Decision:
    status = _checked(actor, dataset, outcome, reason, after_version)
    if status.model is None and not status.deleted:
        raise Refused(f"No model is in service for {outcome}.")
    return _record(actor, dataset, status, ServiceAction.RETIRED, None, reason)


def roll_back(actor: Actor, dataset: Artefact, outcome: str, reason: str, after_version: int) -> Decision:
    """Return to the model that the last decision replaced, with that model's own policy."""
    status = _checked(actor, dataset, outcome, reason, after_version)
    if status.decision is None:
        raise Refused(f"No model has been chosen for {outcome}, so there is nothing to roll back.")
    if model := model_with_key(actor, status.decision.replaced):
        open_view(actor, dataset, model.exact_name)  # Refuses one that can no longer score these data.
    elif status.decision.replaced and (damage := damage_to(actor, status.decision.replaced)):
        raise Damaged(damage)
    elif status.decision.replaced:
        raise Refused("That model was deleted with the dataset that it learnt from. Put another in service.")
    return _record(actor, dataset, status, ServiceAction.ROLLED_BACK, model, reason)


def _checked(actor: Actor, dataset: Artefact, outcome: str, reason: str, after_version: int) -> ServiceStatus:
    actor.require(Permission.SET_POLICY)
    status = service_status(actor, dataset, outcome)
    if status.version != after_version:
        raise Refused(services.OVERTAKEN)
    checked_reason(reason)
    return status


def _record(
    actor: Actor, dataset: Artefact, was: ServiceStatus, action: ServiceAction, model: ModelRef | None, reason: str
) -> Decision:
    key, label, cutoffs = None, "No model", ""
    if model:
        policy = policy_for(actor, model, model.horizons[-1], dataset)
        key, label = model.key, model.label
        cutoffs = f"{policy.label.capitalize()}, for risk {model.horizons[-1].within}: {policy.in_words}"
    elif action is ServiceAction.RETIRED:
        label = was.model.label if was.model else "A deleted model"
    replaced, now = was.model.key if was.model else None, datetime.now(UTC)
    decision = Decision(
        was.outcome, was.version + 1, action, key, replaced, label, cutoffs, reason.strip(), actor.name, now
    )
    # The reason is free text, so it stays out of the log, which outlives the dataset.
    detail = ". ".join(filter(None, [f"{action}, for {was.outcome}: {label}", cutoffs]))
    with actor.recording(Action.MODEL, detail, dataset.name):
        dataset.require_stored()
        services.append(actor.workspace.database, dataset.name, decision)
    return decision
