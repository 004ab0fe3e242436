"""The long table of everything recorded about patients.

Codes are upper-case text without dots. Discharge records may have no patient and no date; then
`encounter_id` alone ties their codes together. A baseline table's diagnosis codes have a patient and no
date, and count as known at baseline.
"""

from enum import StrEnum

import pyarrow as pa


class Kind(StrEnum):
    """What an event records."""

    DIAGNOSIS = "diagnosis"


class System(StrEnum):
    """The vocabulary that a code belongs to."""

    ICD9 = "ICD9CM"
    ICD10 = "ICD10CM"
    UNKNOWN = "UNKNOWN"


EVENTS = pa.schema(
    [
        ("patient_id", pa.string()),
        ("date", pa.date32()),
        ("kind", pa.string()),
        ("system", pa.string()),
        ("code", pa.string()),
        ("name", pa.string()),
        ("value", pa.float64()),
        ("unit", pa.string()),
        ("encounter_id", pa.string()),
        ("position", pa.int32()),
        ("cost", pa.float64()),
        ("source_file", pa.string()),
        ("source_row", pa.int64()),
    ]
)
