"""XGBoost in which patients with and without the event weigh the same in all, as in the claims study."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ckd_core.models.learners.boosted_trees import Grower, TreeScorer, load_trees
from ckd_core.models.learners.learner import Examples, Learner
from ckd_core.statistics.arrays import FloatArray

# The last setting is the study's own optimum.
_ROUNDS_BY_DEPTH = {2: (50, 100, 200), 6: (50, 150, 400)}
_PARAMETERS = {"learning_rate": 0.1, "min_child_weight": 2, "gamma": 0.5}
# Deep trees spend most of their time trying cut points.
_BINS = 32


@dataclass(frozen=True)
class WeightedScorer:
    """The class weight multiplies every patient's odds, so its logarithm is taken off again."""

    trees: TreeScorer

    def score(self, values: FloatArray) -> FloatArray:
        return np.asarray(self.trees.score(values) - np.log(float(self.trees.booster.attr("class_weight") or "")))

    def contributions(self, values: FloatArray) -> FloatArray:
        return self.trees.contributions(values)

    def save(self, folder: Path) -> None:
        self.trees.save(folder)


def _fit(examples: Examples) -> list[WeightedScorer]:
    grower, class_weight = Grower(examples, _BINS), 1 / examples.odds
    parameters = {**_PARAMETERS, "scale_pos_weight": class_weight, "base_score": 0.5}
    scorers = []
    for depth, stops in _ROUNDS_BY_DEPTH.items():
        for trees in grower.boost({**parameters, "max_depth": depth}, stops):
            trees.booster.set_attr(class_weight=repr(class_weight))
            scorers.append(WeightedScorer(trees))
    return scorers


def _load(folder: Path) -> WeightedScorer:
    return WeightedScorer(load_trees(folder))


WEIGHTED_XGBOOST = Learner("weighted-xgboost", "Class-weighted XGBoost", _fit, _load, learns_sparsely=True)
