"""Run one variant of a study, on the one pipeline."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

from ckd_core.errors import Refused
from ckd_core.evaluation.classification import Tested
from ckd_core.features.columns import study_predictors
from ckd_core.models import variants
from ckd_core.models.runner import TEST, Task
from ckd_core.models.training import Plan
from ckd_core.replication.results import CellResult, Selection, measure_folds
from ckd_core.scoring.cohorts import Sample, past_sample, study_plan
from ckd_core.scoring.sources import Records
from ckd_core.studies.horizons import Horizon
from ckd_core.studies.study import Cell, Experiment, Study


@dataclass(frozen=True)
class VariantRunner:
    """Runs a variant, or a selection, only the first time that an experiment asks for it."""

    records: Records
    seed: int
    _results: dict[object, CellResult] = field(default_factory=dict)
    _selections: dict[object, Selection] = field(default_factory=dict)

    def result(self, cell: Cell, experiment: Experiment) -> CellResult:
        key = (cell.study if self.records.through else cell.study.undated(), *_split(experiment))
        if key not in self._results:
            try:
                self._results[key] = self._run(cell, experiment)
            except Refused as refusal:
                self._results[key] = CellResult(cell, why_not=refusal.with_traceback(None))
        return replace(self._results[key], cell=cell)

    def _run(self, cell: Cell, experiment: Experiment) -> CellResult:
        sample, plan, task = self._prepared(cell.study, experiment)
        selection = None
        if plan.screen.boruta and experiment.test_share:
            selection = self._selection(cell.study, experiment)
            only = frozenset(feature.name for feature in selection.picked)
            task = replace(task, screen=replace(task.screen, boruta=False, only=only))
        held_out, horizon = variants.cross_validate(sample.cohort, plan, task), task.horizons[-1]
        sizes = len(task.matrix.features), len(task.rows), int(task.follow_up.event_by(horizon.days).sum())
        if not experiment.test_share:
            return CellResult(cell, *sizes, measure_folds(held_out, horizon))
        test, follow_up = task.folds == TEST, task.follow_up
        patients = sample.cohort.patients.iloc[task.rows[test]].reset_index(drop=True)
        risks = {each: held_out["risk"][held_out["horizon"] == each.key].to_numpy() for each in task.horizons}
        tested = {
            each: Tested(risk[test], follow_up[test], risk[~test], follow_up[~test], patients)
            for each, risk in risks.items()
        }
        return CellResult(cell, *sizes, by_horizon=tested, selection=selection)

    def _selection(self, study: Study, experiment: Experiment) -> Selection:
        """Only a common split lets horizons share one, since otherwise it would have seen their test patients."""
        if study.features.boruta_months and experiment.report == "grid":
            shared = study.with_horizons((Horizon(study.features.boruta_months),))
            with suppress(Refused):
                return self._selected_for(shared, experiment)
        return self._selected_for(study, experiment)

    def _selected_for(self, study: Study, experiment: Experiment) -> Selection:
        if (key := (study, *_split(experiment))) not in self._selections:
            self._selections[key] = Selection(*variants.selected(self._prepared(study, experiment)[2]))
        return self._selections[key]

    def _prepared(self, study: Study, experiment: Experiment) -> tuple[Sample, Plan, Task]:
        sample, (folds, test_share, common) = past_sample(self.records, study), _split(experiment)
        plan = replace(study_plan(sample, study_predictors(sample.cohort, study.features), self.seed), folds=folds)
        return sample, plan, variants.variant_task(sample.cohort, plan, sample.events, test_share, common)


def _split(experiment: Experiment) -> tuple[int, float | None, bool]:
    return experiment.folds, experiment.test_share, experiment.report == "grid"
