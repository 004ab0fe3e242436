"""How well risks predict the outcome by a horizon.

Patients lost earlier are allowed for by censoring weights, and death is a non-event. A figure that the data
cannot give is NaN.
"""

import math

import numpy as np
import pandas as pd

from ckd_core.statistics.arrays import FloatArray, IntArray
from ckd_core.statistics.curves import Timeline, risk_at
from ckd_core.statistics.follow_up import FollowUp, weighted_outcomes
from ckd_core.statistics.influence import auc_figure, brier_figure, ipa_figure


def observed_risk(follow_up: FollowUp, horizon_days: float) -> float:
    """The share who have the outcome by the horizon and before death (Aalen-Johansen)."""
    estimate = risk_at(Timeline.of(follow_up).count_all(), horizon_days)
    return estimate.risk if estimate else math.nan


def auc(risk: FloatArray, follow_up: FollowUp, horizon_days: float) -> float:
    """The chance that a patient with the outcome has a higher risk than one without; a tie counts half."""
    return auc_figure(risk, follow_up, horizon_days).value


def brier_score(risk: FloatArray, follow_up: FollowUp, horizon_days: float) -> float:
    """The mean squared gap between risk and outcome (Graf 1999). Lower is better."""
    return brier_figure(risk, follow_up, horizon_days).value


def index_of_prediction_accuracy(risk: FloatArray, follow_up: FollowUp, horizon_days: float) -> float:
    """How much better the risks are than one overall risk for everyone: 0 is no better, and 1 is perfect.

    IPA = 1 − Brier score / that of giving everyone the overall risk (Kattan and Gerds 2018).
    """
    return ipa_figure(risk, follow_up, horizon_days).value


def log_losses(
    risk: FloatArray, follow_up: FollowUp, horizon_days: float, stands_for: FloatArray | float = 1.0
) -> FloatArray:
    """How surprising each patient's outcome was: −weight × ln(the chance that the model gave it). Lower is better.

    Their mean is the log loss. The spread of two models' differences gives the standard error of their gap.
    """
    event, weights = weighted_outcomes(follow_up, horizon_days, stands_for)
    chance = np.where(event, risk, 1 - risk)
    return np.asarray(-weights * np.log(np.maximum(chance, np.finfo(float).eps)))


def calibration_bins(risk: FloatArray, follow_up: FollowUp, horizon_days: float, bins: int = 10) -> pd.DataFrame:
    """Mean predicted against observed risk, with its 95% interval, in groups of about equal size.

    Equal risks stay together, so there may be fewer groups than `bins`. Patients with no risk are in none.
    """
    scored = ~np.isnan(risk)
    risk, follow_up = risk[scored], follow_up[scored]
    edges = np.quantile(risk, np.arange(1, bins) / bins) if len(risk) else np.empty(0)
    return calibration_groups(risk, follow_up, horizon_days, np.searchsorted(edges, risk, side="left"))


def calibration_groups(risk: FloatArray, follow_up: FollowUp, horizon_days: float, group: IntArray) -> pd.DataFrame:
    """As `calibration_bins`, for groups numbered from 0."""
    reaches = bool(follow_up.followed_to(horizon_days).any())
    rows = []
    for number, counts in enumerate(Timeline.of(follow_up).count(group, int(group.max(initial=0)) + 1)):
        if counts.patients:
            seen = risk_at(counts, horizon_days, reaches)
            observed = (seen.risk, seen.low, seen.high) if seen else (math.nan,) * 3
            rows.append((counts.patients, risk[group == number].mean(), *observed))
    return pd.DataFrame(rows, columns=["n", "predicted", "observed", "low", "high"])
