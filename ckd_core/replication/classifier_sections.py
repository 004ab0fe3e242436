"""Variants judged as the temporal paper judges them: at Youden's threshold, with their confusion matrices."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from ckd_core.charts.classification import roc_curves
from ckd_core.evaluation.accuracy import Interval, why_unmeasurable
from ckd_core.evaluation.classification import Tested
from ckd_core.replication.experiment_sections import cautions, split_method
from ckd_core.replication.results import CellResult
from ckd_core.reports.document import Chart, Part, Section, Table
from ckd_core.reports.suppression import any_small, masked
from ckd_core.statistics.arrays import IntArray
from ckd_core.statistics.flagging import Flagging
from ckd_core.statistics.influence import auc_figure
from ckd_core.studies.horizons import Horizon
from ckd_core.studies.study import Experiment
from ckd_core.tiers.policy import percent

_AUC = "AUC (95% interval)"
_RATES = ("Accuracy", "F1", "Precision", "Sensitivity", "Specificity")
_COUNTS = ("Cases flagged", "Cases missed", "Others flagged", "Others cleared")
_CURVES_DRAWN = 6
_MEASURES = (
    "On test patients, allowing for loss to follow-up. Each threshold is Youden's, where sensitivity plus specificity "
    "was greatest among the training patients, out of fold."
)
_CONFUSION = "Confusion matrices: test patients whose outcome is known, at each threshold."


def classifier_sections(experiment: Experiment, results: Sequence[CellResult], exported: bool) -> Iterator[Section]:
    """One for each horizon."""
    for horizon in sorted({horizon for each in results for horizon in each.cell.study.horizons}):
        own = [each for each in results if horizon in each.cell.study.horizons]
        tested = {
            ", ".join(filter(None, (each.cell.column, each.cell.row))): each.by_horizon[horizon]
            for each in own
            if each.by_horizon
        }
        parts = [split_method(experiment), *cautions(own, exported), *_judged(tested, horizon, exported)]
        yield Section(f"{experiment.title}, {horizon.label} ahead", parts)


def _judged(tested: dict[str, Tested], horizon: Horizon, exported: bool) -> Iterator[Part]:
    if not tested:
        return
    rows, small, curves = [], [], {}
    for label, each in tested.items():
        if why := why_unmeasurable(each.follow_up, horizon):
            rows.append({"Model": label, _AUC: why})
            small.append(False)
            continue
        threshold, flagging = each.youden_threshold(horizon), Flagging.of(each.risk, each.follow_up, horizon.days)
        area, rates = auc_figure(each.risk, each.follow_up, horizon.days), flagging.at(threshold)
        cases, others = flagging.cases[-1], flagging.others[-1]
        accuracy = (cases * rates.sensitivity + others * rates.specificity) / (cases + others)
        figures = (accuracy, rates.f1, rates.ppv, rates.sensitivity, rates.specificity)
        counts = _confusion(each, horizon, threshold)
        rows.append(
            {"Model": label, _AUC: Interval(*area.share_interval()).text(3), "Threshold": percent(threshold)}
            | {name: "–" if np.isnan(figure) else f"{figure:.3f}" for name, figure in zip(_RATES, figures, strict=True)}
            | {name: f"{count:,}" for name, count in zip(_COUNTS, counts, strict=True)}
        )
        small.append(any_small(counts))
        curves[area.value, label] = flagging
    table = pd.DataFrame(rows, columns=["Model", _AUC, *_RATES, "Threshold", *_COUNTS]).fillna("–")
    table = masked(table, small, [*_RATES, *_COUNTS]) if exported else table
    yield Table(table[["Model", _AUC, *_RATES]], _MEASURES)
    yield Table(table[["Model", "Threshold", *_COUNTS]], _CONFUSION)
    # A curve's steps could show single patients.
    if curves and not exported:
        best = {key[1]: curves[key] for key in sorted(curves, reverse=True)[:_CURVES_DRAWN]}
        subtitle = f"The best {len(best)}, on test patients; the outcome {horizon.within}"
        yield Chart(roc_curves(best, subtitle), "The nearer to the top left, the better. The diagonal is chance.")


def _confusion(tested: Tested, horizon: Horizon, threshold: float) -> IntArray:
    case, flagged = tested.follow_up.event_by(horizon.days), tested.risk >= threshold
    other = ~case & ~tested.follow_up.lost_before(horizon.days)
    return np.array([np.sum(who & side) for who in (case, other) for side in (flagged, ~flagged)])
