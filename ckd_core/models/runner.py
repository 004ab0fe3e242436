"""Cross-validated training, in which nothing about a held-out patient reaches the fit that scores them."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from ckd_core.errors import Refused
from ckd_core.features.feature import Feature
from ckd_core.features.matrix import FeatureMatrix
from ckd_core.features.screening import Screen
from ckd_core.models.calibrator import fit_calibrator
from ckd_core.models.fit import Fit, in_batches, too_wide
from ckd_core.models.learners.learner import Examples, Learner, Scorer
from ckd_core.models.sampling import draw_by_outcome
from ckd_core.progress import Progress, silent
from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.statistics.metrics import log_losses
from ckd_core.studies.horizons import Horizon

FOLDS = 5
TEST = -1
# Each thread holds its own copy of the training rows.
_MOST_THREADS = 4

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


@dataclass(frozen=True, eq=False)
class Task:
    """What is to be learnt. `follow_up` and `folds` follow `rows`, the cohort's patients that take part."""

    matrix: FeatureMatrix
    rows: IntArray
    follow_up: FollowUp
    folds: IntArray
    horizons: tuple[Horizon, ...]
    seed: int
    screen: Screen = field(default_factory=Screen)
    controls_per_case: int | None = None
    case_weight: float = 1.0
    training_share: float = 1.0
    sample: int | None = None


@dataclass(frozen=True)
class Trained:
    final: Fit
    fold_fits: tuple[Fit, ...]


@dataclass(frozen=True)
class _Path:
    """A learner's scorers for each of its settings, on the features chosen from the same patients."""

    features: tuple[Feature, ...]
    scorers: Sequence[Scorer]

    def scores(self, task: Task, patients: BoolArray) -> FloatArray:
        """One row for each setting."""
        batches = in_batches(task.matrix, task.rows[patients], self.features)
        return np.hstack([[scorer.score(values) for scorer in self.scorers] for values in batches])

    def tuned(self, held_out: FloatArray, follow_up: FollowUp, horizons: Sequence[Horizon]) -> Fit:
        """The setting with the lowest calibrated log loss at the longest horizon."""
        calibrators = [fit_calibrator(scores, follow_up, horizons) for scores in held_out]
        losses = [
            log_losses(calibrator.risks(scores)[:, -1], follow_up, horizons[-1].days).mean()
            for calibrator, scores in zip(calibrators, held_out, strict=True)
        ]
        best = int(np.argmin(losses))
        return Fit(self.features, self.scorers[best], calibrators[best])


def assign_folds(follow_up: FollowUp, horizons: Sequence[Horizon], seed: int, count: int = FOLDS) -> IntArray:
    """Deal patients into folds at random, each with its share of the events and survivors at each horizon."""
    stratum = sum(2 * follow_up.event_by(h.days).astype(int) for h in horizons)
    stratum = stratum + follow_up.followed_to(horizons[-1].days)
    order = np.lexsort((np.random.default_rng(seed).random(len(follow_up)), stratum))
    folds = np.empty(len(follow_up), dtype=np.int64)
    folds[order] = np.arange(len(follow_up)) % count
    return folds


def cross_fit(task: Task, learner: Learner, progress: Progress = silent) -> Trained:
    """Fit once without each fold, and once to everyone, by nested cross-validation.

    A fit is tuned and calibrated on held-out scores of its own training patients. For the fit without
    fold i, fold j's scores come from a fit without both; that one serves the fit without fold j too.
    """
    omissions = [frozenset(omitted) for size in (2, 1, 0) for omitted in combinations(range(FOLDS), size)]

    def without(omitted: frozenset[int]) -> tuple[_Path, dict[int, FloatArray]]:
        path = _learn(task, learner, ~np.isin(task.folds, list(omitted)), kept=len(omitted) < 2)
        return path, {fold: path.scores(task, task.folds == fold) for fold in omitted}

    learnt = dict(zip(omissions, _in_parallel(without, omissions, learner, progress), strict=True))

    def finish(omitted: frozenset[int]) -> Fit:
        inner = [fold for fold in range(FOLDS) if fold not in omitted]
        held_out = np.hstack([learnt[omitted | {fold}][1][fold] for fold in inner])
        follow_up = task.follow_up[np.concatenate([np.flatnonzero(task.folds == fold) for fold in inner])]
        return learnt[omitted][0].tuned(held_out, follow_up, task.horizons)

    return Trained(finish(frozenset()), tuple(finish(frozenset({fold})) for fold in range(FOLDS)))


def subset_fit(task: Task, learner: Learner, progress: Progress = silent) -> Trained:
    """As `cross_fit`, but each fit keeps a fifth of its patients back to be tuned and calibrated on.

    That takes 6 fits instead of 16, which suits cohorts with hundreds of events.
    """

    final, *fold_fits = _in_parallel(partial(_subset_fit, task, learner, True), range(-1, FOLDS), learner, progress)
    return Trained(final, tuple(fold_fits))


def held_out_risks(task: Task, learner: Learner) -> FloatArray:
    """Each patient's risks from a fit, as in `subset_fit`, without their fold. There may be any number of folds."""
    risks = np.empty((len(task.rows), len(task.horizons)))

    def score(fold: int) -> None:
        own = task.folds == fold
        risks[own] = _subset_fit(task, learner, False, fold).risks(task.matrix, task.rows[own])

    _in_parallel(score, range(task.folds.max() + 1), learner, silent)
    return risks


def split_fit(task: Task, learner: Learner, kept: bool = False) -> tuple[Fit, FloatArray]:
    """One fit to all but the test patients, whose fold is `TEST` and of whom there may be none; and everyone's risks.

    The fit is tuned and calibrated over the others' folds, and their own risks are those held-out ones.
    """
    training, folds = task.folds != TEST, range(task.folds.max() + 1)

    def without(fold: int) -> tuple[_Path, FloatArray]:
        path = _learn(task, learner, training & (task.folds != fold), kept and fold == TEST)
        return path, path.scores(task, task.folds == fold)

    (path, tested), *inner = _in_parallel(without, [TEST, *folds], learner, silent)
    rows = np.concatenate([np.flatnonzero(task.folds == fold) for fold in folds])
    held_out = np.hstack([scores for _, scores in inner])
    fit = path.tuned(held_out, task.follow_up[rows], task.horizons)
    setting = next(place for place, scorer in enumerate(path.scorers) if scorer is fit.scorer)
    risks = np.empty((len(task.rows), len(task.horizons)))
    risks[rows], risks[~training] = fit.calibrator.risks(held_out[setting]), fit.calibrator.risks(tested[setting])
    return fit, risks


def _subset_fit(task: Task, learner: Learner, kept: bool, without: int) -> Fit:
    own = task.folds != without
    subset = np.zeros_like(own)
    subset[own] = assign_folds(task.follow_up[own], task.horizons, task.seed + 1 + without % 100) == 0
    path = _learn(task, learner, own & ~subset, kept)
    return path.tuned(path.scores(task, subset), task.follow_up[subset], task.horizons)


def _learn(task: Task, learner: Learner, patients: BoolArray, kept: bool) -> _Path:
    if task.training_share < 1:
        patients = patients & (np.random.default_rng(task.seed).random(len(patients)) < task.training_share)
    rows, follow_up, days = task.rows[patients], task.follow_up[patients], task.horizons[-1].days
    drawn, sampling = draw_by_outcome(follow_up, days, task.controls_per_case, task.sample, task.seed)
    rows, follow_up = rows[drawn], follow_up[drawn]
    known = ~follow_up.lost_before(days)
    features = task.screen.select(task.matrix, rows[known], follow_up.event_by(days)[known])
    if not features:
        raise Refused("No feature is both common enough and related to the outcome. Add the demographics block.")
    if too_wide(features) and not learner.reads_sequences:
        raise Refused(
            f"{learner.label} cannot take {len(features):,} features. Use fewer periods, or set features.top_codes."
        )
    sparsely = learner.reads_sequences or learner.learns_sparsely
    values = (task.matrix.compact if sparsely else task.matrix.dense)(rows, features)
    examples = Examples(values, features, follow_up, days, task.seed, kept, task.case_weight, sampling)
    return _Path(features, learner.fit(examples))


def _in_parallel(
    work: Callable[[_Item], _Result], items: Sequence[_Item], learner: Learner, progress: Progress
) -> list[_Result]:
    results = []
    progress(0, f"Training {learner.label}")
    with threadpool_limits(1), ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        for result in pool.map(work, items):
            results.append(result)
            progress(len(results) / len(items), f"Training {learner.label}")
    return results
