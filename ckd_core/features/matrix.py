"""Every patient's features, held sparsely because most patients lack most codes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ckd_core.features.feature import Feature
from ckd_core.statistics.arrays import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class FeatureMatrix:
    """Rows follow the cohort's. An absent entry is 0; a missing value is a stored NaN."""

    features: tuple[Feature, ...]
    values: sparse.csr_array

    @classmethod
    def from_columns(cls, columns: dict[Feature, FloatArray], patients: int) -> "FeatureMatrix":
        values = np.column_stack(list(columns.values())) if columns else np.empty((patients, 0))
        return cls(tuple(columns), sparse.csr_array(values))

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {feature.name: position for position, feature in enumerate(self.features)}

    def __contains__(self, feature: Feature) -> bool:
        return feature.name in self._positions

    def dense(self, rows: IntArray, features: Sequence[Feature]) -> FloatArray:
        """The given patients' values for the given features, which this cohort need not all have."""
        held = [place for place, feature in enumerate(features) if feature in self]
        values = np.tile([0.0 if feature.sparse else np.nan for feature in features], (len(rows), 1))
        values[:, held] = self.values[rows][:, [self._positions[features[i].name] for i in held]].toarray()
        return values
