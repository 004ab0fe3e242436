"""Imputation by chained equations: each incomplete column is regressed on the others in turn, several times over.

It is scikit-learn's `IterativeImputer` with ridge regressions, in a form that can be stored without pickle.
"""

from dataclasses import dataclass

import numpy as np

from ckd_core.statistics.arrays import FloatArray, IntArray

ROUNDS = 5
RIDGE = 1.0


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
