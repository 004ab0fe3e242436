"""How a patient's risk would change with other results, how it has changed, and their risk of each next stage."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import isnan

import numpy as np
import pandas as pd

from ckd_core.clinical.results import derive_acr, derive_egfr
from ckd_core.clinical.units import PLAUSIBLE
from ckd_core.errors import Refused
from ckd_core.explain.contributions import Contributions, over_periods
from ckd_core.features.matrix import Feature, FeatureMatrix, Scale
from ckd_core.models.model import Model, Predictions
from ckd_core.statistics.arrays import FloatArray
from ckd_core.studies.horizons import Horizon

_LEAST_SHIFT = 0.02


@dataclass(frozen=True)
class Measured:
    """An input that can be measured again. `test` is its name among the cohort's columns."""

    test: str
    feature: Feature
    value: float


@dataclass(frozen=True)
class InputChange:
    """One feature's change between two scorings, and its effect on the model's own scale."""

    before: str
    after: str
    effect: float


def measured_inputs(predictions: Predictions, row: int) -> list[Measured]:
    features = predictions.model.fit_of(int(predictions.folds[row])).features
    values = predictions.matrix.dense(np.array([row]), features)[0].tolist()
    found: dict[str, Measured] = {}
    for feature, value in zip(features, values, strict=True):
        test = _test_of(feature)
        is_test = test in PLAUSIBLE and test not in ("age", "dipstick", "smoking") and feature.scale is not Scale.FLAG
        if is_test and not isnan(value):
            found.setdefault(test, Measured(test, feature, value))
    return list(found.values())


def what_if(predictions: Predictions, row: int, horizon: Horizon, changed: Mapping[str, float]) -> float:
    """The patient's risk if these tests had other results. It refuses values outside the model's population."""
    model, fit = predictions.model, predictions.model.fit_of(int(predictions.folds[row]))
    patient = predictions.cohort.patients.iloc[[row]].drop(columns=["egfr_typed", "acr_typed"], errors="ignore")
    if "egfr" in changed:
        patient = patient.assign(egfr_source="supplied")
    changed = _with_derived(patient, changed)
    patient = model.fed(patient.assign(**changed).reset_index(drop=True))
    if model.is_equation:
        changed["egfr"] = float(patient["egfr"][0])
    if why := model.population.why_not(patient)[0]:
        raise Refused(f"The model gives no risk for such a patient. {why}.")
    values = predictions.matrix.dense(np.array([row]), fit.features)
    values[0] = [changed.get(_test_of(feature), value) for feature, value in zip(fit.features, values[0], strict=True)]
    return float(fit.calibrator.risks(fit.scorer.score(values))[0, model.horizons.index(horizon)])


def shifts(now: Predictions, row: int, then: Predictions, row_then: int, si: bool = False) -> list[InputChange]:
    """The inputs that changed enough to matter, largest effect first."""
    fit = now.model.fit_of(int(now.folds[row]))
    values = np.vstack([each.matrix.dense(np.array([at]), fit.features) for each, at in ((then, row_then), (now, row))])
    both = over_periods(Contributions(fit.features, values, fit.scorer.contributions(values)))
    effects = fit.calibrator.slope * np.diff(both.contributions, axis=0)[0]
    found = (
        InputChange(feature.describe(before, si), feature.describe(after, si), effect)
        for feature, before, after, effect in zip(both.features, *both.values.tolist(), effects.tolist(), strict=True)
    )
    moved = [shift for shift in found if shift.before != shift.after and abs(shift.effect) >= _LEAST_SHIFT]
    return sorted(moved, key=lambda shift: -abs(shift.effect))


def _with_derived(patient: pd.DataFrame, changed: Mapping[str, float]) -> dict[str, float]:
    """An eGFR that was computed, or an ACR that was estimated, follows the test that it came from."""
    other, follows = patient.assign(**changed), {}
    for test, source, (column, value), derive in (
        ("egfr", "creatinine_mg_dl", ("egfr_source", "creatinine"), derive_egfr),
        ("acr_mg_g", "pcr_mg_g", ("acr_source", "pcr"), derive_acr),
    ):
        if source in changed and test not in changed and str(patient.iloc[0].get(column)) == value:
            other[test] = np.nan
        elif test not in changed:
            continue
        derive(other)
        follows[test] = float(other[test].iloc[0])
    return {**changed, **follows}


def _test_of(feature: Feature) -> str:
    return feature.name.removeprefix("lab:").removesuffix(":last")


@dataclass(frozen=True, eq=False)
class NextStages:
    """`risks` has a row for each threshold still ahead, highest first; NaN where no model applies."""

    thresholds: tuple[int, ...]
    horizons: tuple[Horizon, ...]
    risks: FloatArray
    egfr: float
    why_none: str | None
    source: str
    synthetic: bool


def stage_risks(
    models: Mapping[tuple[int, Horizon], Model],
    thresholds: tuple[int, ...],
    horizons: tuple[Horizon, ...],
    patients: pd.DataFrame,
    matrix: FeatureMatrix,
    row: int,
) -> FloatArray:
    patient, risks = patients.iloc[[row]].reset_index(drop=True), np.full((len(thresholds), len(horizons)), np.nan)
    for down, across in np.ndindex(risks.shape):
        model = models.get((thresholds[down], horizons[across]))
        if model and model.population.why_not(patient)[0] is None:
            risks[down, across] = model.final.risks(matrix, np.array([row]))[0, 0]
    return in_order(risks)


def in_order(risks: FloatArray) -> FloatArray:
    """Raise risks so that none falls as the horizon grows, or rises as the threshold gets lower. NaN stays NaN."""
    raised = np.fmax.accumulate(np.fmax.accumulate(risks, axis=1)[::-1], axis=0)[::-1]
    return np.where(np.isnan(risks), np.nan, raised)
