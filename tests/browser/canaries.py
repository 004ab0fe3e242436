"""Patients of two clinics, whose every id, name and birth date can be told wherever it turns up."""

import re

import numpy as np
import pandas as pd

from ckd_core.simulate.population import TABLES, write_population
from tests import made_up

_BIRTHDAYS = {"North": "02-17", "South": "02-19"}
_TRACES = {
    "North": re.compile(r"northcanary|\b19\d\d-02-17|\b17 Feb\w* 19\d\d", re.I),
    "South": re.compile(r"southcanary|\b19\d\d-02-19|\b19 Feb\w* 19\d\d", re.I),
}


def clinics_in(text):
    """Each clinic whose patients the text gives away, with the first place where it does."""
    found = {clinic: trace.search(text) for clinic, trace in _TRACES.items()}
    return {clinic: text[max(0, at.start() - 150) : at.end() + 50] for clinic, at in found.items() if at}


def _identities(count):
    clinics = np.resize(list(_BIRTHDAYS), count)
    return pd.DataFrame(
        {
            "patient_id": [f"{clinic.upper()}CANARY{number}" for number, clinic in enumerate(clinics)],
            "name": [f"{clinic}canary {number}" for number, clinic in enumerate(clinics)],
            "clinic": clinics,
        }
    )


def write_table(path, patients=60):
    """One row a patient, with a value to be set aside and a column that the product does not know."""
    table = made_up.registry(patients).assign(**_identities(patients))
    table["next_of_kin"] = "Kin of " + table["name"]
    table.loc[:1, "egfr"] = 9000
    table.to_csv(path, index=False)
    return path


def write_records(folder, patients):
    write_population(folder, patients, seed=1, file_format="parquet")
    tables = {name: pd.read_parquet(folder / f"{name}.parquet") for name in TABLES}
    known, everyone = _identities(patients), tables["patients"]
    ids = dict(zip(everyone["patient_id"], known["patient_id"], strict=True))
    everyone[["name", "clinic"]] = known[["name", "clinic"]]
    everyone["birth_date"] = everyone["birth_date"].astype(str).str[:5] + known["clinic"].map(_BIRTHDAYS)
    tables["labs"].loc[:400:20, "value"] = 1e9
    for name, table in tables.items():
        table.assign(patient_id=table["patient_id"].map(ids)).to_parquet(folder / f"{name}.parquet")
    return folder
