"""One patient's risks, an outcome at a time, whether the patient is stored or typed in."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from ckd_core.care.assessment import HorizonRisk, ModelRisks, OutcomeRisk, PossibleRisks
from ckd_core.care.findings import Findings
from ckd_core.clinical.kfre import EQUATIONS
from ckd_core.clinical.plausible import plausible
from ckd_core.clinical.ranges import TESTS
from ckd_core.clinical.results import numbers
from ckd_core.cohorts.cohort import Cohort
from ckd_core.explain.patient import Reason, explain_patient, risk_range
from ckd_core.models.model import Model, Predictions, predict
from ckd_core.reports.clinic.worklist import ALREADY_CKD, why_no_risk
from ckd_core.scoring.care import falls_under, range_model, withheld_by
from ckd_core.scoring.catalogue import ModelRef, load_model
from ckd_core.scoring.ranges import model_ranges
from ckd_core.statistics.arrays import FloatArray
from ckd_core.studies.horizons import Horizon
from ckd_core.tiers.policy import default_cutoffs
from ckd_core.tiers.site_policy import Policy

PolicyAt = Callable[[ModelRef, Horizon], Policy]


def risks_from_inputs(
    patient: Findings, inputs: pd.DataFrame, models: Iterable[ModelRef], policy_at: PolicyAt
) -> tuple[OutcomeRisk, ...]:
    """`patient` is one row of the state, and `inputs` the same patient as in a cohort. Give one model an outcome."""
    return tuple(
        outcome_risk(patient, model, predict(load_model(model), Cohort(inputs)), model.horizons[-1], policy_at)
        for model in models
    )


def outcome_risk(
    patient: Findings, model: ModelRef, predictions: Predictions, horizon: Horizon, policy_at: PolicyAt
) -> OutcomeRisk:
    """What can be said without the rest of the cohort. `predictions` hold the one patient."""
    reason, found = predictions.not_scored.iloc[0], OutcomeRisk(model.outcome, falls_under=falls_under(model))
    if "ckd_by_results" in withheld_by(model) and patient.holds("ckd_by_results")[0]:
        reason = ALREADY_CKD
    elif pd.notna(reason) and model.candidate in EQUATIONS and patient.value("egfr")[0] >= 60:
        reason = "eGFR is 60 or more"
    if (withheld := patient.holds(*withheld_by(model))[0]) or pd.notna(reason):
        ranged = None if withheld else _ranged(patient, model, predictions, horizon, policy_at)
        return replace(found, why_none=why_no_risk(patient, np.array([reason]), model.outcome)[0], ranged=ranged)
    inputs, risks = predictions.cohort.patients, []
    for each in model.horizons:
        risk, (cutoffs, policy) = predictions.risk(each), policy_at(model, each).applied_to(inputs)[0]
        tier = int(cutoffs.assign(risk)[0])
        possible = _ranged(patient, model, predictions, each, policy_at) if model.equation else None
        interval = None if possible else risk_range(predictions, 0, each)
        risks.append(HorizonRisk(each, float(risk[0]), interval, cutoffs, tier, policy, possible=possible))
    explanation = explain_patient(predictions, 0, horizon, bool(patient.in_si_units[0]))
    scored = ModelRisks(model.outcome, model.label, model.is_equation, horizon, tuple(risks), explanation, predictions)
    return replace(found, scored=scored)


def ranges_in(cohort: Cohort, model: Model, horizon: Horizon) -> pd.DataFrame:
    """As `model_ranges`, with none for a patient who is outside the model's study."""
    return model_ranges(model, cohort.patients, horizon).where(cohort.ineligible.isna(), axis=0)


def _ranged(
    patient: Findings, model: ModelRef, predictions: Predictions, horizon: Horizon, policy_at: PolicyAt
) -> PossibleRisks | None:
    if not ((by := range_model(model, patient.region)) and by.equation):
        return None
    cohort, centre = predictions.cohort, predictions.centre if model.equation else None
    shown = horizon if horizon in by.horizons else by.horizons[-1]
    found = ranges_in(cohort, by, shown).iloc[0]
    if pd.isna(found["low"]):
        return None
    cutoffs, test = policy_at(model, horizon).applied_to(cohort.patients)[0][0], TESTS[found["narrowed_by"]]
    if shown != horizon:
        cutoffs = default_cutoffs(model.outcome, shown, None)
    label = model.label if model.equation else by.equation.label
    reasons = _known_reasons(by, cohort.patients, shown, centre, bool(patient.in_si_units[0]))
    return PossibleRisks(label, shown, found["low"], found["high"], cutoffs, found["missing"], test, reasons)


def _known_reasons(
    model: Model, inputs: pd.DataFrame, horizon: Horizon, centre: FloatArray | None, si: bool
) -> tuple[Reason, ...]:
    """Typical values stand in for the missing inputs, and neither they nor the risk that they give is passed on."""
    fed = model.fed(inputs)
    missing = [name for name in model.predictors if np.isnan(numbers(fed, name)[0])]
    typical = fed.assign(**{name: plausible(name, fed).values[0] for name in missing})
    explanation = explain_patient(replace(predict(model, Cohort(typical)), centre=centre), 0, horizon, si)
    return tuple(each for each in explanation.contributions if each.feature not in missing)
