"""One patient's risk as a starting point and a list of reasons that add up to it."""

from dataclasses import dataclass
from math import isnan

import numpy as np
import pandas as pd

from ckd_core.errors import Refused
from ckd_core.explain.contributions import contributions_in_fold, fold_vectors
from ckd_core.features.feature import Feature, Scale
from ckd_core.models.calibrator import Link
from ckd_core.models.predictions import Predictions
from ckd_core.statistics.arrays import IntArray
from ckd_core.studies.horizons import Horizon

_ESTIMATED_FROM = {
    "creatinine": "from creatinine",
    "pcr": "estimated from PCR",
    "dipstick": "estimated from dipstick",
}
_MEASURES = {"egfr": "egfr", "acr_mg_g": "acr"}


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


def explain_patient(predictions: Predictions, row: int, horizon: Horizon) -> RiskExplanation:
    if not predictions.scored[row]:
        raise Refused(f"This patient has no risk to explain. {predictions.not_scored[row]}.")
    fold = int(predictions.folds[row])
    fit = predictions.model.fit_of(fold)
    found = contributions_in_fold(predictions, np.array([row]), fold)
    intercept = fit.calibrator.intercepts[predictions.model.horizons.index(horizon)]
    linear = intercept + fit.calibrator.slope * fit.scores(predictions.matrix, np.array([row]))[0]
    patient = predictions.cohort.patients.iloc[row]
    grouped: dict[str, list[tuple[Feature, float, float]]] = {}
    for part in zip(found.features, found.values[0].tolist(), found.contributions[0].tolist(), strict=True):
        grouped.setdefault(part[0].group or part[0].name, []).append(part)
    reasons = [_reason(parts, patient) for parts in grouped.values()]
    own_centre = predictions.model.is_equation and predictions.centre is None
    return RiskExplanation(
        risk=float(predictions.risk(horizon)[row]),
        link=fit.calibrator.link,
        base=float(linear - found.contributions.sum()),
        reference="The equation's average patient" if own_centre else "A typical patient",
        contributions=tuple(sorted(reasons, key=lambda reason: -abs(reason.contribution))),
    )


def main_reasons(predictions: Predictions, rows: IntArray) -> list[str]:
    """For each patient, in words, what raises their risk the most; empty if nothing does, or they have no risk."""
    reasons = dict.fromkeys(rows.tolist(), "")
    scored = rows[predictions.scored[rows]]
    for fold in np.unique(predictions.folds[scored]):
        members = scored[predictions.folds[scored] == fold]
        found = fold_vectors(contributions_in_fold(predictions, members, int(fold)))
        for at, (row, place) in enumerate(zip(members.tolist(), found.contributions.argmax(axis=1), strict=True)):
            if found.contributions[at, place] > 0:
                reasons[row] = describe(
                    found.features[place], found.values[at, place], predictions.cohort.patients.iloc[row]
                )
    return list(reasons.values())


def _reason(parts: list[tuple[Feature, float, float]], patient: pd.Series) -> Reason:
    """One feature, or one group of them, from each one's value and contribution."""
    feature, value, _ = parts[0]
    total = sum(contribution for *_, contribution in parts)
    if not feature.group:
        kind, known = (UnrecordedReason, None) if isnan(value) else (Reason, value)
        return kind(feature.name, feature.label, known, total, describe(feature, value, patient))
    if feature.scale is Scale.VECTOR:
        return Reason(feature.name, feature.group, None, total, feature.group)
    name, level = feature.name.partition("=")[0], next((each.label for each, held, _ in parts if held == 1), None)
    if level is None:
        return UnrecordedReason(name, feature.group, None, total, f"{feature.group}: not recorded")
    return Reason(name, feature.group, None, total, level)


def describe(feature: Feature, value: float, patient: pd.Series) -> str:
    """A patient's value in words, with a bound shown as typed and an estimate called one."""
    text = feature.describe(value)
    if measure := _MEASURES.get(feature.name):
        if isinstance(typed := patient.get(f"{measure}_typed"), str):
            text = f"{feature.label}: {typed} as reported"
        if source := _ESTIMATED_FROM.get(patient.get(f"{measure}_source")):
            text += f", {source}"
    return text
