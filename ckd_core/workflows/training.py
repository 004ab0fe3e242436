"""Train models on a dataset, and keep them with the comparison that recommends one."""

from dataclasses import dataclass

from ckd_core.clinical.kfre import EQUATIONS
from ckd_core.errors import Refused
from ckd_core.evaluation.comparison import compare
from ckd_core.features.columns import column_label, default_predictors
from ckd_core.ingest.roles import QUANTITIES, SEX_ROLES, family
from ckd_core.models import training
from ckd_core.models.learners.registry import LEARNERS, learner_named
from ckd_core.models.sufficiency import default_horizons
from ckd_core.progress import Progress, portion, silent
from ckd_core.records.baseline import EXTRA_PREFIX, VARIABLES
from ckd_core.studies.horizons import Horizon
from ckd_core.workflows.actors import Actor, Permission
from ckd_core.workflows.catalogue import equations_for
from ckd_core.workflows.datasets import contents, find_dataset, import_report
from ckd_core.workflows.names import checked_name
from ckd_core.workflows.view import cohort_of, require_patients
from ckd_core.workspace.models import Card, data_digest, library_versions, write_run
from ckd_core.workspace.shelf import Artefact


@dataclass(frozen=True)
class TrainingRequest:
    """`add` and `leave_out` change the default predictors. With no learner, all compete."""

    dataset: str
    name: str
    learner: str | None = None
    horizons: tuple[Horizon, ...] = ()
    add: tuple[str, ...] = ()
    leave_out: tuple[str, ...] = ()
    seed: int = 0


@dataclass(frozen=True)
class Predictor:
    column: str
    label: str
    default: bool
    looks_like_future: bool = False


def predictors_on_offer(actor: Actor, dataset: Artefact) -> list[Predictor]:
    require_patients(actor, dataset)
    cohort = cohort_of(dataset)
    defaults = default_predictors(cohort)
    known = [name for name in (*VARIABLES, "race") if name in cohort.patients]
    return [Predictor(name, column_label(name), name in defaults) for name in known] + [
        Predictor(EXTRA_PREFIX + extra.header, extra.header, False, extra.looks_like_future)
        for extra in contents(actor, dataset).extra_columns
    ]


def usual_horizons(actor: Actor, dataset: Artefact) -> tuple[Horizon, ...]:
    """Empty for a dataset without outcomes."""
    require_patients(actor, dataset)
    cohort = cohort_of(dataset)
    return () if cohort.follow_up is None else default_horizons(cohort.follow_up[cohort.followed])


def train_model(actor: Actor, request: TrainingRequest, progress: Progress = silent) -> Artefact:
    actor.require(Permission.TRAIN)
    dataset = find_dataset(actor, request.dataset)
    name = _model_name(actor, request.name, dataset)
    predictors = _predictors(actor, dataset, request)
    plan = training.Plan(
        predictors=tuple(predictor.column for predictor in predictors),
        learners=(learner_named(request.learner),) if request.learner else tuple(LEARNERS.values()),
        horizons=request.horizons,
        # Until a region is chosen, a model must beat whichever form fits best.
        equations=tuple(
            EQUATIONS.values() if dataset.synthetic else equations_for(actor, dataset) or EQUATIONS.values()
        ),
        seed=request.seed,
    )
    run = training.train(cohort_of(dataset), plan, portion(progress, 0, 0.95))
    progress(0.95, "Comparing the models on held-out patients")
    comparison = compare(run.held_out)
    leaks = [
        f"'{predictor.label}' looks as if it was recorded after baseline. If so, these results are too good to be true."
        for predictor in predictors
        if predictor.looks_like_future
    ]
    model = next(iter(run.models.values()))
    card = Card(
        outcome=model.outcome,
        levels=model.levels,
        horizons=run.horizons,
        predictors=plan.predictors,
        scope=run.scope,
        learners=tuple(run.models),
        chosen=request.learner or comparison.recommended,
        comparison=comparison,
        notes=(*leaks, *run.notes),
        seed=request.seed,
        data_digest=data_digest(dataset.folder),
        libraries=library_versions(),
    )
    return actor.workspace.models.add(name, lambda folder: write_run(folder, card, run), source=dataset)


def _model_name(actor: Actor, name: str, dataset: Artefact) -> str:
    name = checked_name(name, "model", dataset.synthetic)
    if name in EQUATIONS or "/" in name:
        raise Refused("A model's name cannot contain '/' or be that of a built-in equation. Choose another.")
    if any(run.synthetic != dataset.synthetic for run in actor.workspace.models.versions(name)):
        raise Refused(f"'{name}' would mix models of real and of synthetic patients. Choose another name.")
    return name


def _predictors(actor: Actor, dataset: Artefact, request: TrainingRequest) -> list[Predictor]:
    """Columns may be named as stored, as labelled, or by their header in the imported file."""
    offered = predictors_on_offer(actor, dataset)
    by_name = {name.casefold(): each for each in offered for name in (each.label, each.column)}
    for column in import_report(actor, dataset).columns:
        if stored := by_name.get(_stored_column(column.role)):
            by_name.setdefault(column.header.casefold(), stored)
    for name in (*request.add, *request.leave_out):
        if name.casefold() not in by_name:
            labels = ", ".join(each.label for each in offered)
            raise Refused(f"'{name}' is not a column that can be a predictor. Choose from: {labels}.")
    added, left_out = ({by_name[name.casefold()] for name in names} for names in (request.add, request.leave_out))
    return [each for each in offered if (each.default or each in added) and each not in left_out]


def _stored_column(role: str) -> str:
    if quantity := QUANTITIES.get(family(role)):
        return quantity.stored_as
    return "male" if role in SEX_ROLES else role
