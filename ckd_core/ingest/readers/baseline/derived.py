"""Age, eGFR and ACR worked out from other columns, each with its source labelled."""

from datetime import date

import numpy as np
import pandas as pd

from ckd_core.clinical.albuminuria import ACR_FLOOR_MG_G
from ckd_core.clinical.egfr import ADULT_AGE
from ckd_core.clinical.results import computed_egfr, derive_acr, derive_egfr, numbers
from ckd_core.clinical.units import PLAUSIBLE
from ckd_core.ingest.cells import counted
from ckd_core.ingest.ledger import Ledger
from ckd_core.ingest.readers.baseline.patient_rows import Patients
from ckd_core.ingest.values.units import note_disagreement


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
    age = (on.dt.year - born.dt.year - before_birthday).astype(float).where(np.isnan(numbers(table, "age")))
    low, high = PLAUSIBLE["age"]
    age = patients.without(column, age, (age < low) | (age > high), f"Gives an age outside {low} to {high}")
    if age.notna().any():
        table["age"] = age.fillna(table.get("age", np.nan))
        patients.ledger.note(f"Gave the age of {counted(age.count(), 'patient')}, as of {when}.", column)
    elif "age" not in table:
        patients.ledger.note("Gave no ages, for want of the date that follow-up began.", column)


def add_egfr(table: pd.DataFrame, ledger: Ledger) -> None:
    supplied, creatinine, computed = numbers(table, "egfr"), numbers(table, "creatinine_mg_dl"), computed_egfr(table)
    derive_egfr(table)
    if derived := int(np.sum(np.isnan(supplied) & ~np.isnan(computed))):
        ledger.note(f"eGFR was computed from creatinine (CKD-EPI 2021) for {counted(derived, 'patient')}.")
    if lacking := int(np.sum(np.isnan(supplied) & np.isnan(computed) & ~np.isnan(creatinine))):
        ledger.note(
            f"Creatinine gave no eGFR for {counted(lacking, 'patient')}: "
            f"CKD-EPI needs the sex, and an age of {ADULT_AGE} or more."
        )
    exact = table["egfr_typed"].isna().to_numpy() if "egfr_typed" in table else True
    ratios = (supplied / computed)[exact & ~np.isnan(supplied + computed)]
    if len(ratios):
        note_disagreement(float(np.median(ratios)), ledger)


def add_acr(table: pd.DataFrame, ledger: Ledger) -> None:
    if floored := int(np.sum(numbers(table, "acr_mg_g") < ACR_FLOOR_MG_G)):
        ledger.note(f"ACR was raised to its floor of {ACR_FLOOR_MG_G} mg/g for {counted(floored, 'patient')}.")
    derive_acr(table)
    for source, label in (("pcr", "PCR"), ("dipstick", "the dipstick")):
        if count := np.sum(table.get("acr_source") == source):
            ledger.note(f"ACR was estimated from {label} (Sumida 2020) for {counted(count, 'patient')}.")
