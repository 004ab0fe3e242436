"""Forecast cases and prevalence for today's patients, and cost a policy."""

from contextlib import suppress
from dataclasses import asdict, replace

from threadpoolctl import threadpool_limits

from ckd_core.access.actors import Action, Permission
from ckd_core.clinical.ckdpc import ONSET
from ckd_core.errors import Refused
from ckd_core.planning.budget import Assumptions, Budget, budget
from ckd_core.planning.forecast import (
    Forecast,
    Outlook,
)
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.reports.disclosure import Disclosure
from ckd_core.reports.population import board
from ckd_core.reports.population.board import budget_section
from ckd_core.scoring.care import region_of, scored_rows
from ckd_core.scoring.in_service import ServiceStatus, current_policy, policy_history, service_status, service_statuses
from ckd_core.scoring.ranges import estimates
from ckd_core.scoring.view import View, open_view
from ckd_core.statistics.arrays import BoolArray
from ckd_core.studies.horizons import OVERALL
from ckd_core.tiers.policy import exact_percent
from ckd_core.tiers.site_policy import Policy
from ckd_core.workflows.population import capacity
from ckd_core.workflows.population.care_quality import quality_sections
from ckd_core.workflows.population.forecasting import counted, forecast_by, new_cases
from ckd_core.workflows.population.prevention import prevented_among, prevention_of, prevention_section
from ckd_core.workspace import settings

_AS_IF_TODAY = "These are past patients, costed as if they were today's."
_NO_TIER = (
    "Patients who lack a result that the model needs are in no tier. Their cases are counted. Their tests and visits "
    "are counted only if the guideline refers them, so those totals are too low."
)


def outlook(view: View) -> Outlook:
    """By the view's model for its own outcome, and by the models in service for the others."""
    found, lacking = [forecast(view)], []
    others = _other_outcomes(view)
    for other in others:
        try:
            found.append(forecast(_view_by(view, other)))
        except Refused as refusal:
            lacking.append(f"No forecast of {other.outcome}. {refusal}")
    outcomes = {view.model.outcome, *(each.outcome for each in others)}
    if not any(outcome == ONSET.outcome or "CKD" in outcome for outcome in outcomes):
        lacking.append("No forecast of new CKD cases: no model of CKD onset is in service for these data.")
    if KIDNEY_FAILURE not in outcomes:
        lacking.append(f"No forecast of kidney failures: no model of {KIDNEY_FAILURE} is in service for these data.")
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
    _require_forecastable(view)
    covered = counted(view.scoring) | seen
    preventable = None
    with suppress(Refused):
        preventable = prevented_among(view, seen)
    name = policy.label if policy in policy_history(view) else "draft"
    return budget(
        f"{name} ({', '.join(map(exact_percent, policy.cutoffs.values))})",
        new_cases(view.scoring, region_of(view.actor, view.dataset), view.horizon)[covered],
        tested=((tier > 0) | seen)[covered],
        seen=seen[covered],
        assumed=assumed,
        dialysis=view.model.outcome == KIDNEY_FAILURE,
        preventable=preventable,
    )


def budget_cautions(view: View) -> tuple[str, ...]:
    cautions = _expected(view).cautions
    try:
        prevention_of(view)
    except Refused as refusal:
        cautions = (*cautions, f"No case is counted as prevented. {refusal}")
    if estimates(view.scoring).lacking.any():
        cautions = (*cautions, _NO_TIER)
    return (_AS_IF_TODAY, *cautions) if view.today.are_history else cautions


def assumptions(view: View) -> Assumptions:
    """The demo keeps its own, so a guest never sees a site's costs."""
    return Assumptions.from_saved(settings.recall(view.actor.workspace.database, _key(view)) or {})


def remember_assumptions(view: View, assumed: Assumptions) -> None:
    view.actor.require(Permission.SET_POLICY)
    with view.actor.recording(Action.SETTING, f"Budget assumptions for {view.question}", view.dataset.name):
        settings.remember(view.actor.workspace.database, _key(view), asdict(assumed))


def board_report(view: View, first: Policy, second: Policy, assumed: Assumptions) -> str:
    """Quality of care and treatment count the same patients, so one `Disclosure` admits the figures of both."""
    view.actor.require(Permission.EXPORT)
    day = view.source.common_day or view.source.imported_on
    budgets = [cost_policy(view, policy, assumed) for policy in (first, second)]
    disclosure = Disclosure()
    # It solves hundreds of small systems, for which threads only wait on each other.
    with threadpool_limits(1, "blas"):
        sections = [
            *quality_sections(view.actor, view.dataset, disclosure, _counted_in_forecasts(view)),
            prevention_section(view.actor, view.dataset, view, disclosure),
            budget_section(view.question, budgets[0], budgets[1], public=True),
        ]
    ahead = Outlook((), budget_cautions(view)) if view.today.are_history else outlook(view)
    not_in_service = _not_in_service(view)
    policy = current_policy(view).label + ("" if not_in_service else " in force")
    return board.report(
        f"{view.dataset.name}, as of {day} · {view.model.label} · {policy}",
        view.dataset.synthetic,
        replace(ahead, lacking=(*not_in_service, *ahead.lacking)),
        sections,
    )


def _not_in_service(view: View) -> tuple[str, ...]:
    """A caution, if the report's model is not the one that the clinic uses. Its readers do not see the page."""
    status = service_status(view.actor, view.dataset, view.model.outcome)
    if status.model and status.model.key == view.model.key:
        return ()
    instead = f"The worklist uses {status.model.label}." if status.model else _why_no_model(status)
    return (f"Risks of {status.outcome} in this report are by {view.model.label}, which is not in service. {instead}",)


def _why_no_model(status: ServiceStatus) -> str:
    if status.damage:
        return "The model in service for it is damaged."
    return "The model in service for it has been deleted." if status.deleted else "No model is in service for it."


def _other_outcomes(view: View) -> list[ServiceStatus]:
    """Those that have a model in service, or have lost it without anyone retiring it."""
    statuses = service_statuses(view.actor, view.dataset)
    return [each for each in statuses if each.outcome != view.model.outcome and (each.model or each.deleted)]


def _view_by(view: View, status: ServiceStatus) -> View:
    """The same patients, by the model in service for another outcome."""
    if status.model is None:
        raise Refused(_why_no_model(status))
    other = open_view(view.actor, view.dataset, status.model.exact_name)
    return replace(other, scoring=replace(view.scoring, model=other.model))


def _counted_in_forecasts(view: View) -> list[BoolArray]:
    """Each is over the dataset's rows."""
    found = []
    for status in (None, *_other_outcomes(view)):
        with suppress(Refused):
            each = _view_by(view, status) if status else view
            forecast(each)
            rows = scored_rows(each.scoring)
            found.append((rows >= 0) & counted(each.scoring)[rows])
    return found


def _expected(view: View) -> Forecast:
    _require_forecastable(view)
    return forecast_by(view.scoring, region_of(view.actor, view.dataset))


def _require_forecastable(view: View) -> None:
    if OVERALL in view.model.horizons:
        raise Refused("This model says whether, but not when, so it cannot forecast. Choose one with a horizon.")
    if not (view.today.scored.any() or estimates(view.scoring).lacking.any()):
        raise Refused(f"{view.model.label} can score none of these patients. The worklist gives the reasons.")


def _key(view: View) -> str:
    site = "demo" if view.dataset.synthetic else "site"
    return f"budget:{site}:{view.model.outcome}:{view.horizon.key}"
