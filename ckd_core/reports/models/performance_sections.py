"""A model's accuracy and calibration with intervals, and its differences from other models."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from ckd_core.charts.accuracy import auc_by_time
from ckd_core.charts.performance import calibration as calibration_chart
from ckd_core.charts.theme import patient_count, sentence
from ckd_core.evaluation.accuracy import (
    TOO_FEW,
    Interval,
    accuracy,
    auc_over_time,
    difference,
    observed_over_expected,
    why_unmeasurable,
)
from ckd_core.reports.document import Chart, Note, Part, Section, Table, Text
from ckd_core.reports.models.evidence import Evidence
from ckd_core.reports.suppression import HIDDEN, LEFT_OUT, any_small
from ckd_core.statistics.arrays import BoolArray, FloatArray
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.statistics.influence import calibration_slope
from ckd_core.statistics.metrics import calibration_bins, calibration_groups
from ckd_core.statistics.proportions import LEAST_EVENTS
from ckd_core.studies.horizons import Horizon

_FEW = f"Figures need {LEAST_EVENTS} patients with the outcome and {LEAST_EVENTS} without."


def accuracy_section(evidence: Evidence, risks: Mapping[Horizon, FloatArray], exported: bool = False) -> Section:
    """`risks` holds the same patients' risks at each of the model's horizons."""
    follow_up = evidence.follow_up
    assert follow_up is not None
    events = {horizon: int(follow_up.event_by(horizon.days).sum()) for horizon in risks}
    rows, shown = {}, [0, len(follow_up)]
    for horizon in sorted(risks, key=lambda each: each != evidence.horizon):
        cells = {"Patients": f"{len(follow_up):,}", "Events": f"{events[horizon]:,}"}
        cells |= _accuracy_cells(risks[horizon], follow_up, horizon)
        if exported and any_small(np.abs(np.subtract(shown, events[horizon]))):
            cells = dict.fromkeys(cells, HIDDEN)
        else:
            shown.append(events[horizon])
        rows[horizon] = {"Horizon": horizon.label, **cells}
    caption = (
        "AUC is how well patients are ranked: 0.5 is chance and 1 is perfect. "
        + ("The C-index also asks that earlier outcomes rank higher. " if follow_up.timed else "")
        + "The Brier score is the mean squared error, and IPA the share of it that the model removes. "
        + "Observed / expected near 1 means that risks are the right size. Brackets hold 95% intervals."
    )
    parts: list[Part] = [Table(pd.DataFrame(rows[horizon] for horizon in risks), caption)]
    if any(TOO_FEW in row.values() for row in rows.values()):
        parts.append(Text(_FEW))
    if not exported and len(areas := auc_over_time(evidence.risk, follow_up, evidence.horizon)) > 1:
        subtitle = f"{sentence(evidence.question)}; {patient_count(len(follow_up))}"
        reading = "Each point is how well these same risks rank the outcomes seen by that month. Higher is better."
        parts.append(Chart(auc_by_time(areas, subtitle), reading))
    return Section("Accuracy", tuple(parts))


def calibration_section(evidence: Evidence, exported: bool = False) -> Section:
    title, risk, follow_up, horizon = "Calibration", evidence.risk, evidence.follow_up, evidence.horizon
    assert follow_up is not None
    had = follow_up.event_by(horizon.days)
    if exported and any_small(had.sum(), (~had).sum()):
        return Section(title, (Note(LEFT_OUT),))
    why_not = why_unmeasurable(follow_up, horizon)
    row = {
        "Horizon": horizon.label,
        "Observed / expected": _text(observed_over_expected(risk, follow_up, horizon), 2),
        "Calibration slope": why_not
        or _text(Interval(*calibration_slope(risk, follow_up, horizon.days).interval()), 2),
    }
    caption = (
        "Both are 1 at best. Observed / expected above 1 means that risks are too low on average. A slope below 1 "
        "means that they are too extreme, and above 1 too alike. Brackets hold 95% intervals."
    )
    reading = "Each point is a group of patients with similar risks. On the diagonal, predicted and observed agree."
    if exported:
        edges = safe_cuts([risk], had, np.quantile(risk, np.arange(9, 0, -1) / 10), evidence.cutoffs.values)
        bins = calibration_groups(risk, follow_up, horizon.days, np.searchsorted(edges, risk, side="right"))
        reading += " Groups are pooled so that none shows a small count."
    else:
        bins = calibration_bins(risk, follow_up, horizon.days)
    chart = Chart(calibration_chart(bins, evidence.outcome, horizon), reading)
    return Section(title, (Table(pd.DataFrame([row]), caption), chart))


def paired_section(evidence: Evidence, rivals: Mapping[str, FloatArray]) -> Section:
    """`rivals` holds other models' risks for the same patients, NaN where they give none."""
    title, horizon, rows = "Against other models", evidence.horizon, []
    assert evidence.follow_up is not None
    if not rivals:
        return Section(title, (Text(f"No other model predicts {evidence.question} from these data."),))
    for label, rival in rivals.items():
        both = ~np.isnan(rival)
        follow_up = evidence.follow_up[both]
        why_not = why_unmeasurable(follow_up, horizon)
        gap = None if why_not else difference(evidence.risk[both], rival[both], follow_up, horizon)
        rows.append(
            {
                "Other model": label,
                "Patients it scores": f"{both.sum():,} of {len(both):,}",
                "Events": f"{follow_up.event_by(horizon.days).sum():,}",
                "AUC difference": _text(gap.auc, 3) if gap else why_not,
                "Brier difference": _text(gap.brier, 4) if gap else why_not,
            }
        )
    caption = (
        f"For {evidence.question}, this model scores {patient_count(len(evidence.risk))}. Each row is its figure less "
        "the other model's, on those that both score as of the same date. This model is better where the AUC "
        "difference is above 0 and the Brier difference below 0. A 95% interval that spans 0 shows no clear difference."
    )
    return Section(title, (Table(pd.DataFrame(rows), caption),))


def safe_cuts(
    risks: Sequence[FloatArray], had: BoolArray, wanted: Iterable[float], beside: Sequence[float]
) -> list[float]:
    """Those of `wanted`, taken in turn, that leave no small count between themselves and any other cut. Rising."""
    kept: list[float] = []
    ordered = [np.sort(risk[rows]) for risk in risks for rows in (had, ~had)]
    for cut in wanted:
        others = [-np.inf, *beside, *kept, np.inf]
        if not any_small(*(np.abs(np.searchsorted(each, others) - np.searchsorted(each, cut)) for each in ordered)):
            kept.append(cut)
    return sorted(kept)


def _accuracy_cells(risk: FloatArray, follow_up: FollowUp, horizon: Horizon) -> dict[str, str]:
    why_not = why_unmeasurable(follow_up, horizon)
    if why_not:
        cells = dict.fromkeys(("AUC", "C-index", "Brier score", "IPA"), why_not)
    else:
        found = accuracy(risk, follow_up, horizon)
        cells = {
            "AUC": _text(found.auc, 3),
            "C-index": _text(found.c_index, 3),
            "Brier score": _text(found.brier, 4),
            "IPA": _text(found.ipa, 3),
        }
    if not follow_up.timed:
        del cells["C-index"]
    return cells | {"Observed / expected": _text(observed_over_expected(risk, follow_up, horizon), 2)}


def _text(figure: Interval, places: int) -> str:
    return "–" if math.isnan(figure.value) else figure.text(places)
