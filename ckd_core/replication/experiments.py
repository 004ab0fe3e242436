"""Run a study's experiments: its variants, on the one pipeline and the same folds."""

from collections.abc import Iterator
from functools import partial

from ckd_core.progress import Progress
from ckd_core.replication import classifiers, grids
from ckd_core.replication.associations import balance
from ckd_core.replication.results import WriteUp
from ckd_core.replication.runner import VariantRunner
from ckd_core.scoring.cohorts import past_cohort_of
from ckd_core.scoring.sources import PatientSource
from ckd_core.studies.study import Retrospective, Study

_LAYOUTS = {
    "ranking": classifiers.ranking,
    "classifiers": classifiers.at_youden,
    "grid": grids.auc_grid,
    "curve": grids.curve,
}


def run_experiments(records: PatientSource, study: Study, seed: int, progress: Progress) -> Iterator[WriteUp]:
    planned = [(experiment, study.cells(experiment)) for experiment in study.experiments]
    total, done, runner = sum(len(cells) for _, cells in planned), 0, VariantRunner(records, seed)
    balanced: set[Retrospective] = set()
    for experiment, cells in planned:
        results = []
        for cell in cells:
            progress(done / total, f"{experiment.title}: variant {done + 1} of {total}")
            results.append(runner.result(cell, experiment))
            done += 1
        yield partial(_LAYOUTS[experiment.report] if experiment.test_share else grids.by_folds, experiment, results)
        for design in (each.cell.study for each in results if not each.why_not):
            if design.retrospective and design.retrospective.matched_controls and design.retrospective not in balanced:
                balanced.add(design.retrospective)
                unmatched = design.varied({"retrospective": {"matched_controls": None}})
                given = (
                    past_cohort_of(records, unmatched).cohort,
                    past_cohort_of(records, design).cohort,
                    design.horizons[-1],
                )
                yield partial(balance, *given)
