"""One fitted score, and the calibrator that makes risks of it: link(risk) = intercept[horizon] + slope × score."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter
from scipy.sparse import csr_array
from scipy.special import expit, logit

from ckd_core.features.matrix import Feature, FeatureRows
from ckd_core.models.learners.learner import KnowsItsError, Learner, Scorer
from ckd_core.statistics.arrays import FloatArray, IntArray
from ckd_core.statistics.follow_up import FollowUp, censoring_weights
from ckd_core.studies.horizons import Horizon

_LEAST_SLOPE = 1e-3
_ROWS_AT_ONCE = 20_000
MOST_DENSE_FEATURES = 2_000
"""A series with more parts than this is never made dense, so only a learner of sequences can read it."""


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
    """Turns scores into risks: link(risk) = the horizon's intercept + slope × score.

    The slope is positive and the intercepts rise with the horizon, so ranks are kept and no risk falls with time.
    """

    intercepts: tuple[float, ...]
    slope: float = 1.0
    link: Link = Link.LOGIT

    def risks(self, scores: FloatArray) -> FloatArray:
        """One row for each score and one column for each horizon."""
        return self.link.risk(np.add.outer(self.slope * scores, self.intercepts))


def fit_calibrator(
    scores: FloatArray, follow_up: FollowUp, horizons: Sequence[Horizon], stands_for: FloatArray | float = 1.0
) -> Calibrator:
    """The calibrator that makes held-out scores agree best with what happened: logistic recalibration.

    It maximises the censoring-weighted likelihood over all horizons at once.

    Scores are on a log-odds scale, so the slope has a unit-variance prior at 1. That matters only with a handful of
    events, or when the scores separate the outcomes perfectly.
    """
    from scipy.optimize import minimize

    events = np.column_stack([follow_up.event_by(horizon.days) for horizon in horizons])
    weights = np.column_stack(
        [stands_for * censoring_weights(follow_up, horizon.days, stands_for) for horizon in horizons]
    )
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


def shift_to_earlier_horizons(
    scores: FloatArray, follow_up: FollowUp, horizons: Sequence[Horizon], stands_for: FloatArray | float = 1.0
) -> Calibrator:
    """A calibrator for scores that are already the log odds at the longest horizon.

    Each earlier horizon's intercept is the shift that makes its expected events equal its observed ones.
    """
    from scipy.optimize import brentq

    def shift(days: float) -> float:
        weights = stands_for * censoring_weights(follow_up, days, stands_for)
        events = max(weights @ follow_up.event_by(days), 0.5)
        return float(brentq(lambda by: weights @ expit(scores + by) - events, -50, 50))

    shifts = [*(shift(horizon.days) for horizon in horizons[:-1]), 0.0]
    return Calibrator(tuple(np.minimum.accumulate(shifts[::-1])[::-1].tolist()))


_STORED = TypeAdapter(tuple[tuple[Feature, ...], Calibrator])


def too_wide(features: Sequence[Feature]) -> bool:
    return sum(feature.period is not None for feature in features) > MOST_DENSE_FEATURES


def in_batches(matrix: FeatureRows, rows: IntArray, features: Sequence[Feature]) -> Iterator[FloatArray]:
    for batch in np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1):
        yield (
            matrix.of_rows(batch).compact(np.arange(len(batch)), features)
            if too_wide(features)
            else matrix.dense(batch, features)
        )


def floored(values: FloatArray, features: Sequence[Feature]) -> FloatArray:
    """The values, dense or sparse, with any that is under its feature's floor raised to it."""
    if all(feature.floor is None for feature in features):
        return values
    floors = np.array([-np.inf if feature.floor is None else feature.floor for feature in features])
    if isinstance(values, csr_array):
        raised: FloatArray = csr_array(
            (np.maximum(values.data, floors[values.indices]), values.indices, values.indptr), values.shape
        )
        return raised
    return np.asarray(np.maximum(values, floors))


@dataclass(frozen=True, eq=False)
class Learnt:
    """A learner's scorer, with the same floors applied to its inputs as in training.

    A stored one is loaded at first use, so that a page of cached risks need not wait for its library.
    """

    features: tuple[Feature, ...]
    source: Scorer | Callable[[], Scorer]

    def score(self, values: FloatArray) -> FloatArray:
        return self.scorer.score(floored(values, self.features))

    def contributions(self, values: FloatArray) -> FloatArray:
        return self.scorer.contributions(floored(values, self.features))

    def save(self, folder: Path) -> None:
        self.scorer.save(folder)

    @cached_property
    def scorer(self) -> Scorer:
        return self.source() if callable(self.source) else self.source


@dataclass(frozen=True, eq=False)
class Fit:
    """One fitted model: the features that it reads, their score, and the calibrator that makes risks of the score."""

    features: tuple[Feature, ...]
    scorer: Scorer
    calibrator: Calibrator

    def risks(self, matrix: FeatureRows, rows: IntArray) -> FloatArray:
        """The given patients' risks, one column for each horizon."""
        return self.calibrator.risks(self.scores(matrix, rows))

    def scores(self, matrix: FeatureRows, rows: IntArray) -> FloatArray:
        return np.concatenate([self.scorer.score(values) for values in in_batches(matrix, rows, self.features)])

    def standard_errors(self, values: FloatArray) -> FloatArray | None:
        """The standard error of each patient's link(risk). None for a learner that has no sound estimate of it."""
        if isinstance(self.scorer, Learnt) and isinstance(own := self.scorer.scorer, KnowsItsError):
            return self.calibrator.slope * own.standard_error(floored(values, self.features))
        return None

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        (folder / "fit.json").write_bytes(_STORED.dump_json((self.features, self.calibrator)))
        self.scorer.save(folder)

    @classmethod
    def load(cls, folder: Path, learner: Learner) -> "Fit":
        features, calibrator = _STORED.validate_json((folder / "fit.json").read_bytes())
        return cls(features, Learnt(features, partial(learner.load, folder)), calibrator)
