"""Read users' own DataFrames: as files to import, or strictly, as the inputs of a published equation."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ckd_core.clinical.results import egfr_from_creatinine
from ckd_core.clinical.units import PLAUSIBLE, convert, is_plausible
from ckd_core.errors import Refused
from ckd_core.ingest.cells import counted
from ckd_core.ingest.roles import QUANTITIES
from ckd_core.statistics.arrays import FloatArray

_SEXES = {"f": 0, "female": 0, "m": 1, "male": 1}
_UNITS_BY_HEADER = {quantity.stored_as: quantity.roles for quantity in QUANTITIES.values()}


def as_parquet(table: str, frame: pd.DataFrame) -> bytes:
    _check_table(frame, f"'{table}'")
    # A named index, such as patient_id, is data. An unnamed one only numbers the rows.
    named = [level for level in frame.index.names if level is not None and level not in frame]
    frame = (frame.reset_index(named) if named else frame).rename(columns=str)
    # Parquet cannot hold a column of mixed types, such as 45 and ">60".
    texts = dict.fromkeys(frame.select_dtypes(["object", "category"]), "string")
    return bytes(frame.astype(texts).to_parquet(index=False))


def egfr_of(patients: pd.DataFrame) -> pd.Series:
    _check_table(patients, "The table of patients")
    egfr = egfr_from_creatinine(*(_values(patients, name) for name in ("creatinine_mg_dl", "age", "male")))
    return pd.Series(egfr, patients.index, name="egfr")


def equation_inputs(patients: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    _check_table(patients, "The table of patients")
    inputs = pd.DataFrame({name: _values(patients, name) for name in names if name != "egfr"})
    from_creatinine = any(header in patients for header in _UNITS_BY_HEADER["creatinine_mg_dl"])
    from_marker = from_creatinine or "cystatin_mg_l" in patients
    inputs["egfr"] = _values(patients, "egfr") if "egfr" in patients or not from_marker else np.nan
    if from_creatinine:
        inputs["creatinine_mg_dl"] = _values(patients, "creatinine_mg_dl")
    if "cystatin_mg_l" in patients:
        inputs["cystatin_mg_l"] = _values(patients, "cystatin_mg_l")
    if "on_krt" in patients:
        inputs["on_krt"] = _values(patients, "on_krt")
    return inputs


def _check_table(frame: object, what: str) -> None:
    if not isinstance(frame, pd.DataFrame):
        raise Refused(f"{what} must be a pandas DataFrame, not {type(frame).__name__}.")
    if frame.columns.nlevels > 1 or frame.columns.astype(str).has_duplicates:
        raise Refused(f"{what} has columns that share a name. Give each a name of its own.")


def _values(patients: pd.DataFrame, variable: str) -> FloatArray:
    """In the stored unit. Nothing is guessed: there is no import report in which to say what was."""
    if variable == "male":
        (header,) = _present(patients, ["sex"])
        sexes = patients[header].astype("string").str.strip().str.lower().map(_SEXES)
        return _checked(patients, header, sexes.to_numpy(dtype=float, na_value=np.nan), "F, M, female or male")
    units: Mapping[str, str | None] = _UNITS_BY_HEADER.get(variable, {variable: None})
    values = np.full(len(patients), np.nan)
    for header in _present(patients, list(units)):
        given = pd.to_numeric(patients[header].astype(object), errors="coerce").to_numpy(dtype=float, na_value=np.nan)
        given = convert(variable, given, unit) if (unit := units[header]) else given
        wanted = "a possible value in that unit" if variable in PLAUSIBLE else "0 or 1"
        usable = _checked(patients, header, np.where(is_plausible(variable, given), given, np.nan), wanted)
        values = np.where(np.isnan(values), usable, values)
    return values


def _present(patients: pd.DataFrame, headers: Sequence[str]) -> list[str]:
    if found := [header for header in headers if header in patients]:
        return found
    raise Refused(f"The table has no column called {' or '.join(headers)}. Rename one, or add it.")


def _checked(patients: pd.DataFrame, header: str, values: FloatArray, wanted: str) -> FloatArray:
    wrong = patients[header][np.isnan(values) & patients[header].notna().to_numpy()]
    if len(wrong):
        raise Refused(
            f"In {counted(len(wrong), 'row')}, column {header} is not {wanted}: for example '{wrong.iloc[0]}' at index "
            f"{wrong.index[0]}. Correct those, make them missing, or use import_data, which reads untidy tables."
        )
    return values
