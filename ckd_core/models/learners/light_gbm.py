"""LightGBM, weighted for censoring, and stored in its own text format."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ckd_core.features.screening import LIGHTGBM_FIXED
from ckd_core.models.learners.learner import Examples
from ckd_core.statistics.arrays import FloatArray

if TYPE_CHECKING:
    from lightgbm import Booster

_LEAVES = (4, 16)
_ROUNDS = (40, 80, 160)
_PARAMETERS = {"learning_rate": 0.06, "lambda_l2": 5.0, "bagging_fraction": 0.7, "bagging_freq": 1, "max_bin": 63}


@dataclass(frozen=True)
class LightScorer:
    booster: "Booster"
    rounds: int

    def score(self, values: FloatArray) -> FloatArray:
        if not len(values):
            return np.empty(0)
        return np.asarray(self.booster.predict(values, num_iteration=self.rounds, raw_score=True, num_threads=1))

    def contributions(self, values: FloatArray) -> FloatArray:
        found = self.booster.predict(values, num_iteration=self.rounds, pred_contrib=True, num_threads=1)
        return np.asarray(found)[:, :-1]

    def save(self, folder: Path) -> None:
        (folder / "trees.txt").write_text(self.booster.model_to_string(self.rounds), encoding="utf-8")


def fit(examples: Examples) -> list[LightScorer]:
    import lightgbm

    known, settings = examples.weights > 0, {**LIGHTGBM_FIXED, **_PARAMETERS, "seed": examples.seed}
    training = lightgbm.Dataset(examples.values[known], 1.0 * examples.events[known], weight=examples.weights[known])
    boosters = [lightgbm.train({**settings, "num_leaves": leaves}, training, _ROUNDS[-1]) for leaves in _LEAVES]
    if examples.sampling and examples.kept:
        boosters = [_count_patients_in_nodes(booster, examples) for booster in boosters]
    return [LightScorer(booster, rounds) for booster in boosters for rounds in _ROUNDS]


def _count_patients_in_nodes(booster: "Booster", examples: Examples) -> "Booster":
    """Make each node's count the number of patients that its rows stand for.

    Tree SHAP averages over those counts, which in a sample would lean towards the cases.
    """
    from lightgbm import Booster

    reached = iter(booster.predict(examples.values, pred_leaf=True, num_threads=1).T)

    def recounted(found: re.Match[str]) -> str:
        tree = dict(line.split("=") for line in found[0].splitlines())
        leaves = np.bincount(next(reached), examples.stands_for, int(tree["num_leaves"])).round().astype(int)
        # The inner nodes, each before its children, and then the leaves backwards: leaf n goes by the number −n − 1.
        counts = np.append(np.zeros(len(leaves) - 1, dtype=int), leaves[::-1])
        children = np.array([tree["left_child"].split(), tree["right_child"].split()], dtype=int)
        for node in reversed(range(len(leaves) - 1)):
            counts[node] = counts[children[:, node]].sum()
        tree["leaf_count"], tree["internal_count"] = (" ".join(map(str, n)) for n in (leaves, counts[: -len(leaves)]))
        return "".join(f"{key}={value}\n" for key, value in tree.items())

    # The trees' lengths in bytes no longer hold, and LightGBM can do without them.
    text = re.sub(r"(?m)^tree_sizes=.*\n", "", booster.model_to_string())
    return Booster(model_str=re.sub(r"(?m)^Tree=.*\n(.+\n)+", recounted, text))


def load(folder: Path) -> LightScorer:
    from lightgbm import Booster

    booster = Booster(model_str=(folder / "trees.txt").read_text(encoding="utf-8"))
    return LightScorer(booster, booster.current_iteration())
