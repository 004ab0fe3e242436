"""Every patient's features, held sparsely because most patients lack most codes and tests."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ckd_core.features.feature import Feature
from ckd_core.statistics.arrays import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class FeatureMatrix:
    """Rows follow the cohort's. An absent entry is 0 for a `sparse` feature, and missing for any other."""

    features: tuple[Feature, ...]
    values: sparse.csr_array

    @classmethod
    def from_entries(
        cls, features: Sequence[Feature], patients: int, rows: ArrayLike, columns: ArrayLike, values: ArrayLike
    ) -> "FeatureMatrix":
        places = np.asarray(rows, dtype=np.int32), np.asarray(columns, dtype=np.int32)
        return cls(
            tuple(features), sparse.csr_array((np.asarray(values, dtype=float), places), (patients, len(features)))
        )

    @classmethod
    def from_columns(cls, columns: dict[Feature, FloatArray], patients: int) -> "FeatureMatrix":
        values = np.column_stack(list(columns.values())) if columns else np.empty((patients, 0))
        held = ~np.isnan(values) & ~((values == 0) & np.array([feature.sparse for feature in columns], dtype=bool))
        rows, places = np.nonzero(held)
        return cls.from_entries(list(columns), patients, rows, places, values[held])

    @classmethod
    def beside(cls, parts: Sequence["FeatureMatrix"]) -> "FeatureMatrix":
        features = tuple(feature for part in parts for feature in part.features)
        return cls(features, sparse.hstack([part.values for part in parts], format="csr"))

    def of_rows(self, rows: IntArray) -> "FeatureMatrix":
        return FeatureMatrix(self.features, self.values[rows])

    def in_block(self, block: str) -> "FeatureMatrix":
        return FeatureMatrix(tuple(replace(feature, block=block) for feature in self.features), self.values)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {feature.name: position for position, feature in enumerate(self.features)}

    def dense(self, rows: IntArray, features: Sequence[Feature]) -> FloatArray:
        """The given patients' values for the given features, which this cohort need not all have."""
        at, columns, held = self._entries(rows, features)
        values = np.tile([0.0 if feature.sparse else np.nan for feature in features], (len(rows), 1))
        values[at, columns] = held
        return values

    def compact(self, rows: IntArray, features: Sequence[Feature]) -> sparse.csr_array:
        """The same values as `dense`, without storing the zeros."""
        at, columns, held = self._entries(rows, features)
        measured = np.array([place for place, feature in enumerate(features) if not feature.sparse], dtype=int)
        lacking, which = np.nonzero(np.isnan(self.dense(rows, [features[place] for place in measured])))
        places = np.append(at, lacking), np.append(columns, measured[which])
        return sparse.csr_array((np.append(held, np.full(len(lacking), np.nan)), places), (len(rows), len(features)))

    @cached_property
    def totals(self) -> "FeatureMatrix":
        """With each series of counts added up over its periods."""
        if all(feature.period is None for feature in self.features):
            return self
        features, place = series_totals(self.features)
        entries = self.values.tocoo()
        return self.from_entries(features, self.values.shape[0], entries.row, place[entries.col], entries.data)

    def _entries(self, rows: IntArray, features: Sequence[Feature]) -> tuple[IntArray, IntArray, FloatArray]:
        place = np.full(len(self.features), -1, dtype=np.int32)
        for wanted, feature in enumerate(features):
            if feature.name in self._positions:
                place[self._positions[feature.name]] = wanted
        entries = self.values[rows].tocoo()
        kept = place[entries.col] >= 0
        return entries.row[kept], place[entries.col[kept]], entries.data[kept]


def series_totals(features: Sequence[Feature]) -> tuple[tuple[Feature, ...], IntArray]:
    """The features with each series as one total, and the place among those of each that was given."""
    totals: list[Feature] = []
    places = []
    for feature in features:
        # A series is laid out from period 0 onwards.
        if not feature.period:
            totals.append(feature.total)
        places.append(len(totals) - 1)
    return tuple(totals), np.array(places, dtype=np.int64)
