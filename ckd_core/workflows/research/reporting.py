"""Analyses of a model, as sections that pages draw and reports print."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import pandas as pd

from ckd_core.access.actors import Actor, Permission
from ckd_core.cohorts.cohort import Cohort
from ckd_core.errors import Refused
from ckd_core.evaluation.comparison import Result, candidate_label
from ckd_core.models.predictions import Predictions, predict
from ckd_core.progress import Progress, portion, silent
from ckd_core.replication.associations import association_sections
from ckd_core.replication.experiments import experiment_sections
from ckd_core.reports.document import Note, Section, Text, html
from ckd_core.reports.models import exported_sections, run_sections, sections
from ckd_core.reports.models.evidence import Evidence
from ckd_core.reports.models.performance import performance_table
from ckd_core.reports.suppression import WHAT_IS_HIDDEN
from ckd_core.reports.wording import SYNTHETIC
from ckd_core.scoring.catalogue import Card, card_of, runs_on
from ckd_core.scoring.cohorts import Sample, later_sample
from ckd_core.scoring.policies import current_policy
from ckd_core.scoring.view import Scoring, View
from ckd_core.studies.horizons import Horizon
from ckd_core.tiers.policy import Cutoffs
from ckd_core.workflows.clinic import patients
from ckd_core.workflows.models.performance import evaluation_view
from ckd_core.workflows.models.training import TrainingRequest, train_model
from ckd_core.workspace.reports import read_report, write_report
from ckd_core.workspace.shelf import Artefact

Analysis = Callable[[Evidence], Section]

_EXPORTED = "exported"
_REPORTED: tuple[Analysis, ...] = (
    sections.subgroups,
    sections.tier_outcomes,
    sections.ppv_score,
    sections.accuracy_by_cutoff,
    sections.tier_profiles,
    sections.errors,
    sections.lead_time,
)


def analyse(view: View, analysis: Analysis) -> Section:
    """On the patients that the model is judged by, with the current policy's cutoffs."""
    return _analyse(view.scoring, view.horizon, current_policy(view).cutoffs, analysis)


def judged_evidence(view: View) -> Evidence:
    return _evidence(view.judged, view.horizon, current_policy(view).cutoffs)


def runs_compared(actor: Actor, dataset: Artefact) -> pd.DataFrame:
    """Each run's best learner at its longest horizon. Runs on different patients or outcomes do not compare."""
    rows = {}
    for run in runs_on(actor, dataset):
        card = card_of(run)
        best = _best_learner(card)
        design = ", retrospective" * bool(card.study and card.study.retrospective)
        model = f"{run.name}, version {run.version}: {candidate_label(best.candidate)}"
        rows[f"{model}; {card.outcome} {best.horizon.within}{design}"] = best.performance
    return performance_table("Run", rows)


def training_cohort(view: View) -> Cohort:
    """For a view of a run on the data that it was trained on."""
    study = card_of(view.model.run).study if view.model.run else None
    return Sample(view.scoring.records, study).cohort if study else view.judged.cohort


def run_report(view: View, exported: bool = False) -> list[Section]:
    """Everything known about a trained model, on the data that it was trained on."""
    if view.model.run is None:
        raise Refused("An equation has no training run to report on.")
    card = card_of(view.model.run)
    about = (
        [Text(text) for text in (card.study.description, card.study.source and f"After {card.study.source}.") if text]
        if card.study
        else []
    )
    scope = Text(f"Results are for {view.model.label}, {view.question}, with {current_policy(view).label}.")
    notes = [Note(SYNTHETIC)] * view.dataset.synthetic + [Note(WHAT_IS_HIDDEN)] * exported
    compared = [run_sections.comparison_section(card.comparison, card.outcome, card.horizons, card.notes)]
    compared += [run_sections.later_section(card.later)] if card.later else []
    if exported:
        compared = list(map(run_sections.without_counts, compared))
        evidence = judged_evidence(view)
        cohort = run_sections.exported_cohort_section(training_cohort(view), card.horizons, evidence.follow_up)
        analyses = exported_sections.analyses(evidence)
    else:
        cohort = run_sections.cohort_section(training_cohort(view), card.horizons)
        analyses = [analyse(view, analysis) for analysis in _REPORTED]
    return [
        Section("The question", (*about, scope, *notes)),
        cohort,
        run_sections.features_section(card.feature_steps, patients.drivers(view)),
        compared[0],
        *analyses,
        *([compared[1], *_in_the_later_period(view, exported)] if card.later else []),
    ]


def stored_report(view: View) -> list[Section] | None:
    """The report of the whole study, if the run was made as part of one."""
    stored = view.actor.workspace.reports.versions(view.model.run.id) if view.model.run else []
    return _read(stored[-1]) if stored else None


def exported_report(view: View) -> list[Section]:
    """The report as it may leave the product, with small counts suppressed."""
    stored = view.actor.workspace.reports.versions(view.model.run.id) if view.model.run else []
    if stored and (folder := stored[-1].folder / _EXPORTED).is_dir():
        return read_report(folder)
    return run_report(view, exported=True)


def report_html(view: View) -> str:
    view.actor.require(Permission.EXPORT)
    study = view.model.study
    title = (study.title or study.name) if study else f"Predicting {view.model.outcome}"
    return html(title, f"Dataset {view.dataset.name}, version {view.dataset.version}", exported_report(view))


def run_study(actor: Actor, request: TrainingRequest, progress: Progress = silent) -> View:
    """Train the study, run its experiments, and keep the report with its models."""
    share = 0.2 if request.study and request.study.experiments else 0.85
    run = train_model(actor, request, portion(progress, 0, share))
    # The report is about the study's own model, even where KFRE stays recommended.
    view, study = evaluation_view(actor, f"{run.name}/{_best_learner(card_of(run)).candidate}"), card_of(run).study
    progress(share, "Analysing the held-out predictions")
    report, exported = run_report(view), run_report(view, exported=True)
    if study:
        records = view.scoring.records
        experiments = list(experiment_sections(records, study, request.seed, portion(progress, share, 0.95)))
        progress(0.95, "Writing the report")
        both = [*experiments, *association_sections(records, study, request.seed)]
        report[4:4], exported[4:4] = [each[0] for each in both], [each[1] for each in both]

    def write(folder: Path) -> None:
        write_report(folder, report)
        (folder / _EXPORTED).mkdir()
        write_report(folder / _EXPORTED, exported)

    actor.workspace.reports.add(run.id, write, source=view.dataset)
    return view


def _best_learner(card: Card) -> Result:
    own = (each for each in card.comparison.results if each.candidate in card.learners)
    return min((each for each in own if each.horizon == card.horizons[-1]), key=lambda e: e.performance.log_loss or 0)


@lru_cache(maxsize=2)
def _read(report: Artefact) -> list[Section]:
    return read_report(report.folder)


@lru_cache(maxsize=32)
def _analyse(scoring: Scoring, horizon: Horizon, cutoffs: Cutoffs, analysis: Analysis) -> Section:
    return analysis(_evidence(scoring.judged, horizon, cutoffs))


def _in_the_later_period(view: View, exported: bool) -> list[Section]:
    """Subgroups there, and the PPV score as the earlier period would have mapped it."""
    later = later_sample(view.scoring.past())
    if later is None:
        return []
    cutoffs = current_policy(view).cutoffs
    predictions = predict(view.judged.model, later.cohort, later.events)
    evidence, earlier = (_evidence(each, view.horizon, cutoffs) for each in (predictions, view.judged))
    if exported:
        found = exported_sections.later_analyses(evidence, earlier)
    else:
        found = [sections.subgroups(evidence), sections.tier_outcomes(evidence), sections.ppv_score(evidence, earlier)]
    return [replace(section, title=f"The later period: {section.title}") for section in found]


def _evidence(predictions: Predictions, horizon: Horizon, cutoffs: Cutoffs) -> Evidence:
    rows, follow_up = predictions.past()
    judged = predictions.cohort.patients.iloc[rows].reset_index(drop=True)
    return Evidence(judged, predictions.risk(horizon)[rows], follow_up, horizon, predictions.model.outcome, cutoffs)
