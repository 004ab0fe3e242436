"""One patient's risk: the reasons that add up to it, when in their history those lie, and how sure it is."""

from dataclasses import dataclass, replace
from math import isnan

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ckd_core.clinical.egfr import CREATININE_2009
from ckd_core.clinical.units import MG_G_PER_MG_MMOL
from ckd_core.errors import Refused
from ckd_core.explain.contributions import contributions_by_period, contributions_in_fold
from ckd_core.features.matrix import Feature, Scale, figure
from ckd_core.models.fit import Link
from ckd_core.models.model import Predictions
from ckd_core.statistics.arrays import FloatArray
from ckd_core.studies.horizons import Horizon

_ESTIMATED_FROM = {
    "creatinine": "from creatinine",
    "cystatin": "from cystatin C",
    "pcr": "estimated from PCR",
    "dipstick": "estimated from dipstick",
}
_MEASURES = {"egfr": "egfr", "acr_mg_g": "acr"}
_SHOWN = 15
# KDIGO 2024, practice points 2.1.3 and 2.1.5: larger changes than these exceed the expected variability.
_REPEAT_RATIOS = {"egfr": 1.2, "acr_mg_g": 2.0}


@dataclass(frozen=True)
class Reason:
    feature: str
    label: str
    value: float | None
    contribution: float
    text: str


class UnrecordedReason(Reason):
    """An input that the patient's record lacks."""


@dataclass(frozen=True)
class RiskExplanation:
    """link(risk) = base + the contributions, which are listed largest first."""

    risk: float
    link: Link
    base: float
    reference: str
    """Whose risk `base` is."""
    contributions: tuple[Reason, ...]


def explain_patient(predictions: Predictions, row: int, horizon: Horizon, si: bool = False) -> RiskExplanation:
    """`si` words the reasons in SI units. Their values stay in the stored ones."""
    if not predictions.scored[row]:
        raise Refused(f"This patient has no risk to explain. {predictions.not_scored[row]}.")
    fold = int(predictions.folds[row])
    fit = predictions.model.fit_of(fold)
    found = contributions_in_fold(predictions, np.array([row]), fold)
    intercept = fit.calibrator.intercepts[predictions.model.horizons.index(horizon)]
    linear = intercept + fit.calibrator.slope * fit.scores(predictions.matrix, np.array([row]))[0]
    patient = predictions.cohort.patients.iloc[row]
    grouped: dict[str, list[tuple[Feature, float, float]]] = {}
    equation = predictions.model.equation
    required = equation.required(predictions.cohort.patients.iloc[[row]]) if equation else {}
    # An input that this patient does not need, such as HbA1c without diabetes, is part of what diabetes does.
    unneeded = {name for name, needed in required.items() if not needed[0]}
    parts = zip(found.features, found.values[0].tolist(), found.contributions[0].tolist(), strict=True)
    for part in sorted(parts, key=lambda part: part[0].name in unneeded):
        grouped.setdefault("diabetes" if part[0].name in unneeded else part[0].group or part[0].name, []).append(part)
    reasons: dict[str, Reason] = {}
    for reason in (_reason(each, patient, si) for each in grouped.values()):
        # A column and a block of features may both say "Heart failure: yes", which is one reason.
        same = reasons.get(reason.text)
        reasons[reason.text] = replace(same, contribution=same.contribution + reason.contribution) if same else reason
    own_centre = predictions.model.is_equation and predictions.centre is None
    return RiskExplanation(
        risk=float(predictions.risk(horizon)[row]),
        link=fit.calibrator.link,
        base=float(linear - found.contributions.sum()),
        reference="The equation's average patient" if own_centre else "A typical patient",
        contributions=tuple(sorted(reasons.values(), key=lambda reason: -abs(reason.contribution))),
    )


def _reason(parts: list[tuple[Feature, float, float]], patient: pd.Series, si: bool) -> Reason:
    """One feature, or one group of them, from each one's value and contribution."""
    feature, value, _ = parts[0]
    total = sum(contribution for *_, contribution in parts)
    if not feature.group:
        kind, known = (UnrecordedReason, None) if isnan(value) else (Reason, value)
        return kind(feature.name, feature.label, known, total, describe(feature, value, patient, si))
    if feature.scale is Scale.VECTOR:
        return Reason(feature.name, feature.group, None, total, feature.group)
    name, level = feature.name.partition("=")[0], next((each.label for each, held, _ in parts if held == 1), None)
    if level is None:
        return UnrecordedReason(name, feature.group, None, total, f"{feature.group}: not recorded")
    return Reason(name, feature.group, None, total, level)


def describe(feature: Feature, value: float, patient: pd.Series, si: bool = False) -> str:
    """A patient's value in words, with a bound shown as typed and an estimate called one."""
    text = feature.describe(value, si)
    if feature.name == "acr_mg_g" and str(patient.get("acr_unit")) == "mg/mmol" and not isnan(value):
        text = f"{feature.label}: {figure(value / MG_G_PER_MG_MMOL)} mg/mmol"
    if measure := _MEASURES.get(feature.name):
        if isinstance(typed := patient.get(f"{measure}_typed"), str):
            text = f"{feature.label}: {typed} as reported"
        if source := _ESTIMATED_FROM.get(patient.get(f"{measure}_source")):
            text += f", {source}"
    if feature.name == "egfr" and str(patient.get("egfr_equation")) == CREATININE_2009.label:
        text += f" by {CREATININE_2009.label}"
    return text


@dataclass(frozen=True, eq=False)
class CodesOverTime:
    """A row for each of the codes that matter most, and a column for each period, the latest first."""

    labels: tuple[str, ...]
    counts: FloatArray
    contributions: FloatArray
    window_days: int


def codes_over_time(predictions: Predictions, row: int) -> CodesOverTime | None:
    """Of the codes that the patient has. None if they have none, or no risk, or if the model reads no series."""
    fold = int(predictions.folds[row])
    features = predictions.model.fit_of(fold).features
    series = np.flatnonzero([each.period is not None for each in features])
    if not (len(series) and predictions.scored[row]):
        return None
    found, firsts = contributions_by_period(predictions, np.array([row]), fold), [f for f in features if f.period == 0]
    counts, contributions = (each[0, series].reshape(len(firsts), -1) for each in (found.values, found.contributions))
    held = np.flatnonzero(counts.any(axis=1))
    shown = held[np.argsort(-np.abs(contributions[held]).sum(axis=1), kind="stable")[:_SHOWN]]
    labels = tuple(firsts[place].label for place in shown)
    return CodesOverTime(labels, counts[shown], contributions[shown], firsts[0].window_days or 0) if labels else None


@dataclass(frozen=True)
class RiskRange:
    low: float
    high: float
    meaning: str


def risk_range(predictions: Predictions, row: int, horizon: Horizon) -> RiskRange | None:
    """For a local model, a 95% interval from its coefficients' covariance. The other learners have none.

    An equation publishes no covariances, so its range is how far repeating the two tests could move it.
    """
    model, fit = predictions.model, predictions.model.fit_of(int(predictions.folds[row]))
    values, link = predictions.matrix.dense(np.array([row]), fit.features), fit.calibrator.link
    if model.is_equation:
        repeated = values * [_REPEAT_RATIOS.get(feature.name, 1.0) for feature in fit.features]
        margin = np.linalg.norm(fit.scorer.contributions(repeated) - fit.scorer.contributions(values))
        margin, meaning = margin * fit.calibrator.slope, "if eGFR and ACR were repeated"
    elif (errors := fit.standard_errors(values)) is not None:
        margin, meaning = ndtri(0.975) * errors[0], "95% interval"
    else:
        return None
    linear = link.linear(np.minimum(predictions.risk(horizon)[[row]], 1 - 1e-12))
    low, high = link.risk(linear + np.array([-margin, margin]))
    return RiskRange(float(low), float(high), meaning)
