"""A patient's risks as a FHIR R4 RiskAssessment."""

import json
from collections.abc import Mapping
from datetime import date
from math import isfinite, nan

import pandas as pd

from ckd_core.errors import Refused
from ckd_core.studies.horizons import Horizon

_TEST_DATA = {
    "system": "http://terminology.hl7.org/CodeSystem/v3-ActReason",
    "code": "HTEST",
    "display": "test health data",
}


def risk_assessment(
    patient_id: str,
    outcome: str,
    risks: Mapping[Horizon, float],
    tiers: Mapping[Horizon, str],
    method: str,
    rationale: str,
    on: date,
    relative_risks: Mapping[Horizon, float],
    synthetic: bool,
) -> bytes:
    """UTF-8 JSON. `risks` are proportions, and each period starts `on`; R4 wants a probability as a percentage."""
    on = date(on.year, on.month, on.day)  # A timestamp would be written with a time and no zone, which R4 forbids.
    predictions = []
    for horizon, risk in sorted(risks.items()):
        if not isfinite(risk):
            continue
        tier, relative_risk = tiers.get(horizon), relative_risks.get(horizon, nan)
        end = (pd.Timestamp(on) + pd.DateOffset(months=horizon.months)).date()
        prediction = {
            "outcome": {"text": f"{outcome} {horizon.within}".strip()},
            "probabilityDecimal": float(f"{100 * risk:.4g}"),
            "qualitativeRisk": {"text": tier} if tier else None,
            "relativeRisk": float(f"{relative_risk:.3g}") if isfinite(relative_risk) else None,
            "whenPeriod": {"start": on.isoformat(), "end": end.isoformat()} if horizon.months else None,
            "rationale": rationale.strip() or None,
        }
        predictions.append(_present(prediction))
    if not predictions:
        raise Refused("This patient was not scored, so there is no risk to export.")
    note = "Decision support: a model's estimate, for a clinician to judge."
    resource = {
        "resourceType": "RiskAssessment",
        "meta": {"security": [_TEST_DATA]} if synthetic else None,
        "status": "final",
        "method": {"text": method} if method.strip() else None,
        # A literal reference allows only letters, digits, dots and hyphens in an id.
        "subject": {"type": "Patient", "identifier": {"value": patient_id}},
        "occurrenceDateTime": on.isoformat(),
        "prediction": predictions,
        "note": [{"text": f"{note} Synthetic data: this is not a real patient." if synthetic else note}],
    }
    return json.dumps(_present(resource), indent=2, ensure_ascii=False, allow_nan=False).encode()


def _present(fields: Mapping[str, object]) -> dict[str, object]:
    """FHIR allows no null."""
    return {name: value for name, value in fields.items() if value is not None}
