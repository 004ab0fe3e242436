"""A model's inputs: each feature, and every patient's values, held sparsely since most lack most codes and tests."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from math import isnan
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ckd_core.clinical.units import MG_G_PER_MG_MMOL, UNITS, Conversion, unit_in
from ckd_core.statistics.arrays import FloatArray, IntArray


class Scale(StrEnum):
    """How a feature's values are spread, which decides how linear models and charts treat it."""

    LINEAR = "linear"
    LOG = "log"
    COUNT = "count"
    FLAG = "flag"
    CHANGE = "change"
    """A recent rate less an earlier one."""
    VECTOR = "vector"
    """One coordinate of a vector, which means nothing without the rest of its group."""


@dataclass(frozen=True)
class Feature:
    name: str
    label: str
    unit: str = ""
    scale: Scale = Scale.LINEAR
    direction: int = 0
    """1 or -1 where medicine knows that risk only rises, or only falls, with the value."""
    sparse: bool = False
    """Whoever has no value has 0, as with a code that they were never given."""
    group: str = ""
    """Features of one group, a text column's levels or a vector's coordinates, are one reason in an explanation."""
    block: str = ""
    """The block that made it from dated records; empty for a column of the cohort."""
    concept: str = ""
    window_days: int | None = None
    """With `concept`, which events it was made from; None for all before the index date."""
    period: int | None = None
    """For a count that is one of a concept's series: which equal part of the window, 0 being the latest."""
    floor: float | None = None
    """A trained model reads any lower value as this one."""

    @property
    def total(self) -> "Feature":
        """The sum of its series, which the label and unit describe; or itself, if it is in none."""
        return self if self.period is None else replace(self, name=self.name.rpartition("@")[0], period=None)

    def in_si_units(self) -> tuple["Feature", Conversion]:
        """The feature as it is shown outside North America, with the conversion whose `undo` gives its values."""
        test = self.concept.removeprefix("lab:") if self.concept.startswith("lab:") else self.name
        if test in UNITS:
            stored, si = unit_in(test, si=False), unit_in(test, si=True)
            if self.unit == stored:
                return replace(self, unit=si), UNITS[test][si]
            if self.unit == f"{stored} a year":
                # HbA1c's offset cancels in a change.
                return replace(self, unit=f"{si} a year"), Conversion(UNITS[test][si].factor)
        return self, Conversion()

    def describe(self, value: float, si: bool = False) -> str:
        """The feature and one patient's stored value, as a clinician would say them; with `si`, in SI units."""
        if si:
            shown, conversion = self.in_si_units()
            return shown.describe(float(conversion.undo(np.array(value))))
        if self.scale is Scale.VECTOR:
            return self.group
        if isnan(value):
            return f"{self.label}: not recorded"
        if self.name == "male":
            return "Male" if value else "Female"
        if self.name == "smoking" and value in (0, 1, 2):
            return ("Never smoked", "Former smoker", "Current smoker")[int(value)]
        if self.scale is Scale.FLAG:
            return f"{self.label}: {'yes' if value else 'no'}"
        if self.scale is Scale.CHANGE:
            change = f"{'up' if value > 0 else 'down'} by {figure(abs(value))} {self.unit.replace('(s)', 's')}"
            return f"{self.label}: {change if value else 'no change seen'}"
        if self.sparse and self.scale is Scale.LINEAR and not value:
            return f"{self.label}: none recorded"
        unit = self.unit.replace("(s)", "" if value == 1 else "s")
        text = f"{self.label}: {'no' if not value and '(s)' in self.unit else figure(value)} {unit}".strip()
        if self.name == "acr_mg_g" and self.unit == "mg/g":
            text += f" ({figure(value / MG_G_PER_MG_MMOL)} mg/mmol)"
        return text


def figure(value: float) -> str:
    """A measurement to three significant figures, or to the unit if larger."""
    return f"{value:,.0f}" if abs(value) >= 99.5 else f"{value:.3g}"


class FeatureRows(Protocol):
    """A cohort's features, from which some patients' can be had without holding everyone's."""

    def of_rows(self, rows: IntArray) -> "FeatureMatrix":
        """These patients, renumbered from 0."""
        ...

    def dense(self, rows: IntArray, features: Sequence[Feature]) -> FloatArray:
        return self.of_rows(rows).dense(np.arange(len(rows)), features)


@dataclass(frozen=True, eq=False)
class FeatureMatrix(FeatureRows):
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
        values = np.array(list(columns.values())).T if columns else np.empty((patients, 0))
        held = ~np.isnan(values) & ~((values == 0) & np.array([feature.sparse for feature in columns], dtype=bool))
        places = np.broadcast_to(np.arange(len(columns), dtype=np.int32), values.shape)[held]
        ends = np.append(0, np.cumsum(held.sum(axis=1))).astype(sparse.get_index_dtype(maxval=len(places)))
        return cls(
            tuple(columns), sparse.csr_array((values[held].astype(float, copy=False), places, ends), values.shape)
        )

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
        chosen, place = self._chosen(rows, features)
        values = np.tile([0.0 if feature.sparse else np.nan for feature in features], (len(rows), 1))
        starts = np.repeat(np.arange(len(rows)) * len(features), np.diff(chosen.indptr))
        values.ravel()[starts + place[chosen.indices]] = chosen.data
        return values

    def compact(self, rows: IntArray, features: Sequence[Feature]) -> sparse.csr_array:
        """The same values as `dense`, without storing the zeros."""
        chosen, place = self._chosen(rows, features)
        entries = chosen.tocoo()
        at, columns, held = entries.row, place[entries.col], entries.data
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

    def _chosen(self, rows: IntArray, features: Sequence[Feature]) -> tuple[sparse.csr_array, IntArray]:
        """The patients' values for those of the features that the cohort has, and each column's place among them."""
        names = [feature.name for feature in features]
        place = np.flatnonzero([name in self._positions for name in names])
        columns, chosen = [self._positions[names[at]] for at in place], self.values[rows]
        return (chosen if columns == list(range(len(self.features))) else chosen[:, columns]), place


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
