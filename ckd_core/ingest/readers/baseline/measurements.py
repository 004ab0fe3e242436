"""Measured columns, in the stored units, without their impossible values."""

import pandas as pd

from ckd_core.clinical.units import Conversion
from ckd_core.ingest.cells import counted, is_missing
from ckd_core.ingest.ledger import Column
from ckd_core.ingest.readers.baseline.patient_rows import Patients
from ckd_core.ingest.roles import QUANTITIES, family
from ckd_core.ingest.values.unit_names import find_unit
from ckd_core.ingest.values.units import CONVERSIONS, POSSIBLE, ask_unit, stored_name, unit_by_median, usual_unit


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
    return ask_unit(stored, question, patients.ledger, column.header) or next(iter(CONVERSIONS[stored]))
