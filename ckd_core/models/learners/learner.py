"""What every learner is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np

from ckd_core.clinical.kfre import Kfre
from ckd_core.features.matrix import Feature
from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray
from ckd_core.statistics.follow_up import FollowUp, censoring_weights


@dataclass(frozen=True)
class Sampling:
    """The weights of each patient in a sample that was drawn by outcome."""

    stands_for: FloatArray
    """How many patients: the inverse of the chance of being drawn."""
    weights: FloatArray
    """In learning, with the allowance for censoring."""


@dataclass(frozen=True)
class Examples:
    """The patients to learn from, and the longest horizon wanted. `values` is sparse if the learner asks."""

    values: FloatArray
    features: tuple[Feature, ...]
    follow_up: FollowUp
    horizon_days: float
    seed: int
    kept: bool = True
    """False for a fit that only tunes and calibrates others, and so never explains a patient."""
    case_weight: float = 1.0
    sampling: Sampling | None = None
    equations: tuple[Kfre, ...] = ()
    """The site's forms of KFRE, for a learner that starts from one. With none, any region's may serve."""

    @property
    def stands_for(self) -> FloatArray:
        return self.sampling.stands_for if self.sampling else np.ones(len(self.follow_up))

    @property
    def events(self) -> BoolArray:
        return self.follow_up.event_by(self.horizon_days)

    @cached_property
    def weights(self) -> FloatArray:
        weights = self.sampling.weights if self.sampling else censoring_weights(self.follow_up, self.horizon_days)
        return weights * np.where(self.events, self.case_weight, 1)

    def typical(self, columns: FloatArray) -> FloatArray:
        """Each column's mean, skipping gaps, among all whom the examples stand for. Explanations start from it."""
        totals, patients = self.stands_for @ columns, np.full(columns.shape[1], self.stands_for.sum())
        gappy = np.isnan(totals)
        totals[gappy] = self.stands_for @ np.nan_to_num(columns[:, gappy])
        patients[gappy] = self.stands_for @ ~np.isnan(columns[:, gappy])
        return np.asarray(totals / np.maximum(patients, 1))

    def keeping_back(self, one_in: int, random: np.random.Generator) -> tuple[IntArray, IntArray]:
        """Split the patients whose outcome is known: one in `one_in` to decide when to stop, and the rest.

        Both parts get their share of the events.
        """
        known = random.permutation(np.flatnonzero(self.weights > 0))
        known = known[np.argsort(self.events[known], kind="stable")]
        return known[::one_in], np.delete(known, np.s_[::one_in])

    @property
    def odds(self) -> float:
        """The odds of the outcome by the horizon, weighted for censoring. Half a patient each side keeps it finite."""
        weights, events = self.weights, self.events
        return float((weights[events].sum() + 0.5) / (weights[~events].sum() + 0.5))


class Scorer(Protocol):
    """A fitted log odds or log cumulative hazard; the calibrator makes risks of it.

    It includes its intercept, so that fits to different folds give scores that can be pooled.
    """

    def score(self, values: FloatArray) -> FloatArray: ...

    def contributions(self, values: FloatArray) -> FloatArray:
        """SHAP values: each row adds up to that patient's score less a constant.

        The constant is the mean score of the training patients, or of all whom a sample stands for. For a forest it
        is the score of their mean risk, and for a network the score of their mean input. CatBoost and the forest
        weight that mean as they do in learning.
        """
        ...

    def save(self, folder: Path) -> None: ...


@runtime_checkable
class KnowsItsError(Protocol):
    def standard_error(self, values: FloatArray) -> FloatArray:
        """The standard error of each patient's score."""
        ...


@dataclass(frozen=True)
class Learner:
    name: str
    label: str
    fit: Callable[[Examples], Sequence[Scorer]]
    """One scorer for each tuning setting, always in the same order; the runner chooses among them."""
    load: Callable[[Path], Scorer]
    needs_times: bool = False
    reads_sequences: bool = False
    available: Callable[[], bool] = field(default=lambda: True)
    """False where its library is an extra that is not installed."""
    learns_sparsely: bool = False
    """It takes `FeatureMatrix.compact` to learn from, so a large cohort is never made dense."""
    from_equation: bool = False
    """Its one score is already the log odds at the longest horizon. Calibrating that would only add noise."""
