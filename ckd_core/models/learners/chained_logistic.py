"""Logistic regression on values completed by chained equations, over the eGFR-thresholds paper's grid."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ckd_core.models.imputation import ChainedEquations
from ckd_core.models.learners.learner import Examples, Learner
from ckd_core.models.learners.linear import LinearScorer, Regression, load_linear, skewed_features, straightened
from ckd_core.statistics.arrays import BoolArray, FloatArray

_C = (0.001, 0.01, 0.1, 1, 5, 10, 50, 100, 500)


@dataclass(eq=False)
class Completion:
    """One fit's settings all score the same values in turn, so the last that were completed are remembered."""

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


def _load(folder: Path) -> ChainedScorer:
    with np.load(folder / "imputation.npz") as stored:
        equations = ChainedEquations(stored["means"], stored["spreads"], stored["columns"], stored["weights"])
        return ChainedScorer(Completion(stored["skewed"], equations), load_linear(folder))


CHAINED_LOGISTIC = Learner(
    "chained-logistic", "Imputed logistic regression", partial(_fit, lassos=(True, False)), _load
)
CHAINED_RIDGE = Learner("chained-ridge", "Imputed ridge regression", partial(_fit, lassos=(False,)), _load)
