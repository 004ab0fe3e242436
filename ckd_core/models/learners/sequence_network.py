"""Networks that read a patient's codes period by period: a 1D CNN and a bidirectional LSTM.

Counts stay sparse throughout. Their first layer is linear, so it is applied here, and JAX sees only its output.
"""

from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np
from scipy import sparse

from ckd_core.errors import Refused
from ckd_core.features.matrix import series_totals
from ckd_core.models.learners.dense_network import Scaling
from ckd_core.models.learners.learner import Examples
from ckd_core.statistics.arrays import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class SequenceLayout:
    """For each feature, which code it counts and in which period; -1 for one that is in no series, such as age."""

    codes: IntArray
    periods: IntArray

    @property
    def length(self) -> int:
        return int(self.periods.max()) + 1

    def counts(self, values: sparse.csr_array) -> sparse.csr_array:
        """The series' columns, on a log scale."""
        return values[:, np.flatnonzero(self.codes >= 0)].log1p()

    def others(self, values: sparse.csr_array) -> FloatArray:
        return np.asarray(values[:, np.flatnonzero(self.codes < 0)].toarray())


@dataclass(frozen=True, eq=False)
class SequenceScorer:
    kind: str
    layout: SequenceLayout
    scaling: Scaling
    vectors: FloatArray
    """A row for each code."""
    parameters: tuple[FloatArray, ...]
    mean_counts: FloatArray
    mean_others: FloatArray

    def score(self, values: FloatArray) -> FloatArray:
        from ckd_core.models.learners import sequence_layers

        values = sparse.csr_array(values)
        return sequence_layers.scores(
            self.kind, self.parameters, self._embedded(self.layout.counts(values)), self._others(values)
        )

    def contributions(self, values: FloatArray) -> FloatArray:
        """Integrated gradients from the mean training input (Sundararajan 2017), which are Aumann-Shapley values.

        The small error of the integral is shared out by size, so that they add up exactly.
        """
        from ckd_core.models.learners import sequence_layers

        values = sparse.csr_array(values)
        counts, others, in_series = self.layout.counts(values), self._others(values), self.layout.codes >= 0
        start = self._embedded(sparse.csr_array(self.mean_counts[None])), self.mean_others[None]
        by_period, by_other = sequence_layers.path_gradients(
            self.kind, self.parameters, start, (self._embedded(counts), others)
        )
        found = np.empty(values.shape)
        slopes = np.einsum("ptw,cw->pct", by_period, self.vectors, optimize=True).reshape(len(others), -1)
        found[:, in_series] = slopes * (counts.toarray() - self.mean_counts)
        found[:, ~in_series] = self.scaling.by_feature(by_other * (others - self.mean_others))
        rise = self.score(values) - sequence_layers.scores(self.kind, self.parameters, *start)
        sizes = np.abs(found)
        return np.asarray(found + sizes * ((rise - found.sum(axis=1)) / np.maximum(sizes.sum(axis=1), 1e-12))[:, None])

    def save(self, folder: Path) -> None:
        own = {"vectors": self.vectors, "mean_counts": self.mean_counts, "mean_others": self.mean_others}
        arrays = {**vars(self.layout), **vars(self.scaling), **own}
        np.savez(folder / "sequence.npz", *self.parameters, allow_pickle=False, **arrays)

    def _embedded(self, counts: sparse.csr_array) -> FloatArray:
        """Patients by periods by the width of a vector."""
        entries, length = counts.tocoo(), self.layout.length
        codes, periods = np.divmod(entries.col, length)
        shape = (counts.shape[0] * length, len(self.vectors))
        by_period = sparse.csr_array((entries.data, (entries.row * length + periods, codes)), shape)
        return np.asarray(by_period @ self.vectors).reshape(counts.shape[0], length, self.vectors.shape[1])

    def _others(self, values: sparse.csr_array) -> FloatArray:
        return self.scaling.inputs(self.layout.others(values))


def fit(examples: Examples, kind: str) -> list[SequenceScorer]:
    periods = np.array([-1 if each.period is None else each.period for each in examples.features])
    if periods.max() < 0:
        raise Refused(
            "A CNN or an LSTM needs dated records in order. Use a history block with features.periods over 1, "
            "as the study temporal-onset does."
        )
    from ckd_core.models.learners.sequence_layers import train_sequences

    codes = np.unique(np.where(periods < 0, -1, series_totals(examples.features)[1]), return_inverse=True)[1]
    layout, values = SequenceLayout(codes - (periods < 0).any(), periods), sparse.csr_array(examples.values)
    plain = replace(examples, values=layout.others(values), features=tuple(compress(examples.features, periods < 0)))
    scaling, counts = Scaling.learnt_from(plain), layout.counts(values)
    others = scaling.inputs(plain.values)
    vectors, parameters = train_sequences(kind, counts, layout.length, others, examples)
    mean_counts = examples.stands_for @ counts / examples.stands_for.sum()
    return [SequenceScorer(kind, layout, scaling, vectors, parameters, mean_counts, examples.typical(others))]


def load(folder: Path, kind: str) -> SequenceScorer:
    with np.load(folder / "sequence.npz") as stored:
        return SequenceScorer(
            kind,
            SequenceLayout(stored["codes"], stored["periods"]),
            Scaling(stored["skewed"], stored["means"], stored["spreads"], stored["flagged"]),
            stored["vectors"],
            tuple(stored[f"arr_{place}"] for place in range(sum(name.startswith("arr_") for name in stored))),
            stored["mean_counts"],
            stored["mean_others"],
        )
