"""How far the risks can be trusted: the evidence for the model, and where these patients' data are weak."""

from datetime import date

import numpy as np
import pandas as pd

from ckd_core.care.values import ESTIMATED_FROM
from ckd_core.clinical.results import numbers
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.reports.clinic.worklist import plain_reason
from ckd_core.reports.document import Note, Part, Section, Table, Text
from ckd_core.reports.models.equations import CKD_PC_EVIDENCE
from ckd_core.reports.wording import SYNTHETIC

# From the papers named. The two ratios are this product's, and tests/reports/test_trust.py measures them again.
KFRE_EVIDENCE = {
    "What is it?": "The Kidney Failure Risk Equation: the chance of dialysis or a transplant, for adults with an eGFR "
    "under 60. It was made in Canada (Tangri, JAMA 2011), and NICE NG203 refers by it.",
    "Does it rank patients well?": "Yes. In 35,539 UK primary-care patients, the 4-variable form had a C statistic of "
    "0.92 at five years, where 0.5 is chance and 1 is perfect (Major, PLoS Med 2019).",
    "Are its percentages right?": "Roughly, in the right region. In 14,903 of those patients, for every 100 failures "
    "predicted within five years, 87 happened by the UK form (which was fitted there), and 55 by the North American.",
    "Where does it fail?": "It ignores death, so it overstates five-year risk in the old and frail and in advanced CKD "
    "(Ramspek, JASN 2021). It does not hold in acute kidney injury, and knows nothing of the cause or the trend.",
}
_CHECKED_HERE = "These risks can be checked against what happened to your own past patients, on the Performance page."
_UNREVIEWED = "This is decision support, not a certified device. No clinician has reviewed its guideline rules."
_REASONS_NAMED = 3
WEAK_POINTS_READ = ("age", "acr_source", "egfr_typed", "acr_typed", "egfr_date", "acr_date", "index_date")


def local_check(why_unchecked: str | None) -> str:
    """Whether the risks can be set against these patients' outcomes."""
    if why_unchecked:
        return f"These risks have not been checked on your patients. {why_unchecked}"
    return _CHECKED_HERE


def trust_section(
    is_equation: bool,
    synthetic: bool,
    checked: str = "",
    weak: pd.DataFrame | None = None,
    outcome: str = KIDNEY_FAILURE,
) -> Section:
    """`checked` is from `local_check`, and `weak` from `weak_points`. A typed-in patient has neither."""
    basis = "the published evidence below" if is_equation else "how closely your patient resembles those it learnt from"
    parts: list[Part] = [Note(SYNTHETIC)] if synthetic else []
    parts.append(Text(checked or f"Trust in this model rests on {basis}."))
    if is_equation:
        name, evidence = ("KFRE", KFRE_EVIDENCE) if outcome == KIDNEY_FAILURE else ("CKD-PC", CKD_PC_EVIDENCE[outcome])
        parts.append(Table(pd.DataFrame(evidence.items(), columns=[f"About {name}", "The evidence"])))
    if weak is not None and len(weak):
        parts.append(Table(weak))
    return Section("Can I trust it?", (*parts, Text(_UNREVIEWED)))


def weak_points(facts: pd.DataFrame, not_scored: pd.Series, on: date | None, ignores_death: bool) -> pd.DataFrame:
    """How many of these patients have no risk, or one that needs a second look."""
    scored, reasons = facts[not_scored.isna()], not_scored.value_counts()
    given, dates = (
        scored.reindex(columns=["acr_source", "egfr_typed", "acr_typed"]),
        scored.filter(["egfr_date", "acr_date"]),
    )
    year_ago = pd.to_datetime(scored.get("index_date", on or pd.NaT)) - pd.Timedelta(days=365)
    old = np.any([pd.to_datetime(dates[each]) < year_ago for each in dates], axis=0)
    why = "; ".join(f"{plain_reason(reason)} ({count:,})" for reason, count in reasons.head(_REASONS_NAMED).items())
    if len(reasons) > _REASONS_NAMED:
        why += "; and others"
    points = {
        "Not scored": (reasons.sum(), f"This does not mean low risk. {why}."),
        "Aged 80 or more": (
            np.sum((numbers(scored, "age") >= 80) & ignores_death),
            "Many will die of something else first, so the risk shown is too high.",
        ),
        "A result over a year old": (np.sum(old), "Repeat the test before you act."),
        "A result such as <3": (
            given[["egfr_typed", "acr_typed"]].notna().any(axis=1).sum(),
            "The risk is for the limit itself. A lower ACR would lower it; a lower eGFR would raise it.",
        ),
        "ACR from PCR or a dipstick": (given["acr_source"].isin(ESTIMATED_FROM).sum(), "Measure it before you act."),
    }
    rows = [(point, f"{count:,}", meaning) for point, (count, meaning) in points.items() if count]
    return pd.DataFrame(rows, columns=["In these data", f"Patients, of {len(facts):,}", "What it means"])
