"""One patient: their risks, the reasons and records behind them, and what guidelines suggest."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import date
from functools import lru_cache

import numpy as np
import pandas as pd

from ckd_core.access.actors import Action, Permission
from ckd_core.access.patients import require_patient, sees_everyone
from ckd_core.care.assessment import Assessment, Change, HorizonRisk
from ckd_core.care.plan import action_plan
from ckd_core.care.referral import referral_advice
from ckd_core.clinical.kfre import EQUATIONS
from ckd_core.clinical.staging import kdigo_categories
from ckd_core.cohorts.cohort import DIED, Cohort
from ckd_core.cohorts.source import day_number
from ckd_core.errors import Refused
from ckd_core.explain.changes import shifts
from ckd_core.explain.cohort import Drivers, cohort_drivers
from ckd_core.explain.patient import Explanation, explain_patient
from ckd_core.explain.periods import CodesOverTime, codes_over_time
from ckd_core.explain.uncertainty import risk_range
from ckd_core.features import evidence
from ckd_core.features.history import History, patient_history
from ckd_core.features.matrix import series_totals
from ckd_core.models.equations import KFRE_HORIZONS
from ckd_core.models.predictions import Predictions, predict
from ckd_core.reports.clinic.assessment import fhir_json, summary_html
from ckd_core.scoring import care, changes
from ckd_core.scoring.catalogue import ModelRef, death_model
from ckd_core.scoring.policies import current_policy
from ckd_core.scoring.view import Scoring, View
from ckd_core.studies.horizons import Horizon
from ckd_core.tiers.site_policy import Policy
from ckd_core.workflows.clinic.reviews import reviews_of

_LEAST_FOR_AN_AVERAGE = 20


def open_patient(view: View, patient_id: str) -> Assessment:
    row, equation = row_of(view, patient_id), care.equation_beside(view)
    found = assess(
        view.listed,
        row,
        care.facts(view),
        view.model,
        view.horizon,
        lambda horizon: current_policy(replace(view, horizon=horizon)),
        equation,
        _day(view, patient_id) if view.scoring.as_of else care.today(view),
    )
    deaths = _death_risks(view, row)
    # Nobody can have both first, at any horizon. KFRE ignores death, so its risk leaves this one unbounded.
    most_death = 1.0 if view.model.is_equation else 1 - max((each.risk for each in found.risks), default=0)
    risks = tuple(
        replace(
            each,
            relative=each.risk / _mean_risk(view.scoring, each.horizon)
            if view.listed.scored.sum() >= _LEAST_FOR_AN_AVERAGE
            else None,
            death=min(deaths[each.horizon], most_death) if each.horizon in deaths else None,
        )
        for each in found.risks
    )
    return replace(found, risks=risks, synthetic=view.dataset.synthetic)


def assess(
    predictions: Predictions,
    row: int,
    facts: pd.DataFrame,
    model: ModelRef,
    horizon: Horizon,
    policy_at: Callable[[Horizon], Policy],
    equation: str | None,
    on: date | None,
) -> Assessment:
    """What can be said without the rest of the cohort. `facts` is aligned with the predictions."""
    patient, scored = facts.iloc[[row]], bool(predictions.scored[row])
    died, risks = predictions.not_scored[row] == DIED, []
    for each in model.horizons if scored else ():
        risk, (cutoffs, policy) = predictions.risk(each)[[row]], policy_at(each).applied_to(patient)[0]
        tier = int(cutoffs.assign(risk)[0])
        risks.append(HorizonRisk(each, float(risk[0]), risk_range(predictions, row, each), cutoffs, tier, policy))
    beside = EQUATIONS[equation] if equation and not model.is_equation and not died else None
    by_equation = [(each, float(beside.risk(patient, each.months)[0])) for each in KFRE_HORIZONS] if beside else []
    return Assessment(
        facts=patient.join(kdigo_categories(patient)).iloc[0],
        on=on,
        outcome=model.outcome,
        model=model.label,
        is_equation=model.is_equation,
        synthetic=model.synthetic,
        horizon=horizon,
        risks=tuple(risks),
        not_scored=predictions.not_scored[row],
        explanation=explain_patient(predictions, row, horizon) if scored else None,
        actions=() if died else action_plan(facts, row, on),
        referral=None if died else referral_advice(patient),
        equation=beside.label if beside else None,
        equation_risks=tuple((each, risk) for each, risk in by_equation if not np.isnan(risk)),
    )


def explain(view: View, patient_id: str) -> Explanation:
    return explain_patient(view.listed, row_of(view, patient_id), view.horizon)


def explain_over_time(view: View, patient_id: str) -> CodesOverTime | None:
    return codes_over_time(view.listed, row_of(view, patient_id))


def fhir(view: View, patient_id: str) -> bytes:
    return fhir_json(open_patient(view, patient_id))


def printed_summary(view: View, patient_id: str) -> str:
    """With the latest review's note. A guest can print the demo's, although they cannot download."""
    assessment, reviewed = open_patient(view, patient_id), reviews_of(view.actor, view.dataset, patient_id)
    view.actor.record(Action.EXPORT, "Printed summary", view.dataset.name, patient_id)
    return summary_html(assessment, history(view, patient_id), reviewed[0].note if reviewed else "")


def change(view: View, patient_id: str) -> Change | None:
    earlier, row = changes.earlier_scoring(view), row_of(view, patient_id)
    if earlier is None:
        return None
    then = int(changes.earlier_rows(view.scoring, earlier)[row])
    if then < 0 or not (earlier.listed.scored[then] and view.listed.scored[row]):
        return Change(earlier.as_of, np.nan, ())
    return Change(
        earlier.as_of,
        float(earlier.listed.risk(view.horizon)[then]),
        tuple(shifts(view.listed, row, earlier.listed, then)),
    )


def history(view: View, patient_id: str) -> History | None:
    """None for a baseline table."""
    row_of(view, patient_id)
    if view.scoring.as_of is None:
        return None
    with view.scoring.records.open() as source:
        return patient_history(source, _person(view, patient_id), _day(view, patient_id))


def records_behind(view: View, patient_id: str, feature: str) -> pd.DataFrame:
    """The dated records from which one of the patient's features was made."""
    fit = view.listed.model.fit_of(int(view.listed.folds[row_of(view, patient_id)]))
    found = [each for each in series_totals(fit.features)[0] if each.name == feature]
    if view.scoring.as_of is None or not found:
        return pd.DataFrame(columns=evidence.COLUMNS)
    cutoff = day_number(_day(view, patient_id)) - view.scoring.study.features.gap_days
    with view.scoring.records.open() as source:
        return evidence.records_behind(source, _person(view, patient_id), cutoff, found[0])


def drivers(view: View) -> Drivers:
    """With as much of each sampled patient's values as the actor may see."""
    found = _drivers(view.scoring)
    if sees_everyone(view.actor):
        return found
    return found.anonymised() if view.actor.may(Permission.SEE_PSEUDONYMS) else found.in_aggregate()


def row_of(view: View, patient_id: str) -> int:
    """Everything about one patient starts here, so this is where their viewing is checked and recorded."""
    require_patient(view.actor, view.dataset, patient_id)
    ids = view.listed.cohort.ids
    if patient_id not in ids:
        when = f" and is alive and enrolled or recently seen on {view.scoring.as_of}" if view.scoring.as_of else ""
        raise Refused(f"No patient in '{view.dataset.name}' has that id{when}.")
    view.actor.record(Action.PATIENT, dataset=view.dataset.name, patient_id=patient_id)
    return int(ids.get_loc(patient_id))


def _person(view: View, patient_id: str) -> int:
    return int(view.listed.cohort.patients["person"].iloc[row_of(view, patient_id)])


def _day(view: View, patient_id: str) -> date:
    day: date = view.listed.cohort.patients["index_date"].iloc[row_of(view, patient_id)].date()
    return day


def _death_risks(view: View, row: int) -> Mapping[Horizon, float]:
    model, cohort = death_model(view.actor, view.dataset, view.model), view.listed.cohort
    if model is None or not set(model.predictors) <= set(cohort.patients):
        return {}
    follow_up = None if cohort.follow_up is None else cohort.follow_up[np.array([row])]
    alone = Cohort(cohort.patients.iloc[[row]].reset_index(drop=True), cohort.outcome, follow_up)
    risks = predict(model, alone).risks[0]
    return {horizon: float(risk) for horizon, risk in zip(model.horizons, risks, strict=True) if not np.isnan(risk)}


@lru_cache(maxsize=32)
def _mean_risk(scoring: Scoring, horizon: Horizon) -> float:
    return float(np.nanmean(scoring.listed.risk(horizon)))


@lru_cache(maxsize=8)
def _drivers(scoring: Scoring) -> Drivers:
    return cohort_drivers(scoring.judged)
