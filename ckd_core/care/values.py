"""Patients' values in words, with their dates and in the site's units: the same on every page and on paper."""

from collections.abc import Callable, Sequence
from datetime import date
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from ckd_core.care.findings import Findings
from ckd_core.care.rules import DRUGS, RESULTS
from ckd_core.clinical.results import numbers
from ckd_core.clinical.units import UMOL_L_PER_MG_DL, UNITS, unit_in
from ckd_core.statistics.arrays import FloatArray
from ckd_core.tiers.policy import percent

ESTIMATED_FROM = {"pcr": "PCR", "dipstick": "a dipstick"}
DIPSTICK_GRADES = ("negative", "trace", "1+", "2+", "3+")
# Their units are the same everywhere, and clinicians leave them unsaid.
_WITHOUT_UNIT = ("egfr", "potassium", "bicarbonate", "systolic_bp", "diastolic_bp")
_LONGEST_NAME = 60
_REMEMBERED = 20_000
_DRUG_LABELS = {name: drug.label for name, drug in DRUGS.items()} | {"acei_arb": "ACE inhibitor or ARB"}


@lru_cache(maxsize=_REMEMBERED)
def day_text(day: date) -> str:
    return f"{day.day} {day:%b %Y}"


def described(name: str, patients: Findings) -> pd.Series:
    """What `{name}` stands for in a rule's words, such as "potassium 6.6 on 3 Mar 2026"."""
    if name in RESULTS:
        text = RESULTS[name].label + " " + result_text(name, patients) + _on(patients, name)
        from_pcr = patients.is_text(f"{name}_source", "pcr")
        return text.mask(from_pcr, text + " (estimated from PCR)") if from_pcr.any() else text
    return _DESCRIBED[name](patients)


def result_text(name: str, patients: Findings) -> pd.Series:
    """The figure, with its sign and unit; empty where there is none."""
    values = patients.value(name)
    if name == "urine_blood":
        return _each(patients, values, lambda grade: DIPSTICK_GRADES[int(grade)])
    if name in _WITHOUT_UNIT:
        text = _each(patients, as_reported(values) if name == "egfr" else values, _number)
    else:
        text = _with_unit(name, values, patients)
    if f"{name}_typed" in patients.facts:
        text = _each(patients, patients.facts[f"{name}_typed"], _sign) + text
    return text.where(~np.isnan(values), "")


def dates_of(name: str, patients: Findings) -> pd.Series:
    """The day of `NAME_days`; NaT where there is none."""
    days = numbers(patients.facts, f"{name}_days")
    return patients.facts["index_date"] - np.where(np.isinf(days), np.nan, days).astype("timedelta64[D]")


def drugs_text(drugs: Sequence[str], patients: Findings) -> pd.Series:
    """Those of the drugs that each patient takes. A class is left out if the member that they take is named."""
    taken = {drug: patients.holds(drug) for drug in drugs}
    if "acei_arb" in taken:
        members = {each: patients.holds(each) for each in ("ace_inhibitor", "arb")}
        taken = members | taken | {"acei_arb": taken["acei_arb"] & ~np.any(list(members.values()), axis=0)}
    labels = np.array([_DRUG_LABELS[drug] for drug in taken])
    lists = np.sum([takes << bit for bit, takes in enumerate(taken.values())], axis=0)
    return _each(patients, lists, lambda bits: ", ".join(labels[bits >> np.arange(len(labels)) & 1 == 1]))


def _each(patients: Findings, values: np.ndarray | pd.Series, words: Callable[[Any], str]) -> pd.Series:
    """Put each patient's value into words, once for each distinct value. A missing value gives an empty text."""
    places, distinct = pd.factorize(values)
    return pd.Series(np.array([*map(words, distinct), ""], dtype=object)[places], patients.facts.index)


def _with_unit(name: str, stored: FloatArray, patients: Findings) -> pd.Series:
    column, si = RESULTS[name].column, patients.in_si_units
    si_unit, usual = unit_in(column, si=True), unit_in(column, si=False)
    values = np.where(si, UNITS[column][si_unit].undo(stored), stored)
    return _each(patients, values.round(2), _number) + np.array([f" {usual}", f" {si_unit}"], object).take(si)


def _date_text(patients: Findings, name: str, before: str = "") -> pd.Series:
    days = dates_of(name, patients).to_numpy("datetime64[D]")
    return _each(patients, days, lambda day: before + day_text(day.item()))


def _on(patients: Findings, name: str) -> pd.Series:
    return _date_text(patients, name, " on ")


def _sign(typed: object) -> str:
    return "".join(sign for sign in typed if sign in "<>=≤≥") if isinstance(typed, str) else ""


@lru_cache(maxsize=_REMEMBERED, typed=True)
def _number(value: float) -> str:
    """A whole number from 100 up. Below that it has one decimal, or two so that 29.96 does not read as 30."""
    return f"{round(value, 0 if value >= 100 else 2 if round(value, 1) % 5 == 0 else 1):,g}"


def as_reported(values: FloatArray) -> FloatArray:
    """Whole numbers, unless rounding up would reach a limit that rules use: 29.6 is not 30."""
    whole = values.round()
    return np.where((whole > values.round(6)) & (whole % 5 == 0), np.floor(values * 10 + 1e-6) / 10, whole)


def _whole(patients: Findings, name: str) -> pd.Series:
    return _each(patients, as_reported(patients.value(name)), _number)


def _dosing_egfr(patients: Findings) -> pd.Series:
    return described("egfr", patients).mask(patients.holds("dialysis"), "on dialysis")


def _crcl(patients: Findings) -> pd.Series:
    by_weight = "CrCl " + _whole(patients, "cockcroft_gault") + _on(patients, "creatinine")
    stand_in = described("egfr", patients) + " (no weight for CrCl)"
    return by_weight.mask(patients.holds("missing cockcroft_gault"), stand_in).mask(
        patients.holds("dialysis"), "on dialysis"
    )


def _injury(patients: Findings) -> pd.Series:
    baseline = _with_unit("creatinine", patients.value("injury_baseline_umol_l") / UMOL_L_PER_MG_DL, patients)
    return (
        "creatinine "
        + baseline.str.split().str[0]
        + " to "
        + result_text("creatinine", patients)
        + _on(patients, "creatinine")
    )


def _fall(before: str) -> Callable[[Findings], pd.Series]:
    return lambda patients: (
        "eGFR "
        + _whole(patients, before)
        + " to "
        + _whole(patients, "egfr_in_series")
        + _on(patients, "egfr_in_series")
    )


def _slope(patients: Findings) -> pd.Series:
    """The yearly change in eGFR, with its 95% interval."""
    slopes = zip(patients.value("egfr_slope"), 1.96 * patients.value("egfr_slope_error"), strict=True)
    texts = [f"{each:+.1f} a year ({each - by:+.1f} to {each + by:+.1f})" if by > 0 else "" for each, by in slopes]
    return pd.Series([text.replace("-", "−") for text in texts], patients.facts.index, object)


def _last(name: str, never: str) -> Callable[[Findings], pd.Series]:
    return lambda patients: ("last" + (on := _on(patients, name))).where(on != "", never)


def _risk(name: str, by: str, years: int) -> Callable[[Findings], pd.Series]:
    return lambda patients: f"{by} " + _each(patients, patients.value(name), percent) + f" in {years} years"


def _marker(patients: Findings) -> pd.Series:
    """The result that shows CKD, or else the words that it is coded."""
    other = described("acr", patients).where(patients.holds("acr >= 30"), "CKD on record")
    return described("egfr", patients).where(patients.holds("egfr < 60 and unless confirmed_by_acr_alone"), other)


def _blood_pressure(patients: Findings) -> pd.Series:
    low = result_text("diastolic_bp", patients)
    return (
        "BP " + result_text("systolic_bp", patients) + ("/" + low).where(low != "", "") + _on(patients, "systolic_bp")
    )


def _unread_drug(patients: Findings) -> pd.Series:
    names = patients.facts.reindex(columns=["unread_drug"]).iloc[:, 0].astype(object)
    return names.where(names.notna(), "no name on record").str.slice(stop=_LONGEST_NAME)


_DESCRIBED: dict[str, Callable[[Findings], pd.Series]] = {
    "dosing_egfr": _dosing_egfr,
    "crcl": _crcl,
    "injury": _injury,
    "stage": lambda patients: _whole(patients, "injury_stage"),
    "injury_date": lambda patients: _date_text(patients, "injury").mask(
        patients.holds("aki_days < injury_days", "missing injury_days"), _date_text(patients, "aki")
    ),
    "fall": _fall("egfr_before"),
    "fall_since_visit": _fall("egfr_at_visit"),
    "fall_1y": _fall("egfr_baseline_1y"),
    "fall_3y": _fall("egfr_baseline_3y"),
    "slope": _slope,
    "egfr_tested": _last("egfr_tested", "none on record"),
    "acr_tested": _last("acr_tested", "none on record"),
    "potassium_tested": _last("potassium", "none on record"),
    "nephrology": _last("nephrology", "none on record"),
    "pregnancy": lambda patients: "pregnancy recorded" + _on(patients, "pregnancy"),
    "kfre_2y": _risk("kfre_2y", "KFRE", 2),
    "kfre_5y": _risk("kfre_5y", "KFRE", 5),
    "model_2y": _risk("model_2y", "risk", 2),
    "model_5y": _risk("model_5y", "risk", 5),
    "marker": _marker,
    "blood_pressure": _blood_pressure,
    "unread_drug": _unread_drug,
    "unusable": lambda patients: patients.facts["unusable_reason"].astype(object),
}
