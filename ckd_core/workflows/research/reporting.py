"""Analyses of a model, as sections that pages draw and reports print."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from ckd_core.access.actors import Actor, Permission
from ckd_core.charts.disease_map import k_curve
from ckd_core.clinical.kfre import EQUATIONS
from ckd_core.cohorts.cohort import Cohort
from ckd_core.embeddings.embedding import Embedding
from ckd_core.errors import Refused
from ckd_core.evaluation.comparison import Result, candidate_label
from ckd_core.progress import Progress, portion, silent
from ckd_core.replication.associations import run_associations
from ckd_core.replication.experiments import run_experiments
from ckd_core.reports.disclosure import EXACT, WHAT_IS_HIDDEN, Disclosure
from ckd_core.reports.document import Chart, Note, Section, Text, html, marked_synthetic
from ckd_core.reports.models import accuracy, risk_tiers, runs
from ckd_core.reports.models.evidence import Evidence
from ckd_core.reports.wording import SYNTHETIC
from ckd_core.scoring.care import shows_si_units
from ckd_core.scoring.catalogue import RunCard, card_of, runs_on
from ckd_core.scoring.cohorts import StudyCohort, table_cohort
from ckd_core.scoring.in_service import current_policy
from ckd_core.scoring.sources import PatientSource
from ckd_core.scoring.view import Scoring, View
from ckd_core.studies.horizons import Horizon
from ckd_core.studies.questions import population_of, question_of, title_of
from ckd_core.studies.study import Study
from ckd_core.tiers.policy import Cutoffs
from ckd_core.workflows.models.performance import drivers_of, evaluation_view
from ckd_core.workflows.models.training import TrainingRequest, train_model
from ckd_core.workspace.cache import cached, stored
from ckd_core.workspace.models import LEARNT
from ckd_core.workspace.reports import read_report, read_section, write_report, write_section
from ckd_core.workspace.shelf import Artefact

Analysis = Callable[[Evidence], Section]

_EXPORTED, _EXPORTED_BY_FIRST_RELEASE = "for-export", "exported"
BEFORE_EXPERIMENTS = 4


def analyse(view: View, analysis: Analysis) -> Section:
    """On the patients that the model is judged by, with the current policy's cutoffs."""
    return _analyse(view.scoring, view.horizon, current_policy(view).cutoffs, analysis)


def who_is_in_each_tier(view: View) -> Section:
    """The tiers' profiles in the site's units, without the tests that a paper would report."""
    si = shows_si_units(view.actor, view.dataset)
    return _tier_profiles(view.scoring, view.horizon, current_policy(view).cutoffs, si)


def evidence_of(view: View, disclosure: Disclosure) -> Evidence:
    return (view.scoring.past or view.scoring.today).evidence(view.horizon, current_policy(view).cutoffs, disclosure)


def runs_compared(actor: Actor, dataset: Artefact) -> pd.DataFrame:
    """Each run's best learner at its longest horizon. Runs on different patients or outcomes do not compare."""
    rows = {}
    for run in runs_on(actor, dataset):
        card = card_of(run)
        best = _best_learner(card)
        design = ", retrospective" if card.study and card.study.retrospective else ""
        model = f"{run.name}, version {run.version}: {candidate_label(best.candidate)}"
        rows[f"{model}; {card.outcome} {best.horizon.within}{design}"] = best.performance
    return runs.performance_table("Run", rows)


def training_cohort(view: View) -> Cohort:
    """For a view of a run on the data that it was trained on."""
    study = card_of(view.model.run).study if view.model.run else None
    return StudyCohort(view.source, study, view.model.run).cohort if study else table_cohort(view.dataset)


def training_cohort_section(view: View) -> Section:
    assert view.model.run
    return _training_cohort_section(view.source, view.model.run, shows_si_units(view.actor, view.dataset))


def comparisons(card: RunCard, exported: bool) -> list[Section]:
    """The models compared and, if there was one, in the later period."""
    notes = runs.exported_notes(card.notes, card.notes_without_counts, card.study) if exported else card.notes
    compared = runs.comparison_section(card.comparison, card.outcome, card.horizons, notes, exported)
    return [compared, runs.later_section(card.later, exported)] if card.later else [compared]


def cluster_choice(run: Artefact) -> list[Chart]:
    """If the run's features are disease clusters, the Davies-Bouldin curve of the map that it keeps."""
    study = card_of(run).study
    if study is None or "clusters" not in study.features.used:
        return []
    run.require_stored()
    embedding = Embedding.load(run.folder / LEARNT / "clusters")
    k = study.features.clusters.k or embedding.default_k
    how = f"A lower index means tighter clusters that lie further apart. The model's features use K = {k}."
    return [Chart(k_curve(embedding, k), how)]


def trained_view(view: View) -> View:
    """A run's report and card are about its own model, even where KFRE stays recommended."""
    return _own_view(view.actor, view.model.run) if view.model.run and view.model.is_equation else view


def run_report(view: View, disclosure: Disclosure = EXACT, site_units: bool = True) -> list[Section]:
    """Everything known about a trained model, on the data that it was trained on."""
    if view.model.run is None:
        raise Refused("An equation has no training run to report on.")
    card, si = card_of(view.model.run), site_units and shows_si_units(view.actor, view.dataset)
    about = _about(card.study, card.dated) if card.study else [Text("The population is every row of the table.")]
    scope = Text(f"Results are for {view.model.label}, {view.question}, with {current_policy(view).label}.")
    if card.comparison.recommended in EQUATIONS:
        about.append(Text("This report is about the model that was trained, although KFRE stays recommended."))
    notes = [Note(SYNTHETIC)] if view.dataset.synthetic else []
    if exported := disclosure.exported:
        notes.append(Note(WHAT_IS_HIDDEN))
    # In the order in which they may claim what can be shown, not that in which they are read.
    evidence = evidence_of(view, disclosure)
    later = _later_evidence(view, disclosure) if card.later else None
    tiers, subgroups = risk_tiers.tier_outcomes(evidence), accuracy.subgroups(evidence)
    cohort = runs.cohort_section(training_cohort(view), card.horizons, disclosure, evidence.patients["patient_id"], si)
    by_share, calibration = risk_tiers.ppv_score(evidence), accuracy.calibration(evidence)
    compared, *validated = comparisons(card, exported)
    features = runs.features_section(card.feature_steps, drivers_of(view), exported)
    report = [
        Section("The question", (*about, scope, *notes)),
        cohort,
        replace(features, parts=(*features.parts, *cluster_choice(view.model.run))),
        compared,
        calibration,
        subgroups,
        tiers,
        by_share,
        risk_tiers.accuracy_by_cutoff(evidence),
        risk_tiers.tier_profiles(evidence, si=si),
        risk_tiers.errors(evidence),
        risk_tiers.lead_time(evidence),
        *validated,
    ]
    if later:
        found = [accuracy.subgroups(later), risk_tiers.tier_outcomes(later), risk_tiers.ppv_score(later, evidence)]
        found.insert(0, accuracy.calibration(later))
        report += [replace(section, title=f"The later period: {section.title}") for section in found]
    return report


def stored_report(view: View) -> list[Section] | None:
    """The report of the whole study, if the run was made as part of one."""
    stored = view.actor.workspace.reports.versions(view.model.run.id) if view.model.run else []
    return _read(stored[-1]) if stored else None


def exported_report(view: View) -> list[Section]:
    """The report as it may leave the product, with small counts suppressed."""
    stored = view.actor.workspace.reports.versions(view.model.run.id) if view.model.run else []
    if not stored or not view.model.run:
        return run_report(trained_view(view), Disclosure())
    stored[-1].require_stored()
    if (folder := stored[-1].folder / _EXPORTED).is_dir():
        return read_report(folder)
    # The first release screened each section alone. All but its experiments can be written again from the run.
    report = run_report(_own_view(view.actor, view.model.run), Disclosure())
    titles, earlier = {section.title for section in report}, stored[-1].folder / _EXPORTED_BY_FIRST_RELEASE
    kept = [section for section in read_report(earlier) if section.title not in titles] if earlier.is_dir() else []
    return [*report[:BEFORE_EXPERIMENTS], *kept, *report[BEFORE_EXPERIMENTS:]]


def exported_calibration(view: View) -> Section:
    """Of a study that has just been run. It is taken from the report, so that it shows nothing that the file hides."""
    return next(section for section in exported_report(view) if section.title == "Calibration")


def report_html(view: View) -> str:
    view.actor.require(Permission.EXPORT)
    study = view.model.study
    title = title_of(study) if study else f"Predicting {view.model.outcome}"
    return labelled_html(
        view, title, f"Dataset {view.dataset.name}, version {view.dataset.version}", exported_report(view)
    )


def labelled_html(view: View, title: str, subtitle: str, sections: list[Section]) -> str:
    """A file of results on the view's dataset, which says throughout if that is synthetic."""
    if view.dataset.synthetic:
        return html(title, f"{subtitle} · Synthetic data", list(map(marked_synthetic, sections)))
    return html(title, subtitle, sections)


def run_study(actor: Actor, request: TrainingRequest, progress: Progress = silent, site_units: bool = True) -> View:
    """Train the study, run its experiments, and keep the report with its models.

    Without `site_units`, the exported report is in the stored units, so that a program can read it at any site.
    """
    share = 0.2 if request.study and request.study.experiments else 0.85
    run = train_model(actor, request, portion(progress, 0, share))
    view, study, disclosure = _own_view(actor, run), card_of(run).study, Disclosure()
    progress(share, "Analysing the held-out predictions")
    report, exported = run_report(view), run_report(view, disclosure, site_units)
    if study:
        records = view.source
        results = list(run_experiments(records, study, request.seed, portion(progress, share, 0.95)))
        progress(0.95, "Writing the report")
        results += run_associations(records, study, request.seed)
        for sections, shown in ((report, EXACT), (exported, disclosure)):
            sections[BEFORE_EXPERIMENTS:BEFORE_EXPERIMENTS] = [each for result in results for each in result(shown)]

    def write(folder: Path) -> None:
        write_report(folder, report)
        (folder / _EXPORTED).mkdir()
        write_report(folder / _EXPORTED, exported)

    actor.workspace.reports.add(run.id, write, source=view.dataset)
    return view


def _own_view(actor: Actor, run: Artefact) -> View:
    return evaluation_view(actor, f"{run.name}/{_best_learner(card_of(run)).candidate}@{run.version}")


def _about(study: Study, dated: bool) -> list[Text]:
    texts = (study.description, question_of(study, dated), population_of(study, dated))
    return [Text(text) for text in (*texts, study.source and f"After {study.source}.") if text]


def _best_learner(card: RunCard) -> Result:
    own = (each for each in card.comparison.results if each.candidate in card.learners)
    return min((each for each in own if each.horizon == card.horizons[-1]), key=lambda e: e.performance.log_loss or 0)


@cached
def _read(report: Artefact) -> list[Section]:
    report.require_stored()
    return read_report(report.folder)


@cached
def _analyse(scoring: Scoring, horizon: Horizon, cutoffs: Cutoffs, analysis: Analysis) -> Section:
    return analysis((scoring.past or scoring.today).anonymous().evidence(horizon, cutoffs))


@cached
def _tier_profiles(scoring: Scoring, horizon: Horizon, cutoffs: Cutoffs, si: bool) -> Section:
    evidence = (scoring.past or scoring.today).anonymous().evidence(horizon, cutoffs)
    return risk_tiers.tier_profiles(evidence, p_values=False, si=si)


@stored(write_section, read_section)
def _training_cohort_section(source: PatientSource, run: Artefact, si: bool) -> Section:
    card = card_of(run)
    cohort = (
        StudyCohort(source, card.study, run).table.anonymous().cohort() if card.study else table_cohort(source.dataset)
    )
    return runs.cohort_section(cohort, card.horizons, si=si)


def _later_evidence(view: View, disclosure: Disclosure) -> Evidence | None:
    later = view.scoring.study_cohort.later()
    if later is None:
        return None
    return view.scoring.on_cohort(later).evidence(view.horizon, current_policy(view).cutoffs, disclosure)
