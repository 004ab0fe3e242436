"""Run a study's experiments and hazard-ratio tables: its variants, on the one pipeline and the same folds."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ckd_core.errors import Refused
from ckd_core.evaluation.classification import Tested
from ckd_core.evaluation.experiments import CellResult, measure_folds
from ckd_core.evaluation.hazard_ratios import hazard_ratios
from ckd_core.features.columns import levels_of, study_predictors
from ckd_core.models import training
from ckd_core.models.predictions import all_features
from ckd_core.models.runner import TEST
from ckd_core.progress import Progress
from ckd_core.reports.association_sections import comorbidities_section, hazard_ratio_section
from ckd_core.reports.document import Note, Section
from ckd_core.reports.experiment_sections import NOT_RUN, experiment_section
from ckd_core.reports.split_sections import split_sections
from ckd_core.reports.wording import RETROSPECTIVE
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.studies.study import Cell, Experiment, Study
from ckd_core.workflows.coded_cohorts import baseline_codes
from ckd_core.workflows.cohorts import Records, past_sample
from ckd_core.workflows.training import study_plan

Versions = tuple[Section, Section]
"""A section as pages draw it, and as it leaves the product."""


def experiment_sections(records: Records, study: Study, seed: int, progress: Progress) -> Iterator[Versions]:
    grids = [(experiment, study.cells(experiment)) for experiment in study.experiments]
    total, done = sum(len(cells) for _, cells in grids), 0
    known: dict[tuple[Study, int, float | None], CellResult] = {}
    for experiment, cells in grids:
        results = []
        for cell in cells:
            progress(done / total, f"{experiment.title}: variant {done + 1} of {total}")
            key = (cell.study if records.through else cell.study.undated(), experiment.folds, experiment.test_share)
            if key not in known:
                known[key] = _run_cell(records, cell, experiment, seed)
            results.append(replace(known[key], cell=cell))
            done += 1
        if experiment.test_share:
            yield from zip(split_sections(experiment, results), split_sections(experiment, results, True), strict=True)
        else:
            yield experiment_section(experiment, results), experiment_section(experiment, results, exported=True)


def association_sections(records: Records, study: Study) -> Iterator[Versions]:
    """Cox models on whole cohorts. They describe associations, and score nobody."""
    for title, overrides in study.hazard_ratios.items():
        variant = study.varied(overrides)
        try:
            exact, exported = _hazard_ratios(records, variant, title)
        except Refused as refusal:
            exact, exported = Section(title, (Note(str(refusal)),)), Section(title, (Note(NOT_RUN),))
        notes = [Note(RETROSPECTIVE)] * bool(variant.retrospective)
        yield Section(title, (*notes, *exact.parts)), Section(title, (*notes, *exported.parts))
    if study.hazard_ratios:
        sample = past_sample(records, study)
        given = sample.cohort, baseline_codes(sample, 0), study.horizons[-1]
        yield comorbidities_section(*given), comorbidities_section(*given, exported=True)


def _run_cell(records: Records, cell: Cell, experiment: Experiment, seed: int) -> CellResult:
    try:
        sample = past_sample(records, cell.study)
        plan = replace(
            study_plan(sample, study_predictors(sample.cohort, cell.study.features), seed), folds=experiment.folds
        )
        held_out, features = training.cross_validate(sample.cohort, plan, sample.events, experiment.test_share)
    except Refused as refusal:
        return CellResult(cell, why_not=str(refusal))
    horizon = cell.study.horizons[-1]
    rows = held_out[held_out["horizon"] == horizon.key]
    events = int(np.sum((rows["status"] == 1) & (rows["followup_days"] <= horizon.days)))
    if experiment.test_share:
        test, follow_up = (
            (rows["fold"] == TEST).to_numpy(),
            FollowUp(rows["followup_days"].to_numpy(), rows["status"].to_numpy()),
        )
        patients = sample.cohort.patients.set_index("patient_id").loc[rows["patient_id"][test]].reset_index()
        risk = rows["risk"].to_numpy()
        return CellResult(
            cell,
            features,
            len(rows),
            events,
            tested=Tested(risk[test], follow_up[test], risk[~test], follow_up[~test], patients),
        )
    return CellResult(cell, features, len(rows), events, measure_folds(held_out, horizon))


def _hazard_ratios(records: Records, study: Study, title: str) -> Versions:
    sample = past_sample(records, study)
    cohort, columns = sample.cohort, study_predictors(sample.cohort, study.features)
    matrix = all_features(cohort, columns, levels_of(cohort, columns), sample.events)
    values = matrix.dense(np.arange(len(cohort)), matrix.features)
    complete = cohort.followed & ~np.isnan(values).any(axis=1)
    assert cohort.follow_up is not None
    labels = [{"male": "Male sex", "age": "Age, each year"}.get(each.name, each.label) for each in matrix.features]
    table = hazard_ratios(values[complete], labels, cohort.follow_up[complete], study.horizons[-1].days)
    return hazard_ratio_section(title, table), hazard_ratio_section(title, table, exported=True)
