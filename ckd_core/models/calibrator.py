"""From a score to risks: link(risk) = intercept[horizon] + slope x score."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from scipy.special import expit, logit

from ckd_core.statistics.arrays import FloatArray
from ckd_core.statistics.follow_up import FollowUp, censoring_weights
from ckd_core.studies.horizons import Horizon

_LEAST_SLOPE = 1e-3


class Link(StrEnum):
    """The scale on which a model's contributions add up."""

    LOGIT = "logit"
    CLOGLOG = "cloglog"

    def risk(self, linear: FloatArray) -> FloatArray:
        return np.asarray(expit(linear) if self is Link.LOGIT else -np.expm1(-np.exp(linear)))

    def linear(self, risk: FloatArray) -> FloatArray:
        return np.asarray(logit(risk) if self is Link.LOGIT else np.log(-np.log1p(-risk)))


@dataclass(frozen=True)
class Calibrator:
    """The slope is positive and the intercepts rise with the horizon, so risks can never cross."""

    intercepts: tuple[float, ...]
    slope: float = 1.0
    link: Link = Link.LOGIT

    def risks(self, scores: FloatArray) -> FloatArray:
        """One row for each score and one column for each horizon."""
        return self.link.risk(np.add.outer(self.slope * scores, self.intercepts))


def fit_calibrator(scores: FloatArray, follow_up: FollowUp, horizons: Sequence[Horizon]) -> Calibrator:
    """Maximise the censoring-weighted likelihood of held-out scores over all horizons at once.

    Scores are on a log-odds scale, so the slope has a unit-variance prior at 1. That matters only with a
    handful of events, or when the scores separate the outcomes perfectly.
    """
    from scipy.optimize import minimize

    events = np.column_stack([follow_up.event_by(horizon.days) for horizon in horizons])
    weights = np.column_stack([censoring_weights(follow_up, horizon.days) for horizon in horizons])
    centre = float(scores.mean())
    centred = scores - centre

    def loss(parameters: FloatArray) -> tuple[float, FloatArray]:
        slope, steps = parameters[0], parameters[1:]
        linear = np.add.outer(slope * centred, np.cumsum(steps))
        residuals = weights * (expit(linear) - events)
        value = np.sum(weights * (np.logaddexp(0, linear) - events * linear)) + (slope - 1) ** 2 / 2
        by_slope = residuals.sum(axis=1) @ centred + slope - 1
        by_step = np.cumsum(residuals.sum(axis=0)[::-1])[::-1]
        return float(value), np.concatenate(([by_slope], by_step))

    rates = np.maximum.accumulate(((weights * events).sum(axis=0) + 0.5) / (weights.sum(axis=0) + 1))
    start = np.concatenate(([1.0], np.diff(logit(rates), prepend=0)))
    bounds = [(_LEAST_SLOPE, None), (None, None), *[(0, None)] * (len(horizons) - 1)]
    best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-13}).x
    return Calibrator(tuple((np.cumsum(best[1:]) - best[0] * centre).tolist()), float(best[0]))
