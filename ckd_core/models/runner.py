"""Cross-validated training, in which nothing about a held-out patient reaches the fit that scores them."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from threadpoolctl import threadpool_limits

from ckd_core.features.feature import Feature
from ckd_core.features.matrix import FeatureMatrix
from ckd_core.models.calibrator import Calibrator, fit_calibrator
from ckd_core.models.fit import Fit
from ckd_core.models.learners.learner import Examples, Learner, Scorer
from ckd_core.progress import Progress, silent
from ckd_core.statistics.arrays import FloatArray, IntArray
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.statistics.metrics import log_losses
from ckd_core.studies.horizons import Horizon

FOLDS = 5
# Each thread holds its own copy of the training rows.
_MOST_THREADS = 4


@dataclass(frozen=True, eq=False)
class Task:
    """What is to be learnt. `follow_up` and `folds` follow `rows`, the cohort's patients that take part."""

    matrix: FeatureMatrix
    rows: IntArray
    follow_up: FollowUp
    folds: IntArray
    horizons: tuple[Horizon, ...]
    seed: int


@dataclass(frozen=True)
class Trained:
    final: Fit
    fold_fits: tuple[Fit, ...]


def assign_folds(follow_up: FollowUp, horizons: Sequence[Horizon], seed: int) -> IntArray:
    """Deal patients into folds at random, each with its share of the events and survivors at each horizon."""
    stratum = sum(2 * follow_up.event_by(h.days).astype(int) for h in horizons)
    stratum = stratum + follow_up.followed_to(horizons[-1].days)
    order = np.lexsort((np.random.default_rng(seed).random(len(follow_up)), stratum))
    folds = np.empty(len(follow_up), dtype=np.int64)
    folds[order] = np.arange(len(follow_up)) % FOLDS
    return folds


def cross_fit(task: Task, learner: Learner, features: tuple[Feature, ...], progress: Progress = silent) -> Trained:
    """Fit once without each fold, and once to everyone, by nested cross-validation.

    A fit is tuned and calibrated on held-out scores of its own training patients. For the fit without
    fold i, fold j's scores come from a fit without both; that one serves the fit without fold j too.
    """
    folds = range(FOLDS)
    omissions = [frozenset(omitted) for size in (2, 1, 0) for omitted in combinations(folds, size)]
    scorers: dict[frozenset[int], Sequence[Scorer]] = {}
    scores: dict[tuple[frozenset[int], int], FloatArray] = {}

    def fit_without(omitted: frozenset[int]) -> None:
        training = ~np.isin(task.folds, list(omitted))
        values = task.matrix.dense(task.rows[training], features)
        follow_up, kept = task.follow_up[training], len(omitted) < 2
        examples = Examples(values, features, follow_up, task.horizons[-1].days, task.seed, kept)
        scorers[omitted] = learner.fit(examples)
        for fold in omitted:
            values = task.matrix.dense(task.rows[task.folds == fold], features)
            scores[omitted, fold] = np.array([scorer.score(values) for scorer in scorers[omitted]])

    progress(0, f"Training {learner.label}")
    with threadpool_limits(1), ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        for done, _ in enumerate(pool.map(fit_without, omissions), 1):
            progress(done / len(omissions), f"Training {learner.label}")

    def finish(omitted: frozenset[int]) -> Fit:
        inner = [fold for fold in folds if fold not in omitted]
        held_out = np.hstack([scores[omitted | {fold}, fold] for fold in inner])
        follow_up = task.follow_up[np.concatenate([np.flatnonzero(task.folds == fold) for fold in inner])]
        setting, calibrator = _tune(held_out, follow_up, task.horizons)
        return Fit(features, scorers[omitted][setting], calibrator)

    return Trained(finish(frozenset()), tuple(finish(frozenset({fold})) for fold in folds))


def _tune(scores: FloatArray, follow_up: FollowUp, horizons: Sequence[Horizon]) -> tuple[int, Calibrator]:
    """The setting (a row of `scores`) with the lowest calibrated log loss at the longest horizon."""
    calibrators = [fit_calibrator(row, follow_up, horizons) for row in scores]
    losses = [
        log_losses(calibrator.risks(row)[:, -1], follow_up, horizons[-1].days).mean()
        for calibrator, row in zip(calibrators, scores, strict=True)
    ]
    best = int(np.argmin(losses))
    return best, calibrators[best]
