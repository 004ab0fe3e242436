"""CatBoost, weighted for censoring. Its library is large, and so an optional extra."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ckd_core.errors import Refused
from ckd_core.models.learners.learner import Examples
from ckd_core.statistics.arrays import FloatArray

_DEPTHS = (3, 6)
_ROUNDS = (50, 100, 200)
_FEATURES_TRIED_AT_EACH_SPLIT = 150
_PARAMETERS = {
    "loss_function": "Logloss",
    "learning_rate": 0.06,
    "boost_from_average": True,
    "border_count": 32,
    "leaf_estimation_iterations": 1,
    "thread_count": 1,
    "allow_writing_files": False,
    "logging_level": "Silent",
}


@dataclass(frozen=True, eq=False)
class CatBoostScorer:
    model: Any

    def score(self, values: FloatArray) -> FloatArray:
        return np.asarray(self.model.predict(_pool(values), prediction_type="RawFormulaVal", thread_count=1))

    def contributions(self, values: FloatArray) -> FloatArray:
        return np.asarray(self.model.get_feature_importance(_pool(values), type="ShapValues", thread_count=1)[:, :-1])

    def save(self, folder: Path) -> None:
        self.model.save_model(str(folder / "trees.cbm"))


def available() -> bool:
    return find_spec("catboost") is not None


def _library() -> Any:
    if not available():
        raise Refused("CatBoost is not installed. Choose another learner, or install it with: pip install catboost")
    import catboost

    return catboost


def _pool(values: FloatArray, **labels: Any) -> Any:
    return _library().Pool(values.astype(np.float32), thread_count=1, **labels)


def fit(examples: Examples) -> list[CatBoostScorer]:
    catboost, weights = _library(), examples.weights
    known = weights > 0
    training = _pool(examples.values[known], label=examples.events[known].astype(int), weight=weights[known])
    share_tried = min(_FEATURES_TRIED_AT_EACH_SPLIT / len(examples.features), 1.0)
    parameters = {**_PARAMETERS, "iterations": _ROUNDS[-1], "rsm": share_tried, "random_seed": examples.seed}
    scorers = []
    for depth in _DEPTHS:
        try:
            model = catboost.CatBoost({**parameters, "depth": depth}).fit(training)
        except catboost.CatBoostError as error:
            raise Refused(
                "CatBoost could not learn from these patients. It needs some with the outcome, some without, "
                "and a feature that varies among them. Add features, or choose another learner."
            ) from error
        for rounds in _ROUNDS:
            shorter = model.copy()
            shorter.shrink(rounds)
            scorers.append(CatBoostScorer(shorter))
    return scorers


def load(folder: Path) -> CatBoostScorer:
    return CatBoostScorer(_library().CatBoost().load_model(str(folder / "trees.cbm")))
