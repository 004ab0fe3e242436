"""One patient's assessment: on one printed page, or as a FHIR R4 RiskAssessment."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from math import isfinite
from typing import Any

import pandas as pd

from ckd_core.charts.trajectory import g_bands
from ckd_core.features.history import History
from ckd_core.reports.document import filled
from ckd_core.studies.horizons import Horizon

_REASONS_SHOWN = 6
_LEFT, _RIGHT, _TOP, _BOTTOM = 22, 332, 4, 126


@dataclass(frozen=True)
class PrintedSummary:
    """Every text is plain. A part that is empty is left off the page."""

    name: str
    identity: str
    as_of: date | None
    synthetic: bool
    risks: tuple[tuple[str, str], ...]
    """For each outcome, its risk and what goes with it."""
    provenance: str
    stage: str
    data_notes: tuple[str, ...]
    reasons: tuple[tuple[str, float], ...]
    """Each one's text and its contribution to the risk. The six largest are shown."""
    actions: tuple[tuple[str, str, str, str], ...]
    """Each one's urgency, text, advice and source."""
    unchecked: str
    history: History | None
    reasons_for: str = ""
    """The outcome that `reasons` explain."""


def summary_page(summary: PrintedSummary) -> str:
    """One file that makes no request. Its type shrinks to fit A4 and Letter; no advice is ever cut.

    Text too long to fit legibly runs on to a second page.
    """
    reasons = sorted((each for each in summary.reasons if abs(each[1]) > 0), key=lambda each: -abs(each[1]))
    return filled(
        "summary.html",
        summary=summary,
        reasons=[(text, size > 0, abs(size / reasons[0][1])) for text, size in reasons[:_REASONS_SHOWN]],
        trend=_trend(summary.history) if summary.history else None,
    )


def _trend(history: History) -> dict[str, Any] | None:
    """The eGFR results, in the drawing's coordinates."""
    results = history.results_of("egfr")
    if results.empty:
        return None
    first = min(results["date"].iloc[0], history.until - timedelta(365))
    days, top = (history.until - first).days, max(105, results["value"].max() + 8)

    def x(day: date) -> float:
        return round(_LEFT + 6 + (_RIGHT - _LEFT - 12) * float((day - first).days / days), 1)

    def y(egfr: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * float(egfr / top), 1)

    points = [(x(row.date), y(row.value), row.bound, row.inpatient) for row in results.itertuples()]
    ticks = [first + timedelta(days * third // 3) for third in range(4)]
    return {
        "left": _LEFT,
        "right": _RIGHT,
        "bands": [(name, low, y(high), y(low), shade) for name, low, high, shade in g_bands(top)],
        "points": points,
        "line": " ".join(f"{across},{down}" for across, down, bound, inpatient in points if not (bound or inpatient)),
        "ticks": [(x(day), f"{day:%b %Y}") for day in ticks],
        "aki": [x(day) for day in history.aki if day >= first],
        "any_hospital": results["inpatient"].any(),
        "any_bound": results["bound"].any(),
    }


_TEST_DATA = {
    "system": "http://terminology.hl7.org/CodeSystem/v3-ActReason",
    "code": "HTEST",
    "display": "test health data",
}


@dataclass(frozen=True)
class OutcomeEstimate:
    """One outcome's risks, as proportions."""

    outcome: str
    risks: Mapping[Horizon, float]
    tiers: Mapping[Horizon, str]
    method: str
    rationale: str


def risk_assessment(patient_id: str, estimates: Sequence[OutcomeEstimate], on: date, synthetic: bool) -> bytes:
    """UTF-8 JSON. Each period starts `on`; R4 wants a probability as a percentage."""
    on = date(on.year, on.month, on.day)  # A timestamp would be written with a time and no zone, which R4 forbids.
    method = estimates[0].method
    if len(estimates) > 1:
        method = "; ".join(f"{each.outcome}: {each.method}" for each in estimates)
    note = "Decision support: a model's estimate, for a clinician to judge."
    resource = {
        "resourceType": "RiskAssessment",
        "meta": {"security": [_TEST_DATA]} if synthetic else None,
        "status": "final",
        "method": {"text": method} if method.strip() else None,
        # A literal reference allows only letters, digits, dots and hyphens in an id.
        "subject": {"type": "Patient", "identifier": {"value": patient_id}},
        "occurrenceDateTime": on.isoformat(),
        "prediction": [prediction for each in estimates for prediction in _predictions(each, on)],
        "note": [{"text": f"{note} Synthetic data: this is not a real patient." if synthetic else note}],
    }
    return json.dumps(_present(resource), indent=2, ensure_ascii=False, allow_nan=False).encode()


def _predictions(estimate: OutcomeEstimate, on: date) -> Iterator[dict[str, object]]:
    for horizon, risk in sorted(estimate.risks.items()):
        if not isfinite(risk):
            continue
        tier = estimate.tiers.get(horizon)
        end = (pd.Timestamp(on) + pd.DateOffset(months=horizon.months)).date()
        prediction = {
            "outcome": {"text": f"{estimate.outcome} {horizon.within}".strip()},
            "probabilityDecimal": float(f"{100 * risk:.4g}"),
            "qualitativeRisk": {"text": tier} if tier else None,
            "whenPeriod": {"start": on.isoformat(), "end": end.isoformat()} if horizon.months else None,
            "rationale": estimate.rationale.strip() or None,
        }
        yield _present(prediction)


def _present(fields: Mapping[str, object]) -> dict[str, object]:
    """FHIR allows no null."""
    return {name: value for name, value in fields.items() if value is not None}
