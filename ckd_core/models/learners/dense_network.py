"""A small dense network. JAX trains it; scoring and explaining need only NumPy."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ckd_core.models.learners.learner import Examples
from ckd_core.models.learners.linear import skewed_features, straightened
from ckd_core.statistics.arrays import BoolArray, FloatArray

Layer = tuple[FloatArray, FloatArray]
"""Weights, with a row for each input, and biases."""

# In units of the pull that a feature of pure noise has on the loss.
_PENALTIES = (2.0, 1.0, 0.5)
_MOST_DEVIATIONS = 5.0
_MISSING_SHARE_WITH_OWN_INPUT = 0.05


@dataclass(frozen=True, eq=False)
class Scaling:
    """Standardises features, fills gaps with the mean, and flags the gaps of those that are often missing."""

    skewed: BoolArray
    means: FloatArray
    spreads: FloatArray
    flagged: BoolArray

    @classmethod
    def learnt_from(cls, examples: Examples) -> "Scaling":
        skewed = skewed_features(examples.features)
        values = straightened(examples.values, skewed)
        missing, means = np.isnan(values), examples.typical(values)
        spreads = np.nan_to_num(values - means).std(axis=0)
        flagged = (missing.mean(axis=0) >= _MISSING_SHARE_WITH_OWN_INPUT) & ~missing.all(axis=0)
        return cls(skewed, means, np.where(spreads > 1e-9, spreads, np.inf), flagged)

    def inputs(self, values: FloatArray) -> FloatArray:
        deviations = np.nan_to_num((straightened(values, self.skewed) - self.means) / self.spreads)
        return np.hstack([deviations.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS), np.isnan(values[:, self.flagged])])

    def by_feature(self, by_input: FloatArray) -> FloatArray:
        totals, flags = np.hsplit(by_input.copy(), [len(self.flagged)])
        totals[:, self.flagged] += flags
        return totals


@dataclass(frozen=True, eq=False)
class NetworkScorer:
    scaling: Scaling
    mean_input: FloatArray
    layers: tuple[Layer, ...]

    def score(self, values: FloatArray) -> FloatArray:
        return self._sums(self.scaling.inputs(values) - self.mean_input)[-1][:, 0]

    def contributions(self, values: FloatArray) -> FloatArray:
        """DeepSHAP's rescale rule (Shrikumar 2017): each unit acts as the line from the mean input to the patient."""
        inputs = self.scaling.inputs(values) - self.mean_input
        sums, starts = self._sums(inputs), self._sums(np.zeros((1, inputs.shape[1])))
        multipliers = self.layers[-1][0].T
        for depth in reversed(range(len(self.layers) - 1)):
            gaps, rises = sums[depth] - starts[depth], np.maximum(sums[depth], 0) - np.maximum(starts[depth], 0)
            slopes = np.divide(rises, gaps, out=(sums[depth] > 0).astype(float), where=gaps != 0)
            multipliers = (multipliers * slopes) @ self.layers[depth][0].T
        return self.scaling.by_feature(multipliers * inputs)

    def save(self, folder: Path) -> None:
        arrays = {**vars(self.scaling), "mean_input": self.mean_input}
        for depth, (weights, biases) in enumerate(self.layers):
            arrays |= {f"weights_{depth}": weights, f"biases_{depth}": biases}
        np.savez(folder / "network.npz", allow_pickle=False, **arrays)

    def _sums(self, inputs: FloatArray) -> list[FloatArray]:
        """What reaches each layer's units, before they rectify it."""
        sums = []
        for weights, biases in self.layers:
            sums.append(inputs @ weights + biases)
            inputs = np.maximum(sums[-1], 0)
        return sums


def fit(examples: Examples) -> list[NetworkScorer]:
    from ckd_core.models.learners.network_training import train_network

    scaling = Scaling.learnt_from(examples)
    inputs = scaling.inputs(examples.values)
    mean_input = examples.typical(inputs)
    centred = inputs - mean_input
    return [NetworkScorer(scaling, mean_input, train_network(centred, examples, penalty)) for penalty in _PENALTIES]


def load(folder: Path) -> NetworkScorer:
    with np.load(folder / "network.npz") as stored:
        scaling = Scaling(stored["skewed"], stored["means"], stored["spreads"], stored["flagged"])
        count = sum(name.startswith("weights_") for name in stored)
        layers = tuple((stored[f"weights_{depth}"], stored[f"biases_{depth}"]) for depth in range(count))
        return NetworkScorer(scaling, stored["mean_input"], layers)
