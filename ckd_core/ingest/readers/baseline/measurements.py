"""A baseline table's values: measured ones in the stored units, unrecognised ones, and derived age, eGFR and ACR."""

from datetime import date

import numpy as np
import pandas as pd

from ckd_core.clinical.results import ACR_FLOOR_MG_G, ADULT_AGE, computed_egfr, derive_acr, derive_egfr, numbers
from ckd_core.clinical.units import PLAUSIBLE, Conversion
from ckd_core.ingest.cells import counted, is_missing, plain
from ckd_core.ingest.ledger import Column, ImportLog, place_of
from ckd_core.ingest.readers.baseline.patient_rows import Patients
from ckd_core.ingest.roles import QUANTITIES, family
from ckd_core.ingest.values.categories import yes_or_no
from ckd_core.ingest.values.numbers import is_numeric, read_numbers
from ckd_core.ingest.values.units import (
    CONVERSIONS,
    POSSIBLE,
    USUAL_UNITS,
    ask_unit,
    ask_written_unit,
    find_unit,
    is_unreadable,
    note_disagreement,
    stored_name,
    unit_by_median,
    usual_unit,
)


def read_measurement(patients: Patients, column: Column) -> pd.DataFrame:
    """Each patient's `value` in the stored unit, its `unit` as given, and a bound such as `>60` as `typed`."""
    stored = stored_name(column.role) or ""
    conversions = CONVERSIONS[stored]
    stored_unit = next(iter(conversions))
    read = patients.numbers(column)
    given = read["value"]
    units = _units(patients, column, read, stored)
    foreign = given.notna() & ~units.isin(conversions)
    given = patients.without(column, given, foreign, f"The unit is not {' or '.join(USUAL_UNITS[stored])}")
    values = given.copy()
    for unit, conversion in conversions.items():
        rows = units.eq(unit) & given.notna()
        values[rows] = conversion(given[rows].to_numpy())
        if rows.any() and conversion != Conversion():
            patients.ledger.note(f"Converted {counted(rows.sum(), 'value')} from {unit} to {stored_unit}.", column)
    low, high = POSSIBLE[stored]
    impossible = values.notna() & ~values.between(low, high)
    values = patients.without(
        column, values, impossible, f"Outside {low:g} to {high:g} {stored_unit}", implausible=True
    )
    bounds = read["is_bound"] & values.notna()
    typed = patients.texts(column).where(bounds, None)
    if bounds.any():
        kept = f"Kept {counted(bounds.sum(), 'result')} typed like >60 or <3. The number is used, and shown as typed."
        patients.ledger.note(kept, column)
    return pd.DataFrame({"value": patients.counted(column, values), "typed": typed, "unit": units})


def _units(patients: Patients, column: Column, read: pd.DataFrame, stored: str) -> pd.Series:
    """Each row's unit: typed in the cell, else in a unit column, else the column's own."""
    name = family(column.role)
    units = read["unit"].astype(object)
    if unit_column := patients.matched.first(f"{name}_unit"):
        texts = patients.ledger.texts(unit_column)
        named = {text: usual_unit(stored, text) for text in texts if not is_missing(text)}
        for text in [text for text, unit in named.items() if is_unreadable(stored, unit)]:
            place = place_of(unit_column, text, patients.ledger)
            named[text] = ask_written_unit(stored, text, place, patients.ledger) or text
        units = units.where(units.notna(), patients.texts(unit_column).map(named))
    bare = read["value"][units.isna()].dropna()
    if name not in QUANTITIES or bare.empty:
        return units.where(units.notna(), next(iter(CONVERSIONS[stored])))
    unit = QUANTITIES[name].roles.get(column.role) or _unstated_unit(patients, column, stored, bare.median())
    return units.where(units.notna(), unit)


def _unstated_unit(patients: Patients, column: Column, stored: str, median: float) -> str:
    if (stated := find_unit(column.header)[0]) and stated in CONVERSIONS[stored]:
        return stated
    # An answer outranks the median. If it is wrong, the values are impossible, and that stops the import.
    is_answered = f"{family(column.role)}_unit" in patients.ledger.answers.choices
    if not is_answered and (unit := unit_by_median(stored, median)):
        patients.ledger.note(f"Read as {unit}, the only unit that fits a median of {median:.3g}.", column)
        return unit
    question = f'Column "{column.header}" has no unit, and its median is {median:,.4g}. Which unit is it in?'
    return ask_unit(stored, question, patients.ledger, column.header) or next(iter(CONVERSIONS[stored]))


def read_extra(patients: Patients, column: Column) -> pd.Series:
    texts = patients.texts(column)
    found = texts.value_counts(sort=False)
    if is_numeric(found):
        values = read_numbers(column, patients.decimal_marks, patients.ledger)["value"]
        return patients.counted(column, texts.map(values).astype(float))
    counts = {text: count for text, count in found.items() if not is_missing(text)}
    flags = {text: flag for text in counts if (flag := yes_or_no(plain(text))) is not None}
    if len(flags) == len(counts):
        return patients.counted(column, patients.flags(column, flags))
    return patients.counted(column, texts.where(texts.isin(counts), None))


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
    impossible = (age < low) | (age > high)
    age = patients.without(column, age, impossible, f"Gives an age outside {low} to {high}", implausible=True)
    if age.notna().any():
        table["age"] = age.fillna(table.get("age", np.nan))
        patients.ledger.note(f"Gave the age of {counted(age.count(), 'patient')}, as of {when}.", column)
    elif "age" not in table:
        patients.ledger.note("Gave no ages, for want of the date that follow-up began.", column)


def add_egfr(table: pd.DataFrame, ledger: ImportLog) -> None:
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


def add_acr(table: pd.DataFrame, ledger: ImportLog) -> None:
    if floored := int(np.sum(numbers(table, "acr_mg_g") < ACR_FLOOR_MG_G)):
        ledger.note(f"ACR was raised to its floor of {ACR_FLOOR_MG_G} mg/g for {counted(floored, 'patient')}.")
    derive_acr(table)
    for source, label in (("pcr", "PCR"), ("dipstick", "the dipstick")):
        if count := np.sum(table.get("acr_source") == source):
            ledger.note(f"ACR was estimated from {label} (Sumida 2020) for {counted(count, 'patient')}.")
