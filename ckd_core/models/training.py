"""One training run: several learners and their yardsticks, on the same folds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ckd_core.clinical.kfre import Kfre
from ckd_core.cohorts.cohort import Cohort
from ckd_core.errors import Refused
from ckd_core.features.columns import column_features, levels_of
from ckd_core.models.equations import KFRE_HORIZONS, equation_model
from ckd_core.models.learners.learner import Learner
from ckd_core.models.learners.logistic import LOGISTIC
from ckd_core.models.model import Model, roster
from ckd_core.models.predictions import Predictions, predict
from ckd_core.models.runner import Task, assign_folds, cross_fit
from ckd_core.models.scope import Scope, scope_of
from ckd_core.models.sufficiency import default_horizons, require_enough
from ckd_core.progress import Progress, portion, silent
from ckd_core.studies.horizons import Horizon

AGE_AND_SEX = "age-sex"


@dataclass(frozen=True)
class Plan:
    """What to train. With no horizons, the follow-up decides; `equations` are the ones to compare with."""

    predictors: tuple[str, ...]
    learners: tuple[Learner, ...]
    horizons: tuple[Horizon, ...] = ()
    equations: tuple[Kfre, ...] = ()
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Run:
    """The trained models, by learner, and one long table of every candidate's held-out predictions.

    The table's columns are `candidate, patient_id, fold, horizon, risk, followup_days, status`.
    """

    models: dict[str, Model]
    scope: Scope
    learnt_from: pd.DataFrame
    held_out: pd.DataFrame
    horizons: tuple[Horizon, ...]
    notes: tuple[str, ...]


def train(cohort: Cohort, plan: Plan, progress: Progress = silent) -> Run:
    if cohort.follow_up is None or cohort.outcome is None:
        raise Refused("These data have no outcomes to learn from. KFRE gives risks without any training.")
    if not plan.predictors:
        raise Refused("There is nothing to predict from. Pick at least one column as a predictor.")
    usable = cohort.followed & np.asarray(cohort.ineligible.isna())
    scope = scope_of(cohort, usable, plan.predictors)
    rows = np.flatnonzero(usable & np.asarray(scope.why_not(cohort.patients).isna()))
    follow_up = cohort.follow_up[rows]
    horizons = tuple(sorted(set(plan.horizons))) or default_horizons(follow_up)
    require_enough(follow_up, horizons, cohort.outcome)
    learners = [learner for learner in plan.learners if follow_up.timed or not learner.needs_times]
    if not learners:
        raise Refused(f"{plan.learners[0].label} needs follow-up times, and this table has none.")

    folds = assign_folds(follow_up, horizons, plan.seed)
    learnt_from = roster(cohort).iloc[rows].assign(fold=folds)
    candidates = {learner.name: (learner, plan.predictors) for learner in learners}
    if demographics := tuple(name for name in ("age", "male") if name in cohort.patients):
        candidates[AGE_AND_SEX] = (LOGISTIC, demographics)
    levels = levels_of(cohort, plan.predictors)
    models, predictions = {}, {}
    for done, (name, (learner, predictors)) in enumerate(candidates.items()):
        matrix = column_features(cohort, predictors, levels)
        step = portion(progress, done / len(candidates), (done + 1) / len(candidates))
        trained = cross_fit(Task(matrix, rows, follow_up, folds, horizons, plan.seed), learner, matrix.features, step)
        model = Model(
            cohort.outcome, horizons, predictors, scope, trained.final, trained.fold_fits, learnt_from, levels
        )
        predictions[name] = predict(model, cohort, matrix, same_ids=True)
        if name != AGE_AND_SEX:
            models[name] = model
    for equation in plan.equations:
        predictions[equation.name] = predict(equation_model(equation), cohort, column_features(cohort, equation.inputs))

    patients = learnt_from[["patient_id", "fold"]].assign(followup_days=follow_up.days, status=follow_up.status)
    held_out = pd.concat(_long(patients, name, each, horizons) for name, each in predictions.items())
    notes = _notes(len(cohort) - len(rows), [learner for learner in plan.learners if learner not in learners])
    if not plan.horizons and follow_up.timed and horizons != KFRE_HORIZONS:
        notes += (f"The follow-up and events support risks at {' and '.join(h.label for h in horizons)} only.",)
    return Run(models, scope, learnt_from, held_out.reset_index(drop=True), horizons, notes)


def _long(
    patients: pd.DataFrame, candidate: str, predictions: Predictions, horizons: Sequence[Horizon]
) -> pd.DataFrame | None:
    if predictions.why_no_outcomes:
        return None
    tables = [
        patients.assign(candidate=candidate, horizon=h.key, risk=predictions.risk(h)[patients.index])
        for h in horizons
        if h in predictions.model.horizons
    ]
    return pd.concat(tables).dropna(subset="risk") if tables else None


def _notes(left_out: int, skipped: Sequence[Learner]) -> tuple[str, ...]:
    notes = [f"{learner.label} was not trained: it needs follow-up times." for learner in skipped]
    if left_out:
        notes.append(
            f"{left_out:,} of the patients were not learnt from, as they lack an outcome, follow-up or a key "
            "input, or were already on dialysis or transplanted."
        )
    return tuple(notes)
