"""The measures by which the claims paper judges its classifiers, allowing for censoring."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ckd_core.charts.classification import precision_recall_curves, roc_curves
from ckd_core.evaluation.classification import SENSITIVITY, Classified, Tested, classify, eight_subgroups
from ckd_core.reports.document import Chart, Part, Section, Table, Text
from ckd_core.reports.suppression import HIDDEN, any_small, hidden_rows, masked
from ckd_core.reports.wording import share
from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray
from ckd_core.statistics.discrimination import RESAMPLES
from ckd_core.statistics.proportions import LEAST_EVENTS
from ckd_core.studies.horizons import Horizon

_C = "C (95% interval)"
_RATES = ("Sensitivity", "Specificity", "PPV", "NPV", "F1")
_TOP = {"PPV in the top 1%": 0.01, "PPV in the top 5%": 0.05}
_THRESHOLD = (
    f"A threshold is the highest risk that catches {SENSITIVITY:.0%} of the training patients' outcomes, out of "
    "fold. Test patients play no part in choosing it, so their sensitivity differs."
)


def learners_section(title: str, tested: Mapping[str, Tested], horizon: Horizon, exported: bool = False) -> Section:
    """The labels may stand for learners, or for designs with different patients."""
    results = {label: classify(each.risk, each.follow_up, horizon) for label, each in tested.items()}
    rows = [{"Model": label, **_learner_row(tested[label], results[label], horizon, exported)} for label in tested]
    ranking = (
        f"On test patients, for the outcome {horizon.within}, allowing for loss to follow-up. C is the area under the "
        f"ROC curve, with an interval from {RESAMPLES} bootstrap samples. PPV and the precision-recall area rise with "
        "how common the outcome is, so compare them only on the same patients. Equal risks enter a top group together."
    )
    columns = ["Model", "Patients", "Events", _C, "Precision-recall area", *_TOP]
    parts: list[Part] = [
        Table(pd.DataFrame(rows, columns=columns), ranking),
        Table(pd.DataFrame(rows, columns=["Model", "Threshold", *_RATES]), _THRESHOLD),
    ]
    curves = {label: each.flagging for label, each in results.items() if not each.why_not}
    if curves and exported:
        parts.append(Text("The ROC and precision-recall curves could show single patients, and are left out."))
    elif curves:
        subtitle = f"Test patients; the outcome {horizon.within}"
        parts += [
            Chart(roc_curves(curves, subtitle), "The nearer to the top left, the better. The diagonal is chance."),
            Chart(
                precision_recall_curves(curves, subtitle),
                "The nearer to the top right, the better: more outcomes are caught, with fewer false alarms.",
            ),
        ]
    return Section(title, tuple(parts))


def eight_subgroups_section(title: str, tested: Tested, horizon: Horizon, exported: bool = False) -> Section:
    threshold, groups = tested.threshold(horizon), eight_subgroups(tested.patients)
    results = {label: classify(tested.risk[rows], tested.follow_up[rows], horizon) for label, rows in groups.items()}
    table = pd.DataFrame(
        {"Subgroup": label, **_ranking_cells(each), **_rate_cells(each, threshold)} for label, each in results.items()
    )
    if exported:
        had = tested.follow_up.event_by(horizon.days)
        counts = np.array([_bands(tested.risk[rows], had[rows], [threshold]) for rows in groups.values()])
        table = masked(table, hidden_rows(counts.reshape(len(groups), -1)), _RATES)
        table = masked(table, hidden_rows(counts.sum(axis=1)), table.columns[1:])
    caption = (
        f"On test patients, for the outcome {horizon.within}, allowing for loss to follow-up within each subgroup. "
        f"Figures need {LEAST_EVENTS} patients with the outcome and {LEAST_EVENTS} without. All subgroups share one "
        f"threshold. {_THRESHOLD}"
    )
    return Section(title, (Table(table, caption),))


def _learner_row(tested: Tested, result: Classified, horizon: Horizon, exported: bool) -> dict[str, str]:
    threshold, flagging = tested.threshold(horizon), result.flagging
    tops = {column: flagging.cutoff_of_top(part) for column, part in _TOP.items()}
    cells = {
        **_ranking_cells(result),
        "Precision-recall area": result.why_not or _figure(flagging.average_precision),
        **{column: result.why_not or _figure(flagging.at(cutoff).ppv) for column, cutoff in tops.items()},
        "Threshold": share(None if math.isnan(threshold) else threshold),
        **_rate_cells(result, threshold),
    }
    if not exported:
        return cells
    had = tested.follow_up.event_by(horizon.days)
    if any_small(_bands(tested.risk, had, [])):
        return dict.fromkeys(cells, HIDDEN)
    # Each cut gives the counts at its sides, and two cuts give those between them.
    shown: list[float] = []
    for columns, cut in [(_RATES, threshold), *(((column,), cut) for column, cut in reversed(tops.items()))]:
        if any_small(_bands(tested.risk, had, [*shown, cut])):
            cells |= dict.fromkeys(columns, HIDDEN)
        else:
            shown.append(cut)
    return cells


def _ranking_cells(result: Classified) -> dict[str, str]:
    return {"Patients": f"{result.n:,}", "Events": f"{result.events:,}", _C: result.why_not or result.c.text(3)}


def _rate_cells(result: Classified, threshold: float) -> dict[str, str]:
    if result.why_not or math.isnan(threshold):
        return dict.fromkeys(_RATES, result.why_not or "–")
    rates = result.flagging.at(threshold)
    figures = (rates.sensitivity, rates.specificity, rates.ppv, rates.npv, rates.f1)
    return dict(zip(_RATES, map(_figure, figures), strict=True))


def _figure(value: float) -> str:
    return "–" if math.isnan(value) else f"{value:.3f}"


def _bands(risk: FloatArray, had: BoolArray, cuts: Sequence[float]) -> IntArray:
    """Patients with the outcome and without, in a row for each band of risk."""
    band = np.searchsorted(np.sort(cuts), risk, side="right")
    return np.column_stack([np.bincount(band[rows], minlength=len(cuts) + 1) for rows in (had, ~had)])
