"""One training run: several learners and their yardsticks, on the same folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from ckd_core.clinical.kfre import Kfre
from ckd_core.cohorts.cohort import Cohort
from ckd_core.cohorts.snapshot import DRUG_FLAGS
from ckd_core.errors import Refused
from ckd_core.features.columns import Levels, default_predictors, levels_of
from ckd_core.features.matrix import FeatureMatrix, FeatureRows
from ckd_core.features.screening import Screen, suspected_leaks
from ckd_core.models.learners.learner import Learner
from ckd_core.models.learners.registry import LEARNERS, learner_named, suited
from ckd_core.models.model import KFRE_HORIZONS, Inputs, Model, Predictions, all_features, equation_model, predict
from ckd_core.models.roster import FINAL, KEYED_BY, Roster, first_rows
from ckd_core.models.runner import FOLDS, Task, assign_folds, draw_sample, fit_without
from ckd_core.models.scope import TrainedRange, scope_of
from ckd_core.models.sufficiency import LEAST_EVENTS, LEAST_EVENTS_FROM_AN_EQUATION, default_horizons, require_enough
from ckd_core.progress import Progress, portion, silent
from ckd_core.statistics.arrays import IntArray
from ckd_core.statistics.follow_up import FollowUp, Status
from ckd_core.studies.horizons import Horizon
from ckd_core.studies.study import Study

AGE_AND_SEX = "age-sex"
SAMPLED_PAST = 100_000
"""A larger cohort is learnt from by way of a sample of this many, unless a plan asks for more."""
_LOGISTIC = LEARNERS["logistic"]
# With fewer, a fifth of the events would be too few to calibrate on.
_LEAST_EVENTS_FOR_SUBSET = 500


@dataclass(frozen=True)
class Plan:
    """What to train. With no horizons, the follow-up decides; `equations` are the ones to compare with."""

    predictors: tuple[str, ...]
    learners: tuple[Learner, ...]
    horizons: tuple[Horizon, ...] = ()
    equations: tuple[Kfre, ...] = ()
    seed: int = 0
    screen: Screen = field(default_factory=Screen)
    calibration_subset: bool = False
    controls_per_case: int | None = None
    case_weight: float = 1.0
    training_share: float = 1.0
    against_age_and_sex: bool = True
    folds: int = FOLDS
    """Fewer are used if one would have no event."""
    sample: int | None = None
    """About how many patients a fit learns from at most, by weighted sampling."""

    @property
    def most_patients(self) -> int:
        """For all of the learning: fitting, tuning and calibration."""
        return max(self.sample or 0, SAMPLED_PAST)


def study_plan(study: Study, predictors: tuple[str, ...], seed: int) -> Plan:
    features = study.features
    return Plan(
        predictors,
        tuple(map(learner_named, study.learners)),
        study.horizons,
        seed=seed,
        screen=Screen(
            features.screened,
            features.literature,
            features.least_patients,
            features.most_correlation,
            features.top_codes,
            features.boruta,
            seed=seed,
        ),
        case_weight=study.validation.case_weight,
        training_share=study.validation.training_share,
        controls_per_case=study.validation.controls_per_case,
        calibration_subset=study.validation.calibration == "subset",
    )


@dataclass(frozen=True, eq=False)
class Run:
    """The trained models by learner, what they are compared with, and everyone's held-out predictions."""

    models: dict[str, Model]
    yardsticks: dict[str, Model]
    held_out: pd.DataFrame
    predictions: dict[str, Predictions]
    """The trained models' own."""
    horizons: tuple[Horizon, ...]
    notes: tuple[str, ...]
    notes_without_counts: dict[str, str]
    """For each note that counts patients, its wording in a file that leaves the product."""


@dataclass(frozen=True, eq=False)
class _Participants:
    """The patients within the scope who have follow-up, as `rows` of the cohort. The other arrays follow those."""

    cohort: Cohort
    plan: Plan
    scope: TrainedRange
    levels: Levels
    rows: IntArray
    follow_up: FollowUp
    horizons: tuple[Horizon, ...]
    folds: IntArray
    first_rows: IntArray

    @property
    def calibrated_on_subsets(self) -> bool:
        events = int(self.follow_up.event_by(self.horizons[-1].days).sum())
        return self.plan.calibration_subset and events >= _LEAST_EVENTS_FOR_SUBSET

    def task(self, matrix: FeatureMatrix, rows: IntArray, places: IntArray) -> Task:
        """The learning task for the participants at `places`, whose features are in these `rows` of the matrix."""
        plan = self.plan
        _, earliest, group = np.unique(self.first_rows[places], return_index=True, return_inverse=True)
        given = matrix, rows, self.follow_up[places], self.folds[places], self.horizons, plan.seed, plan.screen
        sampling = plan.controls_per_case, plan.case_weight, plan.training_share, plan.sample
        return Task(*given, *sampling, first_rows=earliest[group], equations=plan.equations)

    def sampled(self, columns: tuple[str, ...], events: FeatureRows | None) -> Task:
        """The learning task for everyone or, if they are too many, a sample. Only their features are read."""
        outcomes = self.follow_up.event_by(self.horizons[-1].days)
        places, weight = draw_sample(outcomes, self.plan.most_patients, self.plan.seed)
        matrix = Inputs(self.cohort, columns, self.levels, events).of_rows(self.rows[places])
        return replace(self.task(matrix, np.arange(len(places)), places), others_weight=weight)

    def roster(self, columns: tuple[str, ...]) -> Roster:
        """Every participant and their fold, sampled or not: the fit without that fold saw neither kind."""
        return Roster.of(self.cohort.patients.filter({*columns, *KEYED_BY}).iloc[self.rows], columns, self.folds)

    def model(self, learner: Learner, task: Task, columns: tuple[str, ...], progress: Progress = silent) -> Model:
        task = replace(task, calibration_subset=self.calibrated_on_subsets)
        final, *others = (each.fit for each in fit_without(task, learner, range(FINAL, self.folds.max() + 1), progress))
        scope, outcome = self.scope.with_kfre() if learner.from_equation else self.scope, self.cohort.outcome or ""
        return Model(outcome, self.horizons, columns, scope, final, tuple(others), self.roster(columns), self.levels)


def train(cohort: Cohort, plan: Plan, events: FeatureRows | None = None, progress: Progress = silent) -> Run:
    """`events` are the features made from dated records, if any; `plan.predictors` are the cohort's own columns."""
    plan = replace(plan, learners=suited(plan.learners, cohort.outcome, plan.predictors))
    everyone = _participants(cohort, plan, events)
    rows, follow_up, horizons = everyone.rows, everyone.follow_up, everyone.horizons
    learners = [learner for learner in plan.learners if follow_up.timed or not learner.needs_times]
    if not learners:
        raise Refused(f"{plan.learners[0].label} needs follow-up times, and this table has none.")

    def task_for(columns: tuple[str, ...], events: FeatureRows | None) -> Task:
        task = everyone.sampled(columns, events)
        return task if events else replace(task, screen=replace(task.screen, boruta=False))

    task, share = task_for(plan.predictors, events), 0.9 / len(learners)
    models = {
        each.name: everyone.model(each, task, plan.predictors, portion(progress, done * share, (done + 1) * share))
        for done, each in enumerate(learners)
    }
    progress(0.9, "Training on age and sex alone, to compare")
    yardsticks = {equation.name: equation_model(equation) for equation in plan.equations}
    demographics = tuple(name for name in ("age", "male") if name in cohort.patients)
    if demographics and plan.against_age_and_sex:
        yardsticks = {AGE_AND_SEX: everyone.model(_LOGISTIC, task_for(demographics, None), demographics), **yardsticks}

    notes = [
        f"{each.label} was not trained: it needs follow-up times." for each in plan.learners if each not in learners
    ]
    known, outcomes = ~task.follow_up.lost_before(horizons[-1].days), task.follow_up.event_by(horizons[-1].days)
    without_counts = {}
    for feature, why in suspected_leaks(task.matrix, task.rows[known], outcomes[known])[:5]:
        leak = f"'{feature.label}' may give the outcome away, making these results too good to be true."
        without_counts[f"{leak} {why}."] = leak
    if len(rows) < len(cohort):
        left_out = (
            "of the patients were not learnt from, as they lack an outcome, follow-up or "
            "a key input, or were already on dialysis or transplanted."
        )
        without_counts[f"{len(cohort) - len(rows):,} {left_out}"] = f"Some {left_out}"
    notes += without_counts
    notes += _about_sampling(plan, len(rows))
    if not plan.horizons and follow_up.timed and horizons != KFRE_HORIZONS:
        notes.append(f"The follow-up and events support risks at {' and '.join(h.label for h in horizons)} only.")
    if plan.calibration_subset and not everyone.calibrated_on_subsets:
        notes.append(
            f"With under {_LEAST_EVENTS_FOR_SUBSET} events, risks were calibrated by nested cross-validation "
            "instead of on a subset."
        )
    progress(0.95, "Scoring each patient by a fit that never saw them")
    own, others = predicted(models, cohort, events), predicted(yardsticks, cohort, None)
    return Run(models, yardsticks, held_out_table(own | others, horizons), own, horizons, tuple(notes), without_counts)


def _about_sampling(plan: Plan, patients: int) -> list[str]:
    notes, most = [], plan.most_patients
    if patients > most:
        notes.append(
            f"With over {most:,} patients, the models were fitted, tuned and calibrated on a weighted sample of that "
            "many, drawn at random with and without the outcome. These results are for everyone. "
            "To learn from more, give ckd train a larger --sample."
        )
    if plan.sample and plan.sample < min(patients, most):
        notes.append(
            f"Fits with over {plan.sample:,} patients learnt from a weighted sample: everyone with the outcome, and a "
            "random draw of the others."
            + (" Calibration and these results were not sampled." if patients <= most else "")
        )
    return notes


def train_for_death(cohort: Cohort, run: Run, seed: int, sample: int | None = None) -> Model | None:
    """The competing risk: of dying before the outcome. None where deaths are unknown or too few."""
    follow_up = cohort.follow_up
    if follow_up is None or not follow_up.deaths_known:
        return None
    swapped = np.choose(follow_up.status, [Status.CENSORED, Status.DEATH, Status.EVENT])
    dying = Cohort(cohort.patients, "death", replace(follow_up, status=swapped))
    predictors = tuple(name for name in default_predictors(cohort) if name not in DRUG_FLAGS)
    plan = Plan(predictors, (_LOGISTIC,), run.horizons, seed=seed, calibration_subset=True, sample=sample)
    try:
        everyone = _participants(dying, plan, None)
        return everyone.model(_LOGISTIC, everyone.sampled(predictors, None), predictors)
    except Refused:
        return None


def fit_for_today(cohort: Cohort, plan: Plan, events: FeatureRows | None) -> Model:
    """A model that only scores new patients: the first learner, fitted to everyone, with no held-out fits."""
    plan = replace(plan, learners=suited(plan.learners, cohort.outcome, plan.predictors))
    everyone = _participants(cohort, plan, events)
    (final,) = fit_without(everyone.sampled(plan.predictors, events), plan.learners[0], [FINAL])
    return Model(
        cohort.outcome or "", everyone.horizons, plan.predictors, everyone.scope, final.fit, levels=everyone.levels
    )


def learning_task(cohort: Cohort, plan: Plan, events: FeatureMatrix | None) -> tuple[TrainedRange, Task]:
    """The scope, and all of the patients within it who have follow-up, in their folds; or a refusal."""
    everyone = _participants(cohort, plan, events)
    matrix = all_features(cohort, plan.predictors, everyone.levels, events)
    return everyone.scope, everyone.task(matrix, everyone.rows, np.arange(len(everyone.rows)))


def _participants(cohort: Cohort, plan: Plan, events: FeatureRows | None) -> _Participants:
    if cohort.follow_up is None or cohort.outcome is None:
        raise Refused("These data have no outcomes to learn from. KFRE gives risks without any training.")
    if not plan.predictors and not (events and events.of_rows(np.arange(0)).features):
        raise Refused("There is nothing to predict from. Pick at least one column as a predictor.")
    usable = cohort.followed & np.asarray(cohort.ineligible.isna())
    scope = scope_of(cohort, usable, plan.predictors)
    rows = np.flatnonzero(usable & np.asarray(scope.why_not(cohort.patients).isna()))
    follow_up = cohort.follow_up[rows]
    horizons = tuple(sorted(set(plan.horizons))) or default_horizons(follow_up)
    from_equation = all(each.from_equation for each in suited(plan.learners, cohort.outcome, plan.predictors))
    require_enough(
        follow_up, horizons, cohort.outcome, LEAST_EVENTS_FROM_AN_EQUATION if from_equation else LEAST_EVENTS
    )
    count = min(plan.folds, int(follow_up.event_by(horizons[-1].days).sum()))
    first = first_rows(cohort.patients[["real_id", "patient_key"]].iloc[rows])
    folds = assign_folds(follow_up, horizons, plan.seed, count)[first]
    levels = levels_of(cohort, plan.predictors)
    return _Participants(cohort, plan, scope, levels, rows, follow_up, horizons, folds, first)


def predicted(models: Mapping[str, Model], cohort: Cohort, events: FeatureRows | None) -> dict[str, Predictions]:
    return {name: predict(model, cohort, events) for name, model in models.items()}


def held_out_table(candidates: Mapping[str, Predictions], horizons: Sequence[Horizon]) -> pd.DataFrame:
    """One long table, for the patients that the first candidate scores. Every comparison is a grouping of it.

    Its columns are `patient_id, age, egfr, followup_days, status, candidate, horizon, risk`. The id is a row number.
    """
    tables, patients = [], None
    for name, predictions in candidates.items():
        rows, follow_up = predictions.past()
        if follow_up is None:
            continue
        if patients is None:
            outcomes = {"followup_days": follow_up.days, "status": follow_up.status}
            known = {name: predictions.cohort.column(name)[rows] for name in ("age", "egfr")}
            patients = pd.DataFrame({"patient_id": rows, **known, **outcomes})
        for horizon in (each for each in horizons if each in predictions.model.horizons):
            risk = predictions.risk(horizon)[patients["patient_id"]]
            tables.append(patients.assign(candidate=name, horizon=horizon.key, risk=risk)[~np.isnan(risk)])
    return pd.concat(tables, ignore_index=True)
