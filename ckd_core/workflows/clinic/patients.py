"""One patient, stored or typed in: their risks, the reasons and records behind them, and what guidelines suggest."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import partial

import numpy as np
import pandas as pd

from ckd_core.access.actors import Action, Actor, Permission
from ckd_core.access.datasets import require_patient, sees_everyone
from ckd_core.care.assessment import Assessment, Change, HorizonRisk
from ckd_core.care.flags import referral_advice
from ckd_core.care.plan import action_plan
from ckd_core.clinical.kfre import EQUATIONS
from ckd_core.clinical.results import derive_acr, derive_egfr, numbers
from ckd_core.clinical.staging import kdigo_categories
from ckd_core.clinical.units import PLAUSIBLE, convert, is_plausible
from ckd_core.cohorts.cohort import DIED, Cohort
from ckd_core.cohorts.source import day_number
from ckd_core.errors import Refused
from ckd_core.explain.changes import shifts
from ckd_core.explain.cohort import SAMPLE, Drivers, cohort_drivers
from ckd_core.explain.patient import CodesOverTime, RiskExplanation, codes_over_time, explain_patient, risk_range
from ckd_core.features import evidence
from ckd_core.features.history import History, patient_history
from ckd_core.features.matrix import series_totals
from ckd_core.models.model import KFRE_HORIZONS, Predictions, predict, sample_rows
from ckd_core.records.baseline import VARIABLES
from ckd_core.reports.clinic.assessment import fhir_json, summary_html
from ckd_core.scoring import care, changes
from ckd_core.scoring.care import with_risks
from ckd_core.scoring.catalogue import ModelRef, death_run, load_death_model, load_model
from ckd_core.scoring.in_service import current_policy, policy_for
from ckd_core.scoring.view import Scoring, View
from ckd_core.statistics.arrays import IntArray
from ckd_core.studies.horizons import Horizon
from ckd_core.tiers.site_policy import Policy
from ckd_core.workflows.clinic.reviews import reviews_of
from ckd_core.workspace.cache import cached
from ckd_core.workspace.shelf import Artefact

_LEAST_FOR_AN_AVERAGE = 20


def open_patient(view: View, patient_id: str) -> Assessment:
    rows, findings = np.array([row_of(view, patient_id)]), care.findings(view)
    facts = findings.joined(view.patients.frame(rows))
    found = assess(
        view.today.predictions(rows),
        facts.drop(columns=["g", "a"]),
        view.model,
        view.horizon,
        lambda horizon: current_policy(replace(view, horizon=horizon)),
        findings.equation,
        facts["index_date"].iloc[0].date() if view.source.dated else view.source.care_day,
    )
    deaths, means = _death_risks(view, rows), _mean_risks(view.scoring)
    # Nobody can have both first, at any horizon. KFRE ignores death, so its risk leaves this one unbounded.
    most_death = 1.0 if view.model.is_equation else 1 - max((each.risk for each in found.risks), default=0)
    risks = tuple(
        replace(
            each,
            relative=each.risk / means[each.horizon] if means else None,
            death=min(deaths[each.horizon], most_death) if each.horizon in deaths else None,
        )
        for each in found.risks
    )
    return replace(found, risks=risks, synthetic=view.dataset.synthetic)


def assess(
    predictions: Predictions,
    patient: pd.DataFrame,
    model: ModelRef,
    horizon: Horizon,
    policy_at: Callable[[Horizon], Policy],
    equation: str | None,
    on: date | None,
) -> Assessment:
    """What can be said without the rest of the cohort. Both hold the one patient."""
    scored, died, risks = bool(predictions.scored[0]), predictions.not_scored[0] == DIED, []
    for each in model.horizons if scored else ():
        risk, (cutoffs, policy) = predictions.risk(each), policy_at(each).applied_to(patient)[0]
        tier = int(cutoffs.assign(risk)[0])
        risks.append(HorizonRisk(each, float(risk[0]), risk_range(predictions, 0, each), cutoffs, tier, policy))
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
        not_scored=predictions.not_scored[0],
        explanation=explain_patient(predictions, 0, horizon) if scored else None,
        actions=() if died else action_plan(patient, 0, on),
        referral=None if died else referral_advice(patient),
        equation=beside.label if beside else None,
        equation_risks=tuple((each, risk) for each, risk in by_equation if not np.isnan(risk)),
    )


def inputs_of(view: View, patient_id: str) -> Predictions:
    """The model, with this one patient's inputs and risks."""
    return view.today.predictions(np.array([row_of(view, patient_id)]))


def explain(view: View, patient_id: str) -> RiskExplanation:
    return explain_patient(inputs_of(view, patient_id), 0, view.horizon)


def explain_over_time(view: View, patient_id: str) -> CodesOverTime | None:
    return codes_over_time(inputs_of(view, patient_id), 0)


def fhir(view: View, patient_id: str) -> bytes:
    return fhir_json(open_patient(view, patient_id))


def printed_summary(view: View, patient_id: str) -> str:
    """With the latest review's note. A guest can print the demo's, although they cannot download."""
    assessment, reviewed = open_patient(view, patient_id), reviews_of(view.actor, view.dataset, patient_id)
    view.actor.record(Action.EXPORT, "Printed summary", view.dataset.name, patient_id)
    return summary_html(assessment, history(view, patient_id), reviewed[0].note if reviewed else "")


def change(view: View, patient_id: str) -> Change | None:
    row, last = row_of(view, patient_id), changes.last_scoring(view)
    if last is None:
        return None
    since, risk = last.then.source.care_day if last.then.source.dated else None, float(last.risk(view.horizon)[row])
    if np.isnan(risk) or not view.today.scored[row]:
        return Change(since, np.nan, ())
    then = last.then.today.predictions(last.rows[[row]])
    return Change(since, risk, tuple(shifts(inputs_of(view, patient_id), 0, then, 0)))


def history(view: View, patient_id: str) -> History | None:
    """None for a baseline table."""
    row = row_of(view, patient_id)
    if not view.source.dated:
        return None
    with view.source.open() as source:
        return patient_history(source, *_person_and_day(view, row))


def records_behind(view: View, patient_id: str, feature: str) -> pd.DataFrame:
    """The dated records from which one of the patient's features was made."""
    inputs = inputs_of(view, patient_id)
    features = series_totals(inputs.model.fit_of(int(inputs.folds[0])).features)[0]
    found = [each for each in features if each.name == feature]
    if not (view.source.dated and found):
        return pd.DataFrame(columns=evidence.COLUMNS)
    person, day = _person_and_day(view, row_of(view, patient_id))
    with view.source.open() as source:
        return evidence.records_behind(source, person, day_number(day) - view.scoring.study.features.gap_days, found[0])


def drivers(view: View) -> Drivers:
    """With as much of each sampled patient's values as the actor may see."""
    found = _drivers(view.scoring)
    if sees_everyone(view.actor):
        return found
    return found.anonymised() if view.actor.may(Permission.SEE_PSEUDONYMS) else found.in_aggregate()


def row_of(view: View, patient_id: str) -> int:
    """Everything about one patient starts here, so this is where their viewing is checked and recorded."""
    require_patient(view.actor, view.dataset, patient_id)
    if not len(rows := view.patients.rows_of([patient_id])):
        when = f" and is alive and enrolled or recently seen on {view.source.care_day}" if view.source.dated else ""
        raise Refused(f"No patient in '{view.dataset.name}' has that id{when}.")
    view.actor.record(Action.PATIENT, dataset=view.dataset.name, patient_id=patient_id)
    return int(rows[0])


def _person_and_day(view: View, row: int) -> tuple[int, date]:
    patient = view.today.frame(["person", "index_date"], np.array([row])).iloc[0]
    return int(patient["person"]), patient["index_date"].date()


def _death_risks(view: View, rows: IntArray) -> Mapping[Horizon, float]:
    run = death_run(view.actor, view.dataset, view.model)
    model, alone = load_death_model(run) if run else None, view.scoring.today.stored.cohort(rows)
    if model is None or not set(model.predictors) <= set(alone.patients):
        return {}
    risks = predict(model, replace(alone, in_retrospect=False)).risks[0]
    return {horizon: float(risk) for horizon, risk in zip(model.horizons, risks, strict=True) if not np.isnan(risk)}


@cached
def _mean_risks(scoring: Scoring) -> dict[Horizon, float]:
    if scoring.today.scored.sum() < _LEAST_FOR_AN_AVERAGE:
        return {}
    return {horizon: float(np.nanmean(scoring.today.risk(horizon))) for horizon in scoring.model.horizons}


@cached
def _drivers(scoring: Scoring) -> Drivers:
    population = scoring.past or scoring.today
    return cohort_drivers(population.predictions(sample_rows(population.scored, SAMPLE)))


@dataclass(frozen=True)
class TypedValue:
    """A value as typed; without a unit it is in the stored one."""

    value: float
    unit: str | None = None


def calculate(
    actor: Actor,
    model: ModelRef,
    entries: Mapping[str, TypedValue],
    equation: str | None,
    dataset: Artefact | None,
) -> tuple[Assessment, Predictions]:
    """`entries` are by column of `records.baseline`. Tiers are by the dataset's policy, else the default."""
    actor.require(Permission.SEE_DEMO)
    patient = _patient(entries)
    predictions = predict(load_model(model), Cohort(patient))
    facts = with_risks(patient, predictions, model, equation)
    policy_at = partial(policy_for, actor, model, dataset=dataset)
    return assess(predictions, facts, model, model.horizons[-1], policy_at, equation, None), predictions


def _patient(entries: Mapping[str, TypedValue]) -> pd.DataFrame:
    patient = pd.DataFrame({"patient_id": [""]})
    for name, entry in entries.items():
        values = np.array([float(entry.value)])
        patient[name] = convert(name, values, entry.unit) if entry.unit else values
        if not is_plausible(name, numbers(patient, name))[0]:
            variable, (low, high) = VARIABLES[name], PLAUSIBLE.get(name, (0, 1))
            raise Refused(
                f"{variable.label} must be from {low:g} to {high:g} {variable.unit}. Check the value and its unit."
            )
    if "acr_mg_g" in entries:
        patient["acr_unit"] = entries["acr_mg_g"].unit
    derive_egfr(patient)
    derive_acr(patient)
    return patient
