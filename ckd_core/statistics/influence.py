"""Measures of accuracy with their standard errors, by influence functions instead of resampling.

A patient's influence is about how far the measure would fall without them. The standard error is √Σ influence², and
subtracting two models' influences gives a paired comparison. Censoring weights count as known, which makes the Brier
score's interval somewhat wide.
"""

import math
from dataclasses import dataclass

import numpy as np

from ckd_core.statistics.arrays import FloatArray
from ckd_core.statistics.follow_up import FollowUp, weighted_outcomes
from ckd_core.statistics.significance import Z_95

_EXTREME_RISK = 1e-9
_NEWTON_STEPS = 50


@dataclass(frozen=True, eq=False)
class Figure:
    """A measure's `value`, and each patient's `influence`: about how far the value would fall without them."""

    value: float
    influence: FloatArray

    def __sub__(self, other: "Figure") -> "Figure":
        """The paired difference of two figures, which must be for the same patients in the same order."""
        return Figure(self.value - other.value, self.influence - other.influence)

    @property
    def standard_error(self) -> float:
        return float(np.linalg.norm(self.influence))

    @property
    def p_value(self) -> float:
        """The two-sided p-value against a true value of 0. For a difference of AUCs, this is DeLong's test."""
        error = self.standard_error
        return math.erfc(abs(self.value) / error / math.sqrt(2)) if error else float(not self.value)

    def interval(self) -> tuple[float, float, float]:
        """The value and its 95% interval, whose ends are NaN where there is no spread to measure."""
        reach = Z_95 * self.standard_error if self.standard_error > 1e-12 else math.nan
        return self.value, self.value - reach, self.value + reach

    def share_interval(self) -> tuple[float, float, float]:
        """As `interval`, for a value between 0 and 1. It is symmetric in the logit, so its ends stay in that range."""
        value, low, _ = self.interval()
        if math.isnan(low):
            return value, math.nan, math.nan
        stretch = math.exp((value - low) / (value * (1 - value)))
        return value, value / (value + (1 - value) * stretch), value / (value + (1 - value) / stretch)


UNKNOWN = Figure(math.nan, np.array([math.nan]))


def auc_figure(risk: FloatArray, follow_up: FollowUp, horizon_days: float) -> Figure:
    """The chance that a patient with the outcome by the horizon has a higher risk than one without.

    AUC = the weighted share of (case, other) pairs in which the case's risk is higher; a tie counts half. The weights
    are for censoring, and those who died first are among the others (Blanche 2013).
    """
    event, weights = weighted_outcomes(follow_up, horizon_days)
    position = np.unique(risk, return_inverse=True)[1]
    cases, controls = (np.bincount(position, weights * who) for who in (event, ~event))
    pairs = cases.sum() * controls.sum()
    if np.isnan(risk).any() or not pairs > 0:
        return UNKNOWN
    below, above = np.cumsum(controls) - controls / 2, cases.sum() - np.cumsum(cases) + cases / 2
    area = float(cases @ below / pairs)
    excess = np.where(event, below[position] - area * controls.sum(), above[position] - area * cases.sum())
    return Figure(area, weights * excess / pairs)


def brier_figure(risk: FloatArray, follow_up: FollowUp, horizon_days: float) -> Figure:
    """How far risks are from what happened: the mean of weight × (outcome − risk)² (Graf 1999). Lower is better."""
    event, weights = weighted_outcomes(follow_up, horizon_days)
    return _mean((event - risk) ** 2, weights) if len(risk) else UNKNOWN


def ipa_figure(risk: FloatArray, follow_up: FollowUp, horizon_days: float) -> Figure:
    """The index of prediction accuracy: the share of the error of one risk for all that the model removes.

    IPA = 1 − Brier score / that of giving everyone the overall risk (Kattan and Gerds 2018). 0 is useless, and 1 is
    perfect.
    """
    event, weights = weighted_outcomes(follow_up, horizon_days)
    if not weights[event].sum() * weights[~event].sum() > 0:
        return UNKNOWN
    model, null = (_mean((event - each) ** 2, weights) for each in (risk, np.mean(weights * event)))
    ratio = model.value / null.value
    return Figure(1 - ratio, (ratio * null.influence - model.influence) / null.value)


def calibration_slope(risk: FloatArray, follow_up: FollowUp, horizon_days: float) -> Figure:
    """Whether risks are spread rightly: 1 if so, under 1 if they are too extreme, and over 1 if too alike.

    It is b in logit P(outcome) = a + b × logit(risk), a logistic regression weighted for censoring. `UNKNOWN` where
    that has no finite fit.
    """
    event, weights = weighted_outcomes(follow_up, horizon_days)
    bounded = np.clip(risk, _EXTREME_RISK, 1 - _EXTREME_RISK)
    logit = np.log(bounded / (1 - bounded))
    cases, others = (logit[who & (weights > 0)] for who in (event, ~event))
    if not (len(cases) and len(others) and cases.min() < others.max() and others.min() < cases.max()):
        return UNKNOWN
    design, fit = np.column_stack([np.ones(len(risk)), logit - logit.mean()]), np.zeros(2)
    for _ in range(_NEWTON_STEPS):
        chance = (1 + np.tanh(design @ fit / 2)) / 2
        information = design.T * (weights * chance * (1 - chance)) @ design
        influence = np.linalg.pinv(information) @ (design.T * (weights * (event - chance)))
        step = influence.sum(axis=1)
        fit += step
        if np.abs(step).max() < 1e-8:
            return Figure(float(fit[1]), influence[1])
    return UNKNOWN


def _mean(losses: FloatArray, weights: FloatArray) -> Figure:
    mean = float(np.mean(weights * losses))
    return Figure(mean, weights * (losses - mean) / len(losses))
