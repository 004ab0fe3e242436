"""Plain logistic regression with a lasso or ridge penalty, as the published studies use it."""

import threading
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ckd_core.features.feature import Scale
from ckd_core.models.learners.learner import Examples, Learner
from ckd_core.statistics.arrays import BoolArray, FloatArray

# Shares of the penalty that would leave no feature in a lasso, as glmnet chooses them.
_LASSO_SHARES = (0.5, 0.25, 0.12, 0.05, 0.02)
_RIDGE_PER_EVENT = (10.0, 2.0, 0.4, 0.08, 0.015)
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True, eq=False)
class LinearScorer:
    """A missing value adds nothing, as if it were the training mean."""

    skewed: BoolArray
    means: FloatArray
    coefficients: FloatArray
    intercept: float

    def score(self, values: FloatArray) -> FloatArray:
        return np.asarray(self.intercept + self.contributions(values).sum(axis=1))

    def contributions(self, values: FloatArray) -> FloatArray:
        return np.asarray(np.nan_to_num(straightened(values, self.skewed) - self.means) * self.coefficients)

    def save(self, folder: Path) -> None:
        np.savez(folder / "linear.npz", **vars(self))


def straightened(values: FloatArray, skewed: BoolArray) -> FloatArray:
    return np.where(skewed, np.log1p(np.maximum(values, 0)), values) if skewed.any() else values


def _fit(examples: Examples, lasso: bool) -> list[LinearScorer]:
    from sklearn.linear_model import LogisticRegression

    skewed = np.array([feature.scale in (Scale.LOG, Scale.COUNT) for feature in examples.features])
    values = straightened(examples.values, skewed)
    means = np.nansum(values, axis=0) / np.maximum(np.sum(~np.isnan(values), axis=0), 1)
    centred = np.nan_to_num(values - means)
    spread = np.where(centred.std(axis=0) > 1e-9, centred.std(axis=0), np.inf)
    known = examples.weights > 0
    design, events, weights = (centred / spread)[known], examples.events[known], examples.weights[known]
    if lasso:
        strongest = np.abs((weights * (events - np.average(events, weights=weights))) @ design).max()
        penalties = [share * max(strongest, 1e-6) for share in _LASSO_SHARES]
        # liblinear penalises the intercept too, unless its column is made large.
        regression = LogisticRegression(
            l1_ratio=1, solver="liblinear", intercept_scaling=30, tol=1e-3, random_state=examples.seed
        )
    else:
        penalties = [share * events.sum() for share in _RIDGE_PER_EVENT]
        regression = LogisticRegression(solver="newton-cholesky", warm_start=True)
    scorers = []
    for penalty in penalties:
        # liblinear draws on one random generator for the whole process.
        with _ONE_AT_A_TIME if lasso else nullcontext():
            regression.set_params(C=1 / penalty).fit(design, events, sample_weight=weights)
        scorers.append(LinearScorer(skewed, means, regression.coef_[0] / spread, float(regression.intercept_[0])))
    return scorers


def _load(folder: Path) -> LinearScorer:
    with np.load(folder / "linear.npz") as stored:
        return LinearScorer(stored["skewed"], stored["means"], stored["coefficients"], float(stored["intercept"]))


LASSO = Learner("lasso", "Lasso logistic regression", partial(_fit, lasso=True), _load)
RIDGE = Learner("ridge", "Ridge logistic regression", partial(_fit, lasso=False), _load)
