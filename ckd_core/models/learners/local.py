"""The default learners: a spline regression and shallow trees together, from KFRE where that applies."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ckd_core.clinical.kfre import EQUATIONS
from ckd_core.models.learners.boosted_trees import Grower, TreeScorer
from ckd_core.models.learners.learner import Examples, Sampling
from ckd_core.models.learners.surface import Surface, fit_surface
from ckd_core.statistics.arrays import FloatArray
from ckd_core.statistics.follow_up import censoring_weights

KFRE_INPUTS = EQUATIONS["kfre-4-international"].inputs
_TREES = {"max_depth": 2, "learning_rate": 0.05, "subsample": 0.7}
# A leaf needs the information of some fifteen events, so with few events the trees add nothing.
_CAUTIOUS = {"min_child_weight": 10.0, "lambda": 50.0, "base_score": 0.5}
_ROUNDS_AFTER_SPLINES, _ROUNDS_ALONE = 60, 200
_BINS = 64


@dataclass(frozen=True)
class Blend:
    """A spline regression and trees: added if the trees were grown from its score, and averaged if grown alone."""

    surface: Surface
    trees: TreeScorer

    @property
    def _share(self) -> float:
        return 1.0 if self.surface.basis.equation else 0.5

    def score(self, values: FloatArray) -> FloatArray:
        return self._share * (self.surface.score(values) + self.trees.score(values))

    def contributions(self, values: FloatArray) -> FloatArray:
        return self._share * (self.surface.contributions(values) + self.trees.contributions(values))

    def standard_error(self, values: FloatArray) -> FloatArray:
        """The score's standard error: √(the regression's own² + how far the trees take the score from it²)."""
        return np.hypot(self.surface.standard_error(values), self.score(values) - self.surface.score(values))

    def save(self, folder: Path) -> None:
        self.surface.save(folder)
        self.trees.save(folder)


def load(folder: Path) -> Blend:
    return Blend(Surface.load(folder), TreeScorer.load(folder))


def has_kfre_inputs(names: Collection[str]) -> bool:
    return set(KFRE_INPUTS) <= set(names)


def fit_from_kfre(examples: Examples) -> list[Blend]:
    """Start from KFRE, correct it by the regression, and correct that by cautious trees.

    For an outcome other than kidney failure, where eGFR has no known direction, it falls back to `fit_averaged`.
    """
    directions = {feature.name: feature.direction for feature in examples.features}
    if not (has_kfre_inputs(directions) and directions["egfr"]):
        return fit_averaged(examples)
    forms = tuple(each for each in examples.equations or EQUATIONS.values() if each.inputs == KFRE_INPUTS)
    examples = _as_the_population(examples)
    surface = fit_surface(examples, forms)
    return [Blend(surface, _trees(examples, _CAUTIOUS, _ROUNDS_AFTER_SPLINES, surface.score(examples.values)))]


def fit_averaged(examples: Examples) -> list[Blend]:
    examples = _as_the_population(examples)
    return [Blend(fit_surface(examples, ()), _trees(examples, {"lambda": 5.0}, _ROUNDS_ALONE))]


def _as_the_population(examples: Examples) -> Examples:
    """The examples without a study's class weights or balance of cases, so that scores are real log odds."""
    stands_for = examples.stands_for
    weights = stands_for * censoring_weights(examples.follow_up, examples.horizon_days, stands_for)
    return replace(examples, case_weight=1.0, sampling=Sampling(stands_for, np.asarray(weights)))


def _trees(examples: Examples, settings: dict[str, float], rounds: int, start: FloatArray | None = None) -> TreeScorer:
    directions = tuple(feature.direction for feature in examples.features)
    parameters = {**_TREES, **settings, "monotone_constraints": directions}
    return TreeScorer(Grower(examples, _BINS, start).boost(parameters, [rounds])[0])
