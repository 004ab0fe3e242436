"""A baseline table's values: measured ones in the stored units, unrecognised ones, and derived age, eGFR and ACR."""

from datetime import date

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ckd_core.clinical.albuminuria import ACR_FLOOR_MG_G, acr_from_dipstick, acr_from_pcr
from ckd_core.clinical.units import PLAUSIBLE, Conversion
from ckd_core.ingest.cells import counted, is_missing, plain
from ckd_core.ingest.ledger import Column, Ledger
from ckd_core.ingest.readers.baseline.patient_rows import Patients
from ckd_core.ingest.roles import QUANTITIES, family
from ckd_core.ingest.values import numbers
from ckd_core.ingest.values.categories import yes_or_no
from ckd_core.ingest.values.egfr import ADULT_AGE, egfr_from_creatinine, note_disagreement
from ckd_core.ingest.values.unit_names import find_unit
from ckd_core.ingest.values.units import CONVERSIONS, POSSIBLE, ask_unit, stored_name, unit_by_median, usual_unit
from ckd_core.statistics.arrays import FloatArray


def read_measurement(patients: Patients, column: Column) -> pd.DataFrame:
    """Each patient's `value` in the stored unit, its `unit` as given, and a bound such as `>60` as `typed`."""
    stored = stored_name(column.role) or ""
    conversions = CONVERSIONS[stored]
    stored_unit = next(iter(conversions))
    numbers = patients.numbers(column)
    given = numbers["value"]
    units = _units(patients, column, numbers, stored)
    foreign = given.notna() & ~units.isin(conversions)
    given = patients.without(column, given, foreign, f"The unit is not {' or '.join(conversions)}")
    values = given.copy()
    for unit, conversion in conversions.items():
        rows = units.eq(unit) & given.notna()
        values[rows] = conversion(given[rows].to_numpy())
        if rows.any() and conversion != Conversion():
            patients.ledger.note(f"Converted {counted(rows.sum(), 'value')} from {unit} to {stored_unit}.", column)
    low, high = POSSIBLE[stored]
    impossible = values.notna() & ~values.between(low, high)
    values = patients.without(column, values, impossible, f"Outside {low:g} to {high:g} {stored_unit}")
    bounds = numbers["is_bound"] & values.notna()
    typed = patients.texts(column).where(bounds, None)
    if bounds.any():
        example = typed.dropna().iloc[0]
        kept = f"Kept {counted(bounds.sum(), 'result')} typed like {example}. The number is used, and shown as typed."
        patients.ledger.note(kept, column)
    return pd.DataFrame({"value": patients.counted(column, values), "typed": typed, "unit": units})


def _units(patients: Patients, column: Column, numbers: pd.DataFrame, stored: str) -> pd.Series:
    """Each row's unit: typed in the cell, else in a unit column, else the column's own."""
    name = family(column.role)
    units = numbers["unit"].astype(object)
    if unit_column := patients.matched.first(f"{name}_unit"):
        texts = patients.ledger.texts(unit_column)
        named = {text: usual_unit(stored, text) for text in texts if not is_missing(text)}
        units = units.where(units.notna(), patients.texts(unit_column).map(named))
    bare = numbers["value"][units.isna()].dropna()
    if name not in QUANTITIES or bare.empty:
        return units.where(units.notna(), next(iter(CONVERSIONS[stored])))
    unit = QUANTITIES[name].roles.get(column.role) or _unstated_unit(patients, column, stored, bare.median())
    return units.where(units.notna(), unit)


def _unstated_unit(patients: Patients, column: Column, stored: str, median: float) -> str:
    if (stated := find_unit(column.header)[0]) and stated in CONVERSIONS[stored]:
        return stated
    if unit := unit_by_median(stored, median):
        patients.ledger.note(f"Read as {unit}, the only unit that fits a median of {median:.3g}.", column)
        return unit
    question = f'Column "{column.header}" has no unit, and its median is {median:,.4g}. Which unit is it in?'
    return ask_unit(stored, question, patients.ledger) or next(iter(CONVERSIONS[stored]))


def read_extra(patients: Patients, column: Column) -> pd.Series:
    texts = patients.texts(column)
    counts = {text: count for text, count in texts.value_counts().items() if not is_missing(text)}
    if numbers.is_numeric(counts):
        return patients.counted(column, patients.numbers(column)["value"])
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
