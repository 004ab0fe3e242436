"""One patient's chance of each next stage, by a run in service that has models for it."""

from functools import lru_cache

from ckd_core.cohorts.cohort import Cohort
from ckd_core.explain.stages import NextStages, stage_risks
from ckd_core.features.matrix import FeatureMatrix
from ckd_core.models.model import Model
from ckd_core.models.predictions import all_features
from ckd_core.scoring.catalogue import card_of, runs_in_service
from ckd_core.scoring.cohorts import Sample
from ckd_core.scoring.sources import Records
from ckd_core.scoring.view import View
from ckd_core.studies.horizons import Horizon
from ckd_core.workflows.clinic.patients import row_of
from ckd_core.workspace.models import LEARNT, read_stage_models
from ckd_core.workspace.shelf import Artefact


def run_for(view: View) -> Artefact | None:
    """The chosen model's own run comes first. These models learnt from everyone, so they serve only for today."""
    if view.scoring.as_of is None or view.scoring.as_of != view.scoring.records.through:
        return None
    own = [view.model.run] if view.model.run and view.scoring.own_data else []
    runs = [*own, *runs_in_service(view.actor, view.dataset)]
    studies = ((run, card_of(run).study) for run in runs)
    return next((run for run, study in studies if study and study.stages and not study.retrospective), None)


def next_stages(view: View, patient_id: str) -> NextStages:
    run, row = run_for(view), row_of(view, patient_id)
    study = card_of(run).study if run else None
    assert run and study and study.stages
    # Every study's cohort for today lists the same patients, in the same order.
    cohort, matrix = _today(view.scoring.records, run)
    egfr, why_none = float(cohort.column("egfr")[row]), cohort.ineligible[row]
    typed = cohort.patients.iloc[row].get("egfr_typed")
    under = isinstance(typed, str) and typed.startswith("<")
    ahead = [each for each in study.stages.thresholds if not why_none and (each < egfr if under else each <= egfr)]
    thresholds, horizons = tuple(sorted(ahead, reverse=True)), tuple(sorted(study.stages.horizons))
    risks = stage_risks(_models(run), thresholds, horizons, cohort.patients, matrix, row)
    return NextStages(thresholds, horizons, risks, egfr, why_none, run.name, run.synthetic)


@lru_cache(maxsize=2)
def _models(run: Artefact) -> dict[tuple[int, Horizon], Model]:
    return read_stage_models(run.folder)


@lru_cache(maxsize=2)
def _today(records: Records, run: Artefact) -> tuple[Cohort, FeatureMatrix]:
    card = card_of(run)
    assert card.study and card.study.stages
    widest = card.study.falling_under(min(card.study.stages.thresholds))
    sample = Sample(records, widest, records.through, run.folder / LEARNT)
    levels = next((model.levels for model in _models(run).values()), {})
    return sample.cohort, all_features(sample.cohort, card.predictors, levels, sample.events)
