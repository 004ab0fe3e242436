"""When in one patient's history each code moved their risk."""

from dataclasses import dataclass

import numpy as np

from ckd_core.explain.contributions import contributions_by_period
from ckd_core.models.predictions import Predictions
from ckd_core.statistics.arrays import FloatArray

_SHOWN = 15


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
