"""Age, eGFR and ACR worked out from other columns, each with its source labelled."""

from datetime import date

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ckd_core.clinical.albuminuria import ACR_FLOOR_MG_G, acr_from_dipstick, acr_from_pcr
from ckd_core.clinical.units import PLAUSIBLE
from ckd_core.ingest.cells import counted
from ckd_core.ingest.ledger import Ledger
from ckd_core.ingest.readers.baseline.patient_rows import Patients
from ckd_core.ingest.values.egfr import ADULT_AGE, egfr_from_creatinine, note_disagreement
from ckd_core.statistics.arrays import FloatArray


def add_age(table: pd.DataFrame, patients: Patients, index_dates: pd.Series) -> None:
    """Completed years from the date of birth, where no age is given."""
    column = patients.matched.first("birth_date")
    if not column:
        return
    born, on = patients.dates("birth_date"), index_dates
    when = "the start of follow-up"
    if on.isna().all() and "egfr_date" in table:
        on, when = table["egfr_date"], "the date of the eGFR"
    if "event" not in table and on.isna().any():
        when = f"{when}, or else today" if on.notna().any() else "today"
        on = on.fillna(pd.Timestamp(date.today()))
    before_birthday = on.dt.month * 100 + on.dt.day < born.dt.month * 100 + born.dt.day
    age = (on.dt.year - born.dt.year - before_birthday).astype(float).where(np.isnan(_values(table, "age")))
    low, high = PLAUSIBLE["age"]
    age = patients.without(column, age, (age < low) | (age > high), f"Gives an age outside {low} to {high}")
    if age.notna().any():
        table["age"] = age.fillna(table.get("age", np.nan))
        patients.ledger.note(f"Gave the age of {counted(age.count(), 'patient')}, as of {when}.", column)
    elif "age" not in table:
        patients.ledger.note("Gave no ages, for want of the date that follow-up began.", column)


def add_egfr(table: pd.DataFrame, ledger: Ledger) -> None:
    supplied, age = _values(table, "egfr"), _values(table, "age")
    creatinine = _values(table, "creatinine_mg_dl")
    computed = egfr_from_creatinine(creatinine, age, _values(table, "male"))
    derived = np.isnan(supplied) & ~np.isnan(computed)
    if derived.any():
        table["egfr"] = np.where(derived, computed, supplied)
        ledger.note(f"eGFR was computed from creatinine (CKD-EPI 2021) for {counted(derived.sum(), 'patient')}.")
    if lacking := int(np.sum(np.isnan(supplied) & np.isnan(computed) & ~np.isnan(creatinine))):
        ledger.note(
            f"Creatinine gave no eGFR for {counted(lacking, 'patient')}: "
            f"CKD-EPI needs the sex, and an age of {ADULT_AGE} or more."
        )
    if "egfr" in table:
        table["egfr_source"] = _sources({"supplied": supplied, "creatinine": computed})
    exact = table["egfr_typed"].isna().to_numpy() if "egfr_typed" in table else True
    ratios = (supplied / computed)[exact & ~np.isnan(supplied + computed)]
    if len(ratios):
        note_disagreement(float(np.median(ratios)), ledger)


def add_acr(table: pd.DataFrame, ledger: Ledger) -> None:
    if not {"acr_mg_g", "pcr_mg_g", "dipstick"} & set(table):
        return
    measured = _values(table, "acr_mg_g")
    if floored := int(np.sum(measured < ACR_FLOOR_MG_G)):
        ledger.note(f"ACR was raised to its floor of {ACR_FLOOR_MG_G} mg/g for {counted(floored, 'patient')}.")
    adjusters = [_values(table, name) for name in ("male", "diabetes", "hypertension")]
    by_source = {
        "measured": measured,
        "pcr": acr_from_pcr(_values(table, "pcr_mg_g"), *adjusters),
        "dipstick": acr_from_dipstick(_values(table, "dipstick"), *adjusters),
    }
    sources = _sources(by_source)
    acr = np.select([sources == source for source in by_source], list(by_source.values()), np.nan)
    table["acr_mg_g"], table["acr_source"] = np.maximum(acr, ACR_FLOOR_MG_G), sources
    for source, label in (("pcr", "PCR"), ("dipstick", "the dipstick")):
        if count := np.sum(sources == source):
            ledger.note(f"ACR was estimated from {label} (Sumida 2020) for {counted(count, 'patient')}.")


def _values(table: pd.DataFrame, name: str) -> FloatArray:
    return np.asarray(table[name], dtype=float) if name in table else np.full(len(table), np.nan)


def _sources(by_source: dict[str, FloatArray]) -> NDArray[np.object_]:
    """The first source that has a value for each patient, else None."""
    known = [~np.isnan(values) for values in by_source.values()]
    return np.array([*by_source, None], dtype=object).take(np.select(known, range(len(known)), len(known)))
