"""One patient's values in words, the same on every page and on paper."""

import pandas as pd

from ckd_core.care.findings import Findings
from ckd_core.clinical.results import ADULT_AGE
from ckd_core.clinical.units import MG_G_PER_MG_MMOL
from ckd_core.records.baseline import VARIABLES, Variable

_SHOWN = VARIABLES | {
    name: Variable(name, label, yes_no=True)
    for name, label in {
        "under_nephrology": "Under nephrology",
        "ace_inhibitor": "On an ACE inhibitor",
        "arb": "On an ARB",
        "renin_inhibitor": "On a renin inhibitor",
    }.items()
}
_RISKS = {"kidney_failure_2y": "Two-year risk", "kidney_failure_5y": "Five-year risk"}
NO_EGFR_FOR_A_CHILD = "No eGFR or G category: the equation (CKD-EPI) is for adults. Use one for children"
ESTIMATED_FROM = {"pcr": "PCR", "dipstick": "a dipstick"}


def described(name: str, patient: Findings) -> str:
    """`patient` holds one row."""
    row = patient.facts.iloc[0]
    if name == "tests_a_year":
        return f"Tests due a year: {patient.tests_a_year[0]:.0f}"
    if name.endswith("_tested"):
        day = patient.last_tested(name.removesuffix("_tested")).iloc[0]
        return "Last tested: " + ("no date on record" if pd.isna(day) else f"{day.day} {day:%b %Y}")
    if name in _RISKS:
        return f"{_RISKS[name]}: " + ("unknown" if pd.isna(row.get(name)) else f"{row[name]:.1%}")
    if name == "acr":
        return "Urine ACR: " + ", ".join(filter(None, [acr_text(row) or "unknown", acr_origin(row)]))
    variable = _SHOWN[name]
    if pd.isna(row.get(name)):
        return f"{variable.label}: unknown"
    if variable.yes_no:
        return f"{variable.label}: {'yes' if row[name] else 'no'}"
    return f"{variable.label}: {egfr_text(row) if name == 'egfr' else _number(row[name])} {variable.unit}"


def egfr_text(row: pd.Series) -> str:
    """Empty if there is none."""
    return "" if pd.isna(row.get("egfr")) else _sign(row.get("egfr_typed")) + _number(row["egfr"])


def is_child(row: pd.Series) -> bool:
    return bool(pd.notna(age := row.get("age")) and age < ADULT_AGE)


def acr_text(row: pd.Series, both_units: bool = False) -> str:
    """In the unit that it was given in, with the other in brackets if asked for. Empty if there is none."""
    if pd.isna(acr := row.get("acr_mg_g")):
        return ""
    sign = _sign(row.get("acr_typed"))
    mg_g, mg_mmol = f"{sign}{_number(acr)} mg/g", f"{sign}{_number(acr / MG_G_PER_MG_MMOL)} mg/mmol"
    given, other = (mg_mmol, mg_g) if str(row.get("acr_unit")) == "mg/mmol" else (mg_g, mg_mmol)
    return f"{given} ({other})" if both_units else given


def acr_origin(row: pd.Series) -> str:
    """Empty for an ACR that was measured."""
    source = ESTIMATED_FROM.get(str(row.get("acr_source")))
    return f"estimated from {source}" if source else ""


def _sign(typed: object) -> str:
    return "".join(sign for sign in typed if sign in "<>=≤≥") if isinstance(typed, str) else ""


def _number(value: float) -> str:
    """To one decimal, or two where one would land on a round figure: an eGFR of 29.96 is not 30."""
    return f"{round(value, 0 if value >= 1000 else 2 if round(value, 1) % 5 == 0 else 1):,g}"
