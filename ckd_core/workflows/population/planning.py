"""Forecast cases and prevalence for today's patients, and cost a policy."""

from contextlib import suppress
from dataclasses import asdict, replace

import numpy as np

from ckd_core.access.actors import Action, Permission
from ckd_core.clinical.results import numbers
from ckd_core.errors import Refused
from ckd_core.models.model import Model, predict
from ckd_core.planning.budget import Assumptions, Budget, budget
from ckd_core.planning.forecast import (
    ASSUMED_ERROR,
    Chances,
    Forecast,
    Level,
    Outlook,
    before_death,
    groups_of,
    measured_level,
)
from ckd_core.planning.prevalence import alive_with, has_condition, lives_until
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.reports.population import board
from ckd_core.reports.population.board import budget_section
from ckd_core.scoring.catalogue import death_run, load_death_model
from ckd_core.scoring.in_service import current_policy, policy_history, views_in_service
from ckd_core.scoring.populations import ScoredPatients
from ckd_core.scoring.view import Scoring, View
from ckd_core.statistics.arrays import BoolArray, FloatArray
from ckd_core.studies.horizons import OVERALL, Horizon
from ckd_core.tiers.policy import exact_percent
from ckd_core.tiers.site_policy import Policy
from ckd_core.workflows.population import capacity
from ckd_core.workspace import settings
from ckd_core.workspace.cache import cached
from ckd_core.workspace.shelf import Artefact

_ONSET = "CKD onset"
_AS_IF_TODAY = "These are past patients, costed as if they were today's."


def outlook(view: View) -> Outlook:
    """By the view's model for its own outcome, and by the models in service for the others."""
    found, lacking = [forecast(view)], []
    others = views_in_service(view.actor, view.dataset)
    for other in others:
        if other.model.outcome != view.model.outcome:
            try:
                found.append(forecast(replace(other, scoring=replace(view.scoring, model=other.model))))
            except Refused as refusal:
                lacking.append(f"No forecast of {other.model.outcome}. {refusal}")
    outcomes = {each.model.outcome for each in (view, *others)}
    for outcome, cases in ((_ONSET, "new CKD cases"), (KIDNEY_FAILURE, "kidney failures")):
        if outcome not in outcomes:
            lacking.append(f"No forecast of {cases}: no model of {outcome} is in service for these data.")
    return Outlook(tuple(found), tuple(lacking))


def forecast(view: View) -> Forecast:
    if view.today.are_history:
        raise Refused(
            "This table holds past patients, whose outcomes are known, so there is nothing to forecast. "
            "Upload today's patients, without outcomes. The budget works on these patients as they are."
        )
    return _expected(view)


def cost_policy(view: View, policy: Policy, assumed: Assumptions) -> Budget:
    """Over the view's horizon. Tiers go by the risks on the worklist, and cases by the forecast."""
    tier = policy.assign(view.today.risk(view.horizon), view.today.placement)
    seen = capacity.referred(view, policy)
    covered = view.today.scored | seen
    name = policy.label if policy in policy_history(view) else "draft"
    return budget(
        f"{name} ({', '.join(map(exact_percent, policy.cutoffs.values))})",
        _expected(view).new[view.horizon].values[covered],
        tested=((tier > 0) | seen)[covered],
        seen=seen[covered],
        assumed=assumed,
        dialysis=view.model.outcome == KIDNEY_FAILURE,
    )


def budget_cautions(view: View) -> tuple[str, ...]:
    cautions = _expected(view).cautions
    return (_AS_IF_TODAY, *cautions) if view.today.are_history else cautions


def assumptions(view: View) -> Assumptions:
    """The demo keeps its own, so a guest never sees a site's costs."""
    return Assumptions(**settings.recall(view.actor.workspace.database, _key(view)) or {})


def remember_assumptions(view: View, assumed: Assumptions) -> None:
    view.actor.require(Permission.SET_POLICY)
    with view.actor.recording(Action.SETTING, f"Budget assumptions for {view.question}", view.dataset.name):
        settings.remember(view.actor.workspace.database, _key(view), asdict(assumed))


def board_report(view: View, first: Policy, second: Policy, assumed: Assumptions) -> str:
    """Placeholder prices never reach a report on real patients, which may be read far from the page's warning."""
    view.actor.require(Permission.EXPORT)
    day = view.source.common_day or view.source.imported_on
    budgets = [cost_policy(view, policy, assumed) for policy in (first, second)]
    priced = view.dataset.synthetic or not assumed.placeholders
    return board.report(
        f"{view.dataset.name}, as of {day} · {view.model.label} · {current_policy(view).label} in force",
        view.dataset.synthetic,
        Outlook((), budget_cautions(view)) if view.today.are_history else outlook(view),
        budget_section(view.question, budgets[0], budgets[1], assumed, public=True, priced=priced),
    )


def _expected(view: View) -> Forecast:
    if OVERALL in view.model.horizons:
        raise Refused("This model says whether, but not when, so it cannot forecast. Choose one with a horizon.")
    if not view.today.scored.any():
        raise Refused(f"{view.model.label} can score none of these patients. The worklist gives the reasons.")
    death = death_run(view.actor, view.dataset, view.model) if view.model.is_equation else None
    return _forecast(view.scoring, death)


def _key(view: View) -> str:
    site = "demo" if view.dataset.synthetic else "site"
    return f"budget:{site}:{view.model.outcome}:{view.horizon.key}"


@cached
def _forecast(scoring: Scoring, death_by: Artefact | None) -> Forecast:
    death = load_death_model(death_by) if death_by else None
    today, horizons, is_equation = scoring.today, scoring.model.horizons, scoring.model.is_equation
    levels = {horizon: _level(scoring, death, horizon) for horizon in horizons}
    new = {
        horizon: Chances.of(_risk(today, death, horizon), level.log_odds_error if level else ASSUMED_ERROR)
        for horizon, level in levels.items()
    }
    lowered = [horizon for horizon in horizons if _corrects(death, today, horizon)] if is_equation else None
    basis, cautions = board.grounds(levels, lowered)
    has_it, prevalent, why_not = _prevalence(scoring, new)
    return Forecast(
        scoring.model.outcome,
        scoring.model.label,
        groups_of(today.frame(["region", "clinic", "age"])),
        today.scored,
        has_it,
        new,
        prevalent,
        basis,
        cautions,
        tuple(why_not),
    )


def _prevalence(
    scoring: Scoring, new: dict[Horizon, Chances]
) -> tuple[BoolArray | None, dict[Horizon, Chances], list[str]]:
    day, complete = scoring.source.common_day, scoring.source.complete_day
    if day is None or complete is None:
        return None, {}, ["No forecast of prevalence: it needs dated records with deaths, on a common calendar."]
    patients, prevalent, why_not = scoring.today.frame(["person", "age"]), {}, []
    with scoring.source.open() as source:
        has_it = has_condition(source, scoring.study, day)[patients["person"].to_numpy()]
        for horizon, chances in new.items():
            try:
                past = lives_until(source, scoring.study, complete, horizon)
                prevalent[horizon] = alive_with(chances, has_it, numbers(patients, "age"), past, horizon.days)
            except Refused as refusal:
                why_not.append(f"No forecast of prevalence in {horizon.label}: {refusal}.")
    return has_it, prevalent, why_not


def _level(scoring: Scoring, death: Model | None, horizon: Horizon) -> Level | None:
    with suppress(Refused):
        if past := scoring.past:
            return measured_level(_risk(past, death, horizon)[past.known], past.follow_up[past.known], horizon.days)
    return None


def _corrects(death: Model | None, population: ScoredPatients, horizon: Horizon) -> bool:
    return (
        death is not None
        and horizon in death.horizons
        and set(death.predictors) <= set(population.stored.patients.column_names)
    )


def _risk(population: ScoredPatients, death: Model | None, horizon: Horizon) -> FloatArray:
    risk = population.risk(horizon)
    if death is None or not _corrects(death, population, horizon):
        return risk
    dying = predict(death, population.stored.cohort()).risk(horizon)
    return np.where(population.scored, before_death(np.nan_to_num(risk), dying), np.nan)
