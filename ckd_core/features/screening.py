"""Choose the features worth learning from, using the training patients alone."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
from scipy.special import chdtrc

from ckd_core.features.feature import Feature
from ckd_core.features.matrix import FeatureMatrix
from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray

LEVEL = 0.05
MOST_PASSED = 400


@dataclass(frozen=True)
class Screen:
    """Features of the `blocks` must pass a chi-square test, unless their names match one of `literature`."""

    blocks: tuple[str, ...] = ()
    literature: tuple[str, ...] = ()
    least_patients: int = 20

    def listed(self, feature: Feature) -> bool:
        return any(fnmatchcase(feature.name, pattern) for pattern in self.literature)

    def tested(self, feature: Feature) -> bool:
        return feature.block in self.blocks and not self.listed(feature)

    def select(self, matrix: FeatureMatrix, rows: IntArray, events: BoolArray) -> tuple[Feature, ...]:
        """`rows` are patients whose outcome is known. A feature of events that too few of them have is dropped."""
        if not any(feature.block for feature in matrix.features):
            return matrix.features
        held, p_values = _chi_square(matrix, rows, events)
        tested = np.array([self.tested(feature) for feature in matrix.features])
        common = (held >= self.least_patients) | np.array([not feature.block for feature in matrix.features])
        passed = np.flatnonzero(tested & common & (p_values <= LEVEL))
        kept = ~tested & common
        kept[passed[np.argsort(p_values[passed], kind="stable")[:MOST_PASSED]]] = True
        return tuple(feature for feature, keep in zip(matrix.features, kept, strict=True) if keep)


def _chi_square(matrix: FeatureMatrix, rows: IntArray, events: BoolArray) -> tuple[IntArray, FloatArray]:
    """How many patients have each feature, and Pearson's test of it against the outcome.

    A count is split into some and none; a measurement at its median, among those who have one.
    """
    columns = matrix.values[rows].tocsc()
    tables = np.zeros((len(matrix.features), 4))
    for place, feature in enumerate(matrix.features):
        entries = slice(columns.indptr[place], columns.indptr[place + 1])
        values, outcomes = columns.data[entries], events[columns.indices[entries]]
        if feature.sparse:
            tables[place] = len(rows), events.sum(), len(values), outcomes.sum()
        elif len(values):
            high = values > np.median(values)
            tables[place] = len(values), outcomes.sum(), high.sum(), outcomes[high].sum()
    patients, cases, exposed, exposed_cases = tables.T
    spread = cases * (patients - cases) * exposed * (patients - exposed)
    statistic = patients * (patients * exposed_cases - cases * exposed) ** 2 / np.where(spread > 0, spread, np.inf)
    return np.diff(columns.indptr), np.asarray(chdtrc(1, statistic))
