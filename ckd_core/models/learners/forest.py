"""A random forest and a single tree, grown by XGBoost so that they are stored without pickle.

On an outcome of 0 or 1, squared error chooses the same splits as Gini impurity, and each leaf is a share of events.
"""

from functools import cached_property

import numpy as np

from ckd_core.models.learners.boosted_trees import Grower, TreeScorer
from ckd_core.models.learners.learner import Examples
from ckd_core.statistics.arrays import FloatArray

_LEAST_PATIENTS_IN_LEAF = (30, 8)
_TREE_DEPTHS = (2, 3, 5, 8)
_PARAMETERS = {
    "objective": "reg:squarederror",
    "num_parallel_tree": 150,
    "max_depth": 10,
    "subsample": 0.632,
    "learning_rate": 1.0,
    "lambda": 0.0,
}
_BINS = 32
# Every tree may give a risk of 0, whose log odds are infinite, so risks are drawn this far towards the mean.
_SHRINKAGE = 0.02


class ForestScorer(TreeScorer):
    def score(self, values: FloatArray) -> FloatArray:
        return self._log_odds(super().score(values))

    def contributions(self, values: FloatArray) -> FloatArray:
        """Tree SHAP values of the risk, stretched by the slope of the log odds from the mean risk to the patient's."""
        gaps = super().score(values) - self._mean_risk
        gaps = np.where(np.abs(gaps) < 1e-9, 1e-9, gaps)
        slopes = (self._log_odds(self._mean_risk + gaps) - self._log_odds(np.array(self._mean_risk))) / gaps
        return np.asarray(super().contributions(values) * slopes[:, None])

    @cached_property
    def _mean_risk(self) -> float:
        """Where Tree SHAP starts from, which is the same for any patient."""
        from xgboost import DMatrix

        anyone = DMatrix(np.zeros((1, self.booster.num_features())), nthread=1)
        return float(self.booster.predict(anyone, pred_contribs=True)[0, -1])

    def _log_odds(self, risks: FloatArray) -> FloatArray:
        shrunk = np.clip(risks + _SHRINKAGE * (self._mean_risk - risks), 1e-9, 1 - 1e-9)
        return np.asarray(np.log(shrunk / (1 - shrunk)))


def fit(examples: Examples) -> list[ForestScorer]:
    grower = Grower(examples, _BINS)
    tried_at_each_split = np.ceil(np.sqrt(len(examples.features)))
    # XGBoost rounds the number down.
    parameters = {**_PARAMETERS, "colsample_bynode": min((tried_at_each_split + 0.5) / len(examples.features), 1.0)}
    return [
        ForestScorer(grower.grow({**parameters, "min_child_weight": least}, rounds=1))
        for least in _LEAST_PATIENTS_IN_LEAF
    ]


def fit_one_tree(examples: Examples) -> list[ForestScorer]:
    grower = Grower(examples, _BINS)
    parameters = {**_PARAMETERS, "num_parallel_tree": 1, "subsample": 1.0, "min_child_weight": 20}
    return [ForestScorer(grower.grow({**parameters, "max_depth": depth}, rounds=1)) for depth in _TREE_DEPTHS]
