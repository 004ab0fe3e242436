"""Run a study's experiments: its variants, on the one pipeline and the same folds."""

from collections.abc import Iterator, Sequence

from ckd_core.progress import Progress
from ckd_core.replication.association_sections import balance_section
from ckd_core.replication.classifier_sections import classifier_sections
from ckd_core.replication.experiment_sections import experiment_section
from ckd_core.replication.grid_sections import grid_sections
from ckd_core.replication.learning_curves import learning_curve_section
from ckd_core.replication.results import CellResult
from ckd_core.replication.runner import VariantRunner
from ckd_core.replication.split_sections import split_sections
from ckd_core.reports.document import Section
from ckd_core.scoring.cohorts import past_sample
from ckd_core.scoring.sources import Records
from ckd_core.studies.study import Experiment, Retrospective, Study

Versions = tuple[Section, Section]
"""A section as pages draw it, and as it leaves the product."""


def experiment_sections(records: Records, study: Study, seed: int, progress: Progress) -> Iterator[Versions]:
    grids = [(experiment, study.cells(experiment)) for experiment in study.experiments]
    total, done, runner = sum(len(cells) for _, cells in grids), 0, VariantRunner(records, seed)
    balanced: set[Retrospective] = set()
    for experiment, cells in grids:
        results = []
        for cell in cells:
            progress(done / total, f"{experiment.title}: variant {done + 1} of {total}")
            results.append(runner.result(cell, experiment))
            done += 1
        yield from zip(*(_sections(experiment, results, exported) for exported in (False, True)), strict=True)
        for design in (each.cell.study for each in results if not each.why_not):
            if design.retrospective and design.retrospective.matched_controls and design.retrospective not in balanced:
                balanced.add(design.retrospective)
                unmatched = design.varied({"retrospective": {"matched_controls": None}})
                given = past_sample(records, unmatched).cohort, past_sample(records, design).cohort, design.horizons[-1]
                yield balance_section(*given), balance_section(*given, exported=True)


def _sections(experiment: Experiment, results: Sequence[CellResult], exported: bool) -> Iterator[Section]:
    if not experiment.test_share:
        yield experiment_section(experiment, results, exported)
    elif experiment.report == "curve":
        yield learning_curve_section(experiment, results, exported)
    else:
        layouts = {"ranking": split_sections, "classifiers": classifier_sections, "grid": grid_sections}
        yield from layouts[experiment.report](experiment, results, exported)
