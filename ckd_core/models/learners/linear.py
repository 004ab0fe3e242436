"""Plain logistic regression with a lasso or ridge penalty, as the published studies use it."""

import threading
import warnings
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ckd_core.features.matrix import Feature, Scale
from ckd_core.models.learners.learner import Examples
from ckd_core.statistics.arrays import BoolArray, FloatArray

# Shares of the penalty that would leave no feature in a lasso, as glmnet chooses them.
_LASSO_SHARES = (0.5, 0.25, 0.12, 0.05, 0.02)
_RIDGE_PER_EVENT = (10.0, 2.0, 0.4, 0.08, 0.015)
_ONE_AT_A_TIME = threading.Lock()
# A weak lasso on outcomes that are all but separated has no optimum to reach. It is judged on held-out patients like
# any other setting. The filter is set once, as `catch_warnings` is not safe among threads.
warnings.filterwarnings("ignore", "Liblinear failed to converge")


@dataclass(frozen=True, eq=False)
class LinearScorer:
    """Log odds = intercept + Σ coefficient × (value − training mean). A missing value adds nothing."""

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


def skewed_features(features: Sequence[Feature]) -> BoolArray:
    return np.array([feature.scale in (Scale.LOG, Scale.COUNT) for feature in features], dtype=bool)


class Regression:
    """Some examples, centred and scaled once, to be fitted under several penalties."""

    def __init__(self, examples: Examples, values: FloatArray, skewed: BoolArray) -> None:
        values, known = straightened(values, skewed), examples.weights > 0
        self._skewed, self._seed = skewed, examples.seed
        self._means = examples.typical(values)
        centred = np.nan_to_num(values - self._means)
        self._spread = np.where(centred.std(axis=0) > 1e-9, centred.std(axis=0), np.inf)
        self._design = (centred / self._spread)[known]
        self.events, self._weights = examples.events[known], examples.weights[known]

    @property
    def emptying_penalty(self) -> float:
        """The least lasso penalty at which every coefficient is 0."""
        residuals = self._weights * (self.events - np.average(self.events, weights=self._weights))
        return max(float(np.abs(residuals @ self._design).max()), 1e-6)

    def path(self, penalties: Iterable[float], lasso: bool) -> list[LinearScorer]:
        """A fit for each penalty, which is 1 / C in scikit-learn's terms."""
        from sklearn.linear_model import LogisticRegression

        # liblinear penalises the intercept too, unless its column is made large.
        regression = (
            LogisticRegression(l1_ratio=1, solver="liblinear", intercept_scaling=30, tol=1e-3, random_state=self._seed)
            if lasso
            else LogisticRegression(solver="newton-cholesky", warm_start=True)
        )
        scorers = []
        for penalty in penalties:
            # liblinear draws on one random generator for the whole process.
            with _ONE_AT_A_TIME if lasso else nullcontext():
                regression.set_params(C=1 / penalty).fit(self._design, self.events, sample_weight=self._weights)
            coefficients, intercept = regression.coef_[0] / self._spread, float(regression.intercept_[0])
            scorers.append(LinearScorer(self._skewed, self._means, coefficients, intercept))
        return scorers


def _fit(examples: Examples, lasso: bool) -> list[LinearScorer]:
    regression = Regression(examples, examples.values, skewed_features(examples.features))
    unit = regression.emptying_penalty if lasso else regression.events.sum()
    return regression.path([share * unit for share in (_LASSO_SHARES if lasso else _RIDGE_PER_EVENT)], lasso)


def load_linear(folder: Path) -> LinearScorer:
    with np.load(folder / "linear.npz") as stored:
        return LinearScorer(stored["skewed"], stored["means"], stored["coefficients"], float(stored["intercept"]))


fit_lasso = partial(_fit, lasso=True)
fit_ridge = partial(_fit, lasso=False)
