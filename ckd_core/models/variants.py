"""One variant of a study with its first learner: measured, or fitted, without the rest of a training run."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ckd_core.cohorts.cohort import Cohort
from ckd_core.features.columns import levels_of
from ckd_core.features.feature import Feature
from ckd_core.features.matrix import FeatureMatrix
from ckd_core.models.model import Model
from ckd_core.models.predictions import all_features
from ckd_core.models.runner import TEST, Task, assign_folds, held_out_risks, split_fit
from ckd_core.models.training import Plan, learnable
from ckd_core.statistics.arrays import BoolArray


def variant_task(
    cohort: Cohort, plan: Plan, events: FeatureMatrix | None, test_share: float | None = None, common: bool = False
) -> Task:
    """With `test_share`, that share of the patients have the fold `TEST`, and no fit learns from them.

    They are drawn within strata of the outcome or, if `common`, by id, so that every variant tests the same ones.
    """
    _, rows, follow_up, horizons = learnable(cohort, plan, events)
    matrix = all_features(cohort, plan.predictors, levels_of(cohort, plan.predictors), events)
    count = min(plan.folds, int(follow_up.event_by(horizons[-1].days).sum()))
    folds = assign_folds(follow_up, horizons, plan.seed, count)
    if test_share:
        if common:
            tested = _drawn_by_id(cohort.patients["patient_id"].iloc[rows], test_share, plan.seed)
        else:
            # Patients are dealt in turn within strata, so taking them at even steps keeps each stratum's share.
            turn = assign_folds(follow_up, horizons, plan.seed, len(rows))
            tested = np.floor((turn + 1) * test_share) > np.floor(turn * test_share)
        folds[tested], folds[~tested] = TEST, assign_folds(follow_up[~tested], horizons, plan.seed, plan.folds)
    return plan.task(matrix, rows, follow_up, folds, horizons)


def cross_validate(cohort: Cohort, plan: Plan, task: Task) -> pd.DataFrame:
    """Predictions as in `held_out_predictions`, keeping no model."""
    learner = plan.learners[0]
    risks = split_fit(task, learner)[1] if (task.folds == TEST).any() else held_out_risks(task, learner)
    outcomes = {"fold": task.folds, "followup_days": task.follow_up.days, "status": task.follow_up.status}
    patients = cohort.patients[["patient_id"]].iloc[task.rows].assign(**outcomes)
    tables = (
        patients.assign(candidate=learner.name, horizon=horizon.key, risk=risk)
        for horizon, risk in zip(task.horizons, risks.T, strict=True)
    )
    return pd.concat(tables, ignore_index=True)


def selected(task: Task) -> tuple[tuple[Feature, ...], tuple[Feature, ...]]:
    """The features that Boruta is offered, and those that it picks, without the test patients."""
    days = task.horizons[-1].days
    known = (task.folds != TEST) & ~task.follow_up.lost_before(days)
    given = task.matrix, task.rows[known], task.follow_up.event_by(days)[known]
    return replace(task.screen, boruta=False).select(*given), replace(task.screen, boruta=True).select(*given)


def fit_for_today(cohort: Cohort, plan: Plan, events: FeatureMatrix | None) -> Model:
    """Fitted to everyone, and tuned and calibrated over their folds. It keeps no fit that could judge it."""
    scope, task = learnable(cohort, plan, events)[0], variant_task(cohort, plan, events)
    fit, levels = split_fit(task, plan.learners[0], kept=True)[0], levels_of(cohort, plan.predictors)
    return Model(cohort.outcome or "", task.horizons, plan.predictors, scope, fit, levels=levels)


def _drawn_by_id(ids: pd.Series, share: float, seed: int) -> BoolArray:
    lots = pd.util.hash_pandas_object(f"{seed}:" + ids, index=False).to_numpy() / 2.0**64
    return np.asarray(lots < share)
