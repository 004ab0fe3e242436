"""The tables that a records dataset has beside its events."""

import pyarrow as pa

PATIENTS = pa.schema(
    [
        ("person", pa.int32()),
        ("patient_id", pa.string()),
        ("birth_date", pa.date32()),
        ("male", pa.float64()),
        ("death_date", pa.date32()),
        ("name", pa.string()),
        ("race", pa.string()),
        ("provider", pa.string()),
        ("clinic", pa.string()),
        ("region", pa.string()),
    ]
)
"""`person` counts from 0 in the order of `patient_id`. Any `extra:<header>` columns follow these."""

TERMS = pa.schema(
    [
        ("term", pa.int32()),
        ("kind", pa.string()),
        ("system", pa.string()),
        ("code", pa.string()),
        ("name", pa.string()),
        ("atc", pa.string()),
        ("events", pa.int64()),
    ]
)
"""Each distinct kind, system, code and name, counted from 0. `name` and `atc` are '' where unknown.

A drug that the user's drug table lists has its ingredient as `name`.
"""

MEASUREMENTS = pa.schema(
    [
        ("person", pa.int32()),
        ("date", pa.date32()),
        ("measure", pa.string()),
        ("value", pa.float64()),
        ("bound", pa.int8()),
        ("source", pa.string()),
        ("given_unit", pa.string()),
        ("inpatient", pa.bool_()),
        ("abnormal", pa.bool_()),
    ]
)
"""Recognised labs in their standard units: one row for each person, date, measure and `inpatient`.

`bound` is 1 for a result typed like `>60` and -1 for one like `<3`; `value` is then the limit. `source` is
`measured`, or what the value was derived from: `creatinine`, `pcr` or `dipstick`. `inpatient` covers emergency
care too. A row depends on that day's results alone.
"""
