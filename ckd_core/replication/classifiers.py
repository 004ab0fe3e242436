"""Variants judged as classifiers on test patients, by the measures of the claims paper or of the temporal paper."""

import math
from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from ckd_core.charts.accuracy import precision_recall_curves, roc_curves
from ckd_core.evaluation.accuracy import Interval, why_unmeasurable
from ckd_core.evaluation.classification import SENSITIVITY, Classified, Tested, classify, eight_subgroups
from ckd_core.replication.results import CellResult, cautions, split_method
from ckd_core.reports.disclosure import EXACT, NO_CHART, Disclosure, Gate, starred
from ckd_core.reports.document import Chart, Part, Section, Table, Text
from ckd_core.reports.wording import share
from ckd_core.statistics.discrimination import RESAMPLES
from ckd_core.statistics.flagging import Flagging
from ckd_core.statistics.influence import auc_figure
from ckd_core.statistics.metrics import auc
from ckd_core.statistics.significance import LEAST_EVENTS
from ckd_core.studies.horizons import Horizon
from ckd_core.studies.study import Experiment

_C = "C (95% interval)"
_RATES = ("Sensitivity", "Specificity", "PPV", "NPV", "F1")
_TOP = {"PPV in the top 1%": 0.01, "PPV in the top 5%": 0.05}
_THRESHOLD = (
    f"A threshold is the highest risk that catches {SENSITIVITY:.0%} of the training patients' outcomes, out of "
    "fold. Test patients play no part in choosing it, so their sensitivity differs."
)
_AUC = "AUC (95% interval)"
_YOUDEN_RATES = ("Accuracy", "F1", "Precision", "Sensitivity", "Specificity")
_COUNTS = ("Cases flagged", "Cases missed", "Others flagged", "Others cleared")
_CURVES_DRAWN = 6
_READ_ROC = "The nearer to the top left, the better. The diagonal is chance."


def ranking(experiment: Experiment, results: Sequence[CellResult], disclosure: Disclosure) -> Iterator[Section]:
    tested = {each.cell.label: each.tested for each in results if each.tested}
    notes = cautions(results, disclosure.exported)
    if not tested:
        yield Section(experiment.title, notes)
        return
    # A retrospective arm's outcomes are all known by its own horizon, and so by any longer one.
    horizon = max(each.cell.study.horizons[-1] for each in results if each.tested)
    method, measures = split_method(experiment), learners_compared(tested, horizon, disclosure)
    yield Section(experiment.title, (*_survival(experiment, tested, horizon), method, *notes, *measures))
    if experiment.subgroups:
        label, first = next(iter(tested.items()))
        yield Section(f"{experiment.title}: subgroups, for {label}", (subgroup_table(first, horizon, disclosure),))


def at_youden(experiment: Experiment, results: Sequence[CellResult], disclosure: Disclosure) -> Iterator[Section]:
    """A section for each horizon, with confusion matrices."""
    for horizon in sorted({horizon for each in results for horizon in each.cell.study.horizons}):
        own = [each for each in results if horizon in each.cell.study.horizons]
        tested = {
            ", ".join(filter(None, (each.cell.column, each.cell.row))): each.by_horizon[horizon]
            for each in own
            if each.by_horizon
        }
        judged = _judged(tested, horizon, disclosure) if tested else ()
        parts: list[Part] = [split_method(experiment), *cautions(own, disclosure.exported), *judged]
        yield Section(f"{experiment.title}, {horizon.label} ahead", parts)


def learners_compared(tested: Mapping[str, Tested], horizon: Horizon, disclosure: Disclosure = EXACT) -> Iterator[Part]:
    """The labels may stand for learners, or for designs with different patients."""
    results = {label: classify(each.risk, each.follow_up, horizon) for label, each in tested.items()}
    rows = [{"Model": label} | _learner_row(tested[label], results[label], horizon, disclosure) for label in tested]
    caption = (
        f"On test patients, for the outcome {horizon.within}, allowing for loss to follow-up. C is the area under the "
        f"ROC curve, with an interval from {RESAMPLES} bootstrap samples. PPV and the precision-recall area rise with "
        "how common the outcome is, so compare them only on the same patients. Equal risks enter a top group together."
    )
    yield Table(
        pd.DataFrame(rows, columns=["Model", "Patients", "Events", _C, "Precision-recall area", *_TOP]), caption
    )
    yield Table(pd.DataFrame(rows, columns=["Model", "Threshold", *_RATES]), _THRESHOLD)
    curves = {label: each.flagging for label, each in results.items() if not each.why_not}
    if curves and disclosure.exported:
        yield Text(NO_CHART)
    elif curves:
        subtitle = f"Test patients; the outcome {horizon.within}"
        yield Chart(roc_curves(curves, subtitle), _READ_ROC)
        how = "The nearer to the top right, the better: more outcomes are caught, with fewer false alarms."
        yield Chart(precision_recall_curves(curves, subtitle), how)


def subgroup_table(tested: Tested, horizon: Horizon, disclosure: Disclosure = EXACT) -> Table:
    threshold, groups = tested.threshold(horizon), eight_subgroups(tested.patients)
    gate = _gate(tested, horizon, disclosure)
    hidden = gate.refused(groups) if gate.outcomes(gate.everyone) else set(groups)
    flagged = {label: members & (tested.risk >= threshold) for label, members in groups.items() if label not in hidden}
    no_rates, rows = hidden | gate.refused(flagged), []
    for label, members in groups.items():
        result = classify(tested.risk[members], tested.follow_up[members], horizon)
        rates = starred(_rate_cells(result, threshold), label in no_rates)
        rows.append({"Subgroup": label} | starred(_ranking_cells(result), label in hidden) | rates)
    caption = (
        f"On test patients, for the outcome {horizon.within}, allowing for loss to follow-up within each subgroup. "
        f"Figures need {LEAST_EVENTS} patients with the outcome and {LEAST_EVENTS} without. All subgroups share one "
        f"threshold. {_THRESHOLD}"
    )
    return Table(pd.DataFrame(rows), caption)


def _gate(tested: Tested, horizon: Horizon, disclosure: Disclosure) -> Gate:
    return disclosure.among(tested.patients, tested.follow_up.event_by(horizon.days))


def _survival(experiment: Experiment, tested: dict[str, Tested], horizon: Horizon) -> Iterator[Text]:
    """How much of a reference's discrimination, above the 0.5 of chance, each other variant keeps."""
    scores = {label: auc(each.risk, each.follow_up, horizon.days) for label, each in tested.items()}
    for reference in (label for label in experiment.compare_with if label in scores):
        for label in (label for label in scores if label != reference):
            both = f"“{reference}” has a C statistic of {scores[reference]:.3f}, and “{label}” {scores[label]:.3f}"
            if scores[reference] > 0.5:
                kept = max(scores[label] - 0.5, 0) / (scores[reference] - 0.5)
                yield Text(f"{both}: {kept:.0%} of its distance above chance.")
            else:
                yield Text(f"{both}. The first is no better than chance, so there is nothing to keep.")


def _learner_row(tested: Tested, result: Classified, horizon: Horizon, disclosure: Disclosure) -> dict[str, str]:
    threshold, flagging, gate = tested.threshold(horizon), result.flagging, _gate(tested, horizon, disclosure)
    hide = not gate.outcomes(gate.everyone)
    cells = _ranking_cells(result) | {
        "Precision-recall area": result.why_not or _figure(flagging.average_precision),
        "Threshold": share(None if math.isnan(threshold) else threshold),
    }
    cells |= starred(_rate_cells(result, threshold), hide or not gate.outcomes(tested.risk >= threshold))
    for column, part in reversed(_TOP.items()):
        cutoff = flagging.cutoff_of_top(part)
        cell = {column: result.why_not or _figure(flagging.at(cutoff).ppv)}
        cells |= starred(cell, hide or not gate.outcomes(tested.risk >= cutoff))
    return starred(cells, hide)


def _judged(tested: dict[str, Tested], horizon: Horizon, disclosure: Disclosure) -> Iterator[Part]:
    rows, curves = [], {}
    for label, each in tested.items():
        if why := why_unmeasurable(each.follow_up, horizon):
            rows.append({"Model": label, _AUC: why})
            continue
        threshold, flagging = each.youden_threshold(horizon), Flagging.of(each.risk, each.follow_up, horizon.days)
        area, rates = auc_figure(each.risk, each.follow_up, horizon.days), flagging.at(threshold)
        cases, others = flagging.cases[-1], flagging.others[-1]
        accuracy = (cases * rates.sensitivity + others * rates.specificity) / (cases + others)
        figures = (accuracy, rates.f1, rates.ppv, rates.sensitivity, rates.specificity)
        gate, flagged = _gate(each, horizon, disclosure), each.risk >= threshold
        free = ~gate.had & ~each.follow_up.lost_before(horizon.days)
        matrix = [who & side for who in (gate.had, free) for side in (flagged, ~flagged)]
        cells = dict(zip(_YOUDEN_RATES, map(_figure, figures), strict=True))
        cells |= {name: f"{members.sum():,}" for name, members in zip(_COUNTS, matrix, strict=True)}
        row = {"Model": label, _AUC: Interval(*area.share_interval()).text(3), "Threshold": share(threshold)}
        rows.append(row | starred(cells, not gate.sizes(*matrix)))
        curves[area.value, label] = flagging
    table = pd.DataFrame(rows, columns=["Model", _AUC, *_YOUDEN_RATES, "Threshold", *_COUNTS]).fillna("–")
    yield Table(
        table[["Model", _AUC, *_YOUDEN_RATES]],
        "On test patients, allowing for loss to follow-up. Each threshold is Youden's, where sensitivity plus "
        "specificity was greatest among the training patients, out of fold.",
    )
    caption = "Confusion matrices: test patients whose outcome is known, at each threshold."
    yield Table(table[["Model", "Threshold", *_COUNTS]], caption)
    if curves and not disclosure.exported:
        best = {key[1]: curves[key] for key in sorted(curves, reverse=True)[:_CURVES_DRAWN]}
        yield Chart(
            roc_curves(best, f"The best {len(best)}, on test patients; the outcome {horizon.within}"), _READ_ROC
        )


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
