"""One stored patient: what to do, their risks, and the reasons and records behind them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from ckd_core.access.actors import Action
from ckd_core.access.datasets import require_patient
from ckd_core.care.actions import care_plan
from ckd_core.care.assessment import Assessment, Change, ModelRisks, OutcomeRisk
from ckd_core.care.findings import Findings
from ckd_core.clinical.egfr import equations_of
from ckd_core.cohorts.source import day_number
from ckd_core.errors import Refused
from ckd_core.explain.changes import shifts
from ckd_core.explain.patient import CodesOverTime, RiskExplanation, codes_over_time, explain_patient
from ckd_core.features import evidence
from ckd_core.features.history import History, patient_history
from ckd_core.features.matrix import series_totals
from ckd_core.models.model import Predictions, predict
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.reports.clinic.assessment import fhir_json, summary_html
from ckd_core.reports.clinic.worklist import why_no_risk
from ckd_core.scoring import changes
from ckd_core.scoring.care import Care, Clinic, scored_rows, shows_si_units, views_of, why_unscored
from ckd_core.scoring.catalogue import death_run, load_death_model
from ckd_core.scoring.in_service import policy_for
from ckd_core.scoring.view import View
from ckd_core.statistics.arrays import IntArray
from ckd_core.studies.horizons import Horizon
from ckd_core.workflows.clinic.risks import outcome_risk
from ckd_core.workflows.clinic.worklist import model_reasons
from ckd_core.workspace.cache import cached


def open_patient(clinic: Clinic, patient_id: str) -> Assessment:
    rows = np.array([row_of(clinic, patient_id)])
    patient = clinic.care.findings(rows)
    risks = [_risk(replace(clinic, view=view), patient, rows) for view in views_of(clinic)]
    if clinic.view is None:
        risks.insert(0, _risk(clinic, patient, rows))
    return Assessment(patient, care_plan(patient), clinic.dataset.synthetic, tuple(risks))


def _risk(clinic: Clinic, patient: Findings, rows: IntArray) -> OutcomeRisk:
    view = clinic.view
    if view is None or why_unscored(view.scoring) or (scored_rows(view.scoring)[rows] < 0).any():
        outcome = view.model.outcome if view else KIDNEY_FAILURE
        return OutcomeRisk(outcome, why_none=why_no_risk(patient, model_reasons(clinic, rows), outcome)[0])
    rows, policy_at = scored_rows(view.scoring)[rows], partial(policy_for, view.actor, dataset=view.dataset)
    found = outcome_risk(patient, view.model, view.today.predictions(rows), view.horizon, policy_at)
    return replace(found, scored=_with_deaths(view, found.scored, rows)) if found.scored else found


def _with_deaths(view: View, scored: ModelRisks, rows: IntArray) -> ModelRisks:
    deaths = _death_risks(view, rows)
    # Nobody can have both first, at any horizon. KFRE ignores death, so its risk leaves this one unbounded.
    most_death = 1.0 if view.model.is_equation else 1 - max(each.risk for each in scored.risks)
    risks = tuple(
        replace(each, death=min(deaths[each.horizon], most_death)) if each.horizon in deaths else each
        for each in scored.risks
    )
    return replace(scored, risks=risks)


def inputs_of(view: View, patient_id: str) -> Predictions:
    """The model, with this one patient's inputs and risks."""
    return view.today.predictions(np.array([row_of(view, patient_id)]))


def explain(view: View, patient_id: str) -> RiskExplanation:
    return explain_patient(inputs_of(view, patient_id), 0, view.horizon)


def explain_over_time(view: View, patient_id: str) -> CodesOverTime | None:
    return codes_over_time(inputs_of(view, patient_id), 0)


def fhir(clinic: Clinic, patient_id: str) -> bytes:
    return fhir_json(open_patient(clinic, patient_id))


def printed_summary(clinic: Clinic, patient_id: str) -> str:
    """It has no note, which is for the team alone. A guest can print the demo's, although they cannot download."""
    assessment = open_patient(clinic, patient_id)
    clinic.actor.record(Action.EXPORT, "Printed summary", clinic.dataset.name, patient_id)
    return summary_html(assessment, history(clinic, patient_id))


def change(view: View, patient_id: str) -> Change | None:
    row, last = row_of(view, patient_id), changes.last_scoring(view)
    if last is None:
        return None
    since, risk = last.then.source.care_day if last.then.source.dated else None, float(last.risk(view.horizon)[row])
    if np.isnan(risk) or not view.today.scored[row]:
        return Change(since, np.nan, ())
    then = last.then.today.predictions(last.rows[[row]])
    si = shows_si_units(view.actor, view.dataset)
    return Change(since, risk, tuple(shifts(inputs_of(view, patient_id), 0, then, 0, si)))


def history(clinic: Clinic, patient_id: str) -> History | None:
    """None for a baseline table."""
    row, care = row_of(clinic, patient_id), clinic.care
    return _history(care, row) if care.source.dated else None


@cached
def _history(care: Care, row: int) -> History:
    with care.source.open() as source:
        return patient_history(source, row, care.state["index_date"][row].as_py().date(), equations_of(care.region))


def records_behind(view: View, patient_id: str, feature: str) -> pd.DataFrame:
    """The dated records from which one of the patient's features was made."""
    inputs = inputs_of(view, patient_id)
    features = series_totals(inputs.model.fit_of(int(inputs.folds[0])).features)[0]
    found = [each for each in features if each.name == feature]
    if not (view.source.dated and found):
        return pd.DataFrame(columns=evidence.COLUMNS)
    person, day = inputs.cohort.patients[["person", "index_date"]].iloc[0]
    with view.scoring.todays_cohort.open() as source:
        cutoff_day = day_number(day.date()) - view.scoring.study.features.gap_days
        si = shows_si_units(view.actor, view.dataset)
        return evidence.records_behind(source, int(person), cutoff_day, found[0], si)


def row_of(seen: Clinic | View, patient_id: str) -> int:
    """Everything about one patient starts here, so this is where their viewing is checked and recorded.

    A clinic's rows are the dataset's patients, and a view's are those of today.
    """
    require_patient(seen.actor, seen.dataset, patient_id)
    if not len(rows := seen.patients.rows_of([patient_id])):
        day = seen.source.common_day if isinstance(seen, View) else None
        when = f" and is enrolled or recently seen on {day}" if day else ""
        raise Refused(f"No living patient in '{seen.dataset.name}' has that id{when}.")
    seen.actor.record(Action.PATIENT, dataset=seen.dataset.name, patient_id=patient_id)
    return int(rows[0])


def _death_risks(view: View, rows: IntArray) -> Mapping[Horizon, float]:
    run = death_run(view.actor, view.dataset, view.model)
    model, alone = load_death_model(run) if run else None, view.scoring.today.stored.cohort(rows)
    if model is None or not set(model.predictors) <= set(alone.patients):
        return {}
    risks = predict(model, replace(alone, in_retrospect=False)).risks[0]
    return {horizon: float(risk) for horizon, risk in zip(model.horizons, risks, strict=True) if not np.isnan(risk)}
