"""An experiment whose columns give one learner more and more to learn from."""

from collections.abc import Sequence

import pandas as pd

from ckd_core.charts.experiments import learning_curve
from ckd_core.evaluation.accuracy import Interval, why_unmeasurable
from ckd_core.replication.experiment_sections import cautions, split_method
from ckd_core.replication.results import CellResult
from ckd_core.reports.document import Chart, Part, Section, Table
from ckd_core.statistics.influence import auc_figure
from ckd_core.studies.study import Experiment


def learning_curve_section(experiment: Experiment, results: Sequence[CellResult], exported: bool) -> Section:
    """The name of its one row, if it has one, says what the columns measure."""
    parts: list[Part] = [split_method(experiment), *cautions(results, exported)]
    points, texts, patients = {}, {}, ""
    for each in results:
        label, horizon = each.cell.column, each.cell.study.horizons[-1]
        texts[label] = why_unmeasurable(each.tested.follow_up, horizon) if each.tested else each.why_not_in_brief
        if each.tested and not texts[label]:
            points[label] = Interval(
                *auc_figure(each.tested.risk, each.tested.follow_up, horizon.days).share_interval()
            )
            texts[label] = points[label].text(3)
            patients = f"{len(each.tested.risk):,} test patients; up to {len(each.tested.training_risk):,} for training"
    across = results[0].cell.row or "Variant"
    if points:
        how = "Where the line flattens, more adds little. Bars are 95% intervals, all on the same test patients."
        parts.append(Chart(learning_curve(experiment.title, across, points, patients), how))
    parts.append(Table(pd.DataFrame({across: list(texts), "AUC (95% interval)": list(texts.values())})))
    return Section(experiment.title, parts)
