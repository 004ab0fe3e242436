"""Logistic regression with missing values imputed by chained equations, tuned as in the eGFR-thresholds paper.

Each incomplete column is regressed on the others in turn, several times over (van Buuren and Groothuis-Oudshoorn 2011).
That is scikit-learn's `IterativeImputer` with ridge regressions, in a form that can be stored without pickle.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ckd_core.models.learners.learner import Examples
from ckd_core.models.learners.linear import LinearScorer, Regression, load_linear, skewed_features, straightened
from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray

ROUNDS = 5
RIDGE = 1.0
_C = (0.001, 0.01, 0.1, 1, 5, 10, 50, 100, 500)


@dataclass(frozen=True, eq=False)
class ChainedEquations:
    """Each step fills the gaps in one of `columns` from a row of `weights`, whose last is the intercept.

    Steps work on standardised values. A column that had no gaps in training gets one step, at the end.
    """

    means: FloatArray
    spreads: FloatArray
    columns: IntArray
    weights: FloatArray

    @classmethod
    def learnt_from(cls, values: FloatArray) -> "ChainedEquations":
        missing = np.isnan(values)
        counts = np.maximum(np.sum(~missing, axis=0), 1)
        means = np.nansum(values, axis=0) / counts
        spreads = np.sqrt(np.nansum((values - means) ** 2, axis=0) / counts)
        spreads = np.where(spreads > 1e-9, spreads, 1)
        filled, gaps = _start(values, means, spreads), missing.sum(axis=0)
        incomplete = [column for column in np.argsort(gaps, kind="stable") if 0 < gaps[column] < len(values)]
        steps = np.array([*incomplete * ROUNDS, *np.flatnonzero(gaps == 0)], dtype=np.int64)
        weights, products = np.zeros((len(steps), filled.shape[1])), filled.T @ filled
        penalty = np.diag([RIDGE] * len(means) + [0])
        for step, column in enumerate(steps):
            lacking, others = filled[missing[:, column]], np.arange(filled.shape[1]) != column
            known = products - lacking.T @ lacking
            weights[step, others] = np.linalg.solve((known + penalty)[np.ix_(others, others)], known[others, column])
            if len(lacking):
                filled[missing[:, column], column] = lacking @ weights[step]
                products[column] = products[:, column] = filled[:, column] @ filled
        return cls(means, spreads, steps, weights)

    def complete(self, values: FloatArray) -> FloatArray:
        missing, filled = np.isnan(values), _start(values, self.means, self.spreads)
        for column, weights in zip(self.columns, self.weights, strict=True):
            if (rows := np.flatnonzero(missing[:, column])).size:
                filled[rows, column] = filled[rows] @ weights
        return np.where(missing, self.means + self.spreads * filled[:, :-1], values)


def _start(values: FloatArray, means: FloatArray, spreads: FloatArray) -> FloatArray:
    return np.column_stack([np.nan_to_num((values - means) / spreads), np.ones(len(values))])


@dataclass(eq=False)
class Completion:
    """Fills in missing values. It remembers its last result, since every setting of a fit scores the same values."""

    skewed: BoolArray
    equations: ChainedEquations
    _last: tuple[bytes, FloatArray] | None = None

    def of(self, values: FloatArray) -> FloatArray:
        last, key = self._last, values.tobytes()
        if last is None or last[0] != key:
            last = self._last = key, self.equations.complete(straightened(values, self.skewed))
        return last[1]


@dataclass(frozen=True, eq=False)
class ChainedScorer:
    """A missing value contributes as the value imputed for it."""

    completion: Completion
    linear: LinearScorer

    def score(self, values: FloatArray) -> FloatArray:
        completed = self.completion.of(values)
        return np.asarray(self.linear.intercept + (completed - self.linear.means) @ self.linear.coefficients)

    def contributions(self, values: FloatArray) -> FloatArray:
        return self.linear.contributions(self.completion.of(values))

    def save(self, folder: Path) -> None:
        self.linear.save(folder)
        np.savez(folder / "imputation.npz", skewed=self.completion.skewed, **vars(self.completion.equations))


def _fit(examples: Examples, lassos: tuple[bool, ...]) -> list[ChainedScorer]:
    skewed = skewed_features(examples.features)
    completion = Completion(skewed, ChainedEquations.learnt_from(straightened(examples.values, skewed)))
    regression = Regression(examples, completion.of(examples.values), np.zeros_like(skewed))
    paths = (regression.path([1 / each for each in _C], lasso) for lasso in lassos)
    return [ChainedScorer(completion, linear) for path in paths for linear in path]


def load(folder: Path) -> ChainedScorer:
    with np.load(folder / "imputation.npz") as stored:
        equations = ChainedEquations(stored["means"], stored["spreads"], stored["columns"], stored["weights"])
        return ChainedScorer(Completion(stored["skewed"], equations), load_linear(folder))


fit = partial(_fit, lassos=(True, False))
fit_ridge = partial(_fit, lassos=(False,))
