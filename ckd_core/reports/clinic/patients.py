"""Patients' details, and one patient's next stages, as text."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from ckd_core.care.values import acr_origin, acr_text, egfr_text
from ckd_core.charts.patient import stage_grid
from ckd_core.charts.theme import sentence
from ckd_core.explain.changes import NextStages
from ckd_core.reports.document import Chart, Section, Text
from ckd_core.reports.wording import SYNTHETIC
from ckd_core.tiers.policy import percent

_NEXT_STAGES = "Next stages"


def change_text(patient: pd.Series) -> str:
    """Since the last scoring. A move of under a tenth of the risk is none."""
    if not (_has(patient, "earlier_risk") and _has(patient, "risk")):
        return ""
    ratio, before = patient["risk"] / patient["earlier_risk"], percent(patient["earlier_risk"])
    if before == percent(patient["risk"]) or 1 / 1.1 < ratio < 1.1:
        return "steady"
    return f"{'up' if ratio > 1 else 'down'} from {before}"


def trend_text(patient: pd.Series) -> str:
    egfr = egfr_text(patient)
    if not (egfr and _has(patient, "egfr_slope")):
        return egfr
    slope = round(patient["egfr_slope"])
    return f"{egfr} ({slope:+d} a year)" if slope else f"{egfr} (0 a year)"


def kdigo_text(patient: pd.Series) -> str:
    return " ".join(patient[category] for category in ("g", "a") if _has(patient, category))


def age_text(patient: pd.Series) -> str:
    return str(int(patient["age"])) if _has(patient, "age") else ""


def sex_text(patient: pd.Series) -> str:
    return ("Male" if patient["male"] else "Female") if _has(patient, "male") else ""


def identity(patient: pd.Series) -> str:
    """Who the patient is, in a line: id, age, sex, provider and clinic, so far as they are known."""
    age = age_text(patient)
    parts = [patient["patient_id"] and f"Id {patient['patient_id']}", age and f"{age} years", sex_text(patient)]
    parts += [_stored(column)(patient) for column in ("provider", "clinic")]
    return " · ".join(filter(None, parts))


def worklist_table(patients: pd.DataFrame) -> pd.DataFrame:
    """From `describe_rows`, with what decides a referral first. A column that is empty for them all is left out."""
    columns: dict[str, Callable[[pd.Series], str]] = {
        "Patient": _stored("patient_id"),
        "Name": _stored("name"),
        "Age": age_text,
        "Risk": _stored("risk_text"),
        "Tier": _stored("tier"),
        "Change": change_text,
        "eGFR": trend_text,
        "Urine ACR": lambda patient: acr_text(patient) + (" (est.)" if acr_origin(patient) else ""),
        "Referral criteria met": lambda patient: sentence(_stored("referral")(patient)),
        "Why not scored": _stored("not_scored_reason"),
        "Main reason": _stored("reason"),
        "KDIGO": kdigo_text,
        "Review": _stored("review"),
        "Provider": _stored("provider"),
    }
    table = pd.DataFrame(
        {header: text(patient) for header, text in columns.items()} for _, patient in patients.iterrows()
    )
    return table.loc[:, (table != "").any()]


def _has(patient: pd.Series, column: str) -> bool:
    return bool(pd.notna(patient.get(column)))


def _stored(column: str) -> Callable[[pd.Series], str]:
    return lambda patient: str(patient[column]) if _has(patient, column) else ""


def next_stages_section(found: NextStages) -> Section:
    if found.why_none or np.isnan(found.risks).all():
        why = found.why_none or "Too few patients like this one reached a lower stage"
        said = f"The models of '{found.source}' give no risks here. {why}. This does not mean low risk."
        return Section(_NEXT_STAGES, (Text(said),))
    how = (
        f"Each cell is a separate model, from '{found.source}', so the grid takes running maxima: risk never falls "
        "with time, and a lower threshold is never likelier than a higher one."
    )
    if np.isnan(found.risks).any():
        how += " A dash marks a cell with too few events to learn from."
    if found.synthetic:
        how += f" {SYNTHETIC}"
    return Section(_NEXT_STAGES, (Chart(stage_grid(found), how),))
