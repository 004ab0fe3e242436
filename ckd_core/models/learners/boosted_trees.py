"""XGBoost, weighted for censoring: shallow trees that respect known directions, or the claims study's class weights."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ckd_core.models.learners.learner import Examples
from ckd_core.statistics.arrays import FloatArray

if TYPE_CHECKING:
    from xgboost import Booster

# Kidney outcomes are rare: deep trees and class weights learn noise and distort the risks.
_DEPTHS = (2, 4)
_ROUNDS = (60, 120, 200, 300)
_PARAMETERS = {"learning_rate": 0.05, "subsample": 0.7, "lambda": 5.0}
# Its threads spin while they wait, which is a hundred times slower on a busy machine. The runner trains
# several fits at once instead.
_THREADS = 1
_ROWS_AT_ONCE = 5_000
# The last setting is the claims study's own optimum.
_WEIGHTED_ROUNDS_BY_DEPTH = {2: (50, 100, 200), 6: (50, 150, 400)}
_WEIGHTED_PARAMETERS = {"learning_rate": 0.1, "min_child_weight": 2, "gamma": 0.5}
# Deep trees spend most of their time trying cut points.
_WEIGHTED_BINS = 32


@dataclass(frozen=True)
class TreeScorer:
    booster: "Booster"

    @classmethod
    def load(cls, folder: Path) -> Self:
        from xgboost import Booster

        return cls(Booster({"nthread": _THREADS}, model_file=folder / "trees.ubj"))

    def score(self, values: FloatArray) -> FloatArray:
        margins = self.booster.inplace_predict(_thinned(values, self._sparse), predict_type="margin")
        return np.asarray(margins, dtype=float)

    def contributions(self, values: FloatArray) -> FloatArray:
        found = self._explainer.shap_values(_thinned(values, self._sparse), check_additivity=False)
        return np.asarray(found, dtype=float)

    @cached_property
    def _sparse(self) -> list[bool]:
        return list(json.loads(self.booster.attr("sparse") or "[]"))

    @cached_property
    def _explainer(self) -> Any:
        from shap import TreeExplainer

        return TreeExplainer(self.booster)

    def save(self, folder: Path) -> None:
        self.booster.save_model(folder / "trees.ubj")


class WeightedScorer(TreeScorer):
    """Trees learnt with a class weight. That multiplies every patient's odds, so its logarithm is taken off again."""

    def score(self, values: FloatArray) -> FloatArray:
        return np.asarray(super().score(values) - np.log(float(self.booster.attr("class_weight") or "")))


class Grower:
    """Some examples, binned once, from which to grow trees under several settings."""

    def __init__(self, examples: Examples, bins: int = 256, start: FloatArray | None = None) -> None:
        """The trees learn what is to be added to each patient's log odds in `start`."""
        import xgboost

        weights = examples.weights
        known = weights > 0
        self._examples, self._sparse = examples, [feature.sparse for feature in examples.features]
        self._values = _thinned(examples.values, self._sparse)
        self._fixed = {"seed": examples.seed, "nthread": _THREADS, "max_bin": bins}
        self._training = xgboost.QuantileDMatrix(
            self._values[known],
            examples.events[known],
            weight=weights[known],
            base_margin=None if start is None else start[known],
            max_bin=bins,
            nthread=_THREADS,
        )

    def grow(self, parameters: dict[str, Any], rounds: int) -> "Booster":
        import xgboost

        return self._marked(xgboost.train(parameters | self._fixed, self._training, rounds))

    def boost(self, parameters: dict[str, Any], stops: Sequence[int]) -> list["Booster"]:
        """The trees after each of the rising numbers of rounds, from one run."""
        booster = self.grow({"objective": "binary:logistic", **parameters}, stops[-1])
        if self._examples.kept:
            booster = _count_patients_in_nodes(booster, self._values, self._examples.stands_for)
        return [self._marked(booster[:rounds]) for rounds in stops]

    def _marked(self, booster: "Booster") -> "Booster":
        booster.set_attr(sparse=json.dumps(self._sparse))
        return booster


def fit(examples: Examples) -> list[TreeScorer]:
    grower = Grower(examples)
    parameters = {**_PARAMETERS, "monotone_constraints": tuple(feature.direction for feature in examples.features)}
    return [TreeScorer(each) for depth in _DEPTHS for each in grower.boost({**parameters, "max_depth": depth}, _ROUNDS)]


def fit_weighted(examples: Examples) -> list[WeightedScorer]:
    grower, class_weight = Grower(examples, _WEIGHTED_BINS), 1 / examples.odds
    parameters = {**_WEIGHTED_PARAMETERS, "scale_pos_weight": class_weight, "base_score": 0.5}
    scorers = []
    for depth, stops in _WEIGHTED_ROUNDS_BY_DEPTH.items():
        for booster in grower.boost({**parameters, "max_depth": depth}, stops):
            booster.set_attr(class_weight=repr(class_weight))
            scorers.append(WeightedScorer(booster))
    return scorers


def _thinned(values: FloatArray, sparse: list[bool]) -> NDArray[np.float32]:
    """XGBoost skips missing values, so calling a count of 0 missing loses nothing and is many times faster."""
    thinned = values.astype(np.float32)
    if isinstance(thinned, csr_array):
        thinned.data[(thinned.data == 0) & np.array(sparse)[thinned.indices]] = np.nan
    else:
        thinned[(thinned == 0) & sparse] = np.nan
    return thinned


def _count_patients_in_nodes(booster: "Booster", values: NDArray[np.float32], stands_for: FloatArray) -> "Booster":
    """Make each node's cover its number of patients, leaving every prediction as it was.

    Tree SHAP averages over covers. XGBoost's are sums of Hessians, which lean heavily towards patients at
    high risk, so explanations would start from a sick patient instead of a typical one.
    """
    import xgboost

    model = json.loads(booster.save_raw("json"))
    trees = model["learner"]["gradient_booster"]["model"]["trees"]
    covers = [np.zeros(len(tree["parents"])) for tree in trees]
    for start in range(0, values.shape[0], _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        leaves = booster.predict(xgboost.DMatrix(values[rows], nthread=_THREADS), pred_leaf=True)
        for cover, reached in zip(covers, leaves.reshape(-1, len(trees)).T.astype(np.int32, order="C"), strict=True):
            cover += np.bincount(reached, stands_for[rows], len(cover))
    for tree, cover in zip(trees, covers, strict=True):
        # A node comes after its parent.
        for node in range(len(cover) - 1, 0, -1):
            cover[tree["parents"][node]] += cover[node]
        tree["sum_hessian"] = cover.tolist()
    return xgboost.Booster({"nthread": _THREADS}, model_file=bytearray(json.dumps(model).encode()))
