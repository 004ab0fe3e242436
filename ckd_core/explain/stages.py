"""When one patient is likely to reach each next stage, from a model for each threshold and horizon."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ckd_core.features.matrix import FeatureMatrix
from ckd_core.models.model import Model
from ckd_core.statistics.arrays import FloatArray
from ckd_core.studies.horizons import Horizon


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
    """Running maxima: risk never falls along a row, and never rises down a column. Gaps stay gaps."""
    raised = np.fmax.accumulate(np.fmax.accumulate(risks, axis=1)[::-1], axis=0)[::-1]
    return np.where(np.isnan(risks), np.nan, raised)
