"""Forecast cases and prevalence for today's patients, and cost a policy."""

from contextlib import suppress
from dataclasses import asdict, replace
from functools import lru_cache

import numpy as np

from ckd_core.errors import Refused
from ckd_core.models.model import Model
from ckd_core.models.predictions import Predictions, predict
from ckd_core.planning.budget import Assumptions, Budget, budget
from ckd_core.planning.chances import ASSUMED_ERROR, Chances, Level, before_death, measured_level
from ckd_core.planning.forecast import Forecast, Outlook, groups_of
from ckd_core.planning.prevalence import alive_with, has_condition, lives_until
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.reports import board
from ckd_core.statistics.arrays import BoolArray, FloatArray
from ckd_core.studies.horizons import OVERALL, Horizon
from ckd_core.tiers.policy import Cutoffs
from ckd_core.workflows import service, tiers
from ckd_core.workflows.actors import Action, Permission
from ckd_core.workflows.catalogue import death_model
from ckd_core.workflows.tiers import Policy
from ckd_core.workflows.view import Scoring, View
from ckd_core.workspace import settings

_ONSET = "CKD onset"


def outlook(view: View) -> Outlook:
    """By the view's model for its own outcome, and by the models in service for the others."""
    found, lacking = [forecast(view)], []
    others = service.views_in_service(view.actor, view.dataset)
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
    if view.scoring.as_of is None and view.listed.cohort.followed.any():
        raise Refused(
            "This table holds past patients, whose outcomes are known, so there is nothing to forecast. "
            "Upload today's patients, without outcomes."
        )
    if OVERALL in view.model.horizons:
        raise Refused("This model says whether, but not when, so it cannot forecast. Choose one with a horizon.")
    if not view.listed.scored.any():
        raise Refused(f"{view.model.label} can score none of these patients. The worklist gives the reasons.")
    death = death_model(view.actor, view.dataset, view.model) if view.model.is_equation else None
    return _forecast(view.scoring, death)


def cost_policy(view: View, policy: Policy | Cutoffs, assumed: Assumptions) -> Budget:
    """Over the view's horizon. Tiers go by the risks on the worklist, and cases by the forecast."""
    risk, scored = view.listed.risk(view.horizon), view.listed.scored
    if isinstance(policy, Cutoffs):
        name, cutoffs, tier = "typed cutoffs", policy, policy.assign(risk)
    else:
        name, cutoffs, tier = policy.label, policy.cutoffs, policy.assign(risk, view.listed.cohort.patients)
    return budget(
        f"{name} (tests from {cutoffs.ranges[0].removeprefix('under ')}, visits at {cutoffs.ranges[-1]})",
        forecast(view).new[view.horizon].values[scored],
        tested=tier[scored] > 0,
        seen=tier[scored] == len(cutoffs.values),
        assumed=assumed,
        dialysis=view.model.outcome == KIDNEY_FAILURE,
    )


def assumptions(view: View) -> Assumptions:
    """The demo keeps its own, so a guest never sees a site's costs."""
    return Assumptions(**settings.recall(view.actor.workspace.database, _key(view)) or {})


def remember_assumptions(view: View, assumed: Assumptions) -> None:
    view.actor.require(Permission.SET_POLICY)
    with view.actor.recording(Action.SETTING, f"Budget assumptions for {view.question}", view.dataset.name):
        settings.remember(view.actor.workspace.database, _key(view), asdict(assumed))


def board_report(view: View, first: Policy | Cutoffs, second: Policy | Cutoffs, assumed: Assumptions) -> str:
    view.actor.require(Permission.EXPORT)
    day = view.scoring.common_day or view.dataset.created.date()
    return board.report(
        f"{view.dataset.name}, as of {day} · {view.model.label} · {tiers.current_policy(view).label} in force",
        view.dataset.synthetic,
        outlook(view),
        board.budget_section(
            view.question, cost_policy(view, first, assumed), cost_policy(view, second, assumed), assumed, public=True
        ),
    )


def _key(view: View) -> str:
    site = "demo" if view.dataset.synthetic else "site"
    return f"budget:{site}:{view.model.outcome}:{view.horizon.key}"


@lru_cache(maxsize=6)
def _forecast(scoring: Scoring, death: Model | None) -> Forecast:
    listed, new, basis, cautions = scoring.listed, {}, [], []
    for horizon in scoring.model.horizons:
        level = _level(scoring, death, horizon)
        new[horizon] = Chances.of(_risk(listed, death, horizon), level.log_odds_error if level else ASSUMED_ERROR)
        if level:
            basis.append(
                f"In past patients, cases {horizon.within} were {level.observed_to_expected:.2f} times the number "
                "expected. The interval is widened for that gap and for its uncertainty."
            )
        else:
            cautions.append(
                f"These data have too few outcomes to check the model's level at {horizon.label}. The interval "
                "assumes that its odds are right within a factor of two."
            )
        if scoring.model.is_equation and not _corrects(death, listed, horizon):
            cautions.append(
                f"KFRE ignores death, and no model of death within {horizon.label} has been trained on these data, "
                "so this forecast is too high, most of all in the old."
            )
        elif scoring.model.is_equation:
            basis.append(f"KFRE at {horizon.label} is lowered for the risk of dying first, where that can be scored.")
    if not scoring.model.is_equation:
        basis.append("Risks are of the outcome before death, as far as the training data recorded deaths.")
    has_it, prevalent, why_not = _prevalence(scoring, new)
    return Forecast(
        scoring.model.outcome,
        scoring.model.label,
        groups_of(listed.cohort.patients),
        listed.scored,
        has_it,
        new,
        prevalent,
        tuple(basis),
        (*cautions, *why_not),
    )


def _prevalence(
    scoring: Scoring, new: dict[Horizon, Chances]
) -> tuple[BoolArray | None, dict[Horizon, Chances], list[str]]:
    if scoring.as_of is None or scoring.common_day is None:
        return None, {}, ["No forecast of prevalence: it needs dated records with deaths, on a common calendar."]
    cohort, prevalent, why_not = scoring.listed.cohort, {}, []
    with scoring.records.open() as source:
        has_it = has_condition(source, scoring.study, scoring.as_of)[cohort.patients["person"].to_numpy()]
        for horizon, chances in new.items():
            try:
                past = lives_until(source, scoring.study, scoring.as_of, horizon)
                prevalent[horizon] = alive_with(chances, has_it, cohort.column("age"), past, horizon.days)
            except Refused as refusal:
                why_not.append(f"No forecast of prevalence in {horizon.label}: {refusal}.")
    return has_it, prevalent, why_not


def _level(scoring: Scoring, death: Model | None, horizon: Horizon) -> Level | None:
    with suppress(Refused):
        rows, follow_up = scoring.judged.past()
        if follow_up is not None:
            return measured_level(_risk(scoring.judged, death, horizon)[rows], follow_up, horizon.days)
    return None


def _corrects(death: Model | None, predictions: Predictions, horizon: Horizon) -> bool:
    return death is not None and horizon in death.horizons and set(death.predictors) <= set(predictions.cohort.patients)


def _risk(predictions: Predictions, death: Model | None, horizon: Horizon) -> FloatArray:
    risk = predictions.risk(horizon)
    if death is None or not _corrects(death, predictions, horizon):
        return risk
    dying = predict(death, predictions.cohort, same_ids=True).risk(horizon)
    return np.where(predictions.scored, before_death(np.nan_to_num(risk), dying), np.nan)
