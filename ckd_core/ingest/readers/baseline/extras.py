"""Columns that the product does not recognise, stored as numbers where they are numbers or yes/no."""

import re
from collections.abc import Mapping

import pandas as pd

from ckd_core.ingest.cells import is_missing, plain
from ckd_core.ingest.ledger import Column
from ckd_core.ingest.readers.baseline.patient_rows import Patients
from ckd_core.ingest.values import numbers
from ckd_core.ingest.values.categories import yes_or_no

# A postcode's leading zero, or more digits than a float holds.
_IDENTIFIER = re.compile(r"0\d+|\d{16,}")
# One slip of the keyboard should not turn a lab into text.
_NUMERIC_SHARE = 0.95


def is_numeric(counts: Mapping[str, int]) -> bool:
    """Whether a column that has each text so many times holds numbers."""
    numeric = sum(count for text, count in counts.items() if numbers.parse(text))
    return numeric >= _NUMERIC_SHARE * sum(counts.values()) and not any(map(_IDENTIFIER.fullmatch, counts))


def read_extra(patients: Patients, column: Column) -> pd.Series:
    texts = patients.texts(column)
    counts = {text: count for text, count in texts.value_counts().items() if not is_missing(text)}
    if is_numeric(counts):
        return patients.counted(column, patients.numbers(column)["value"])
    flags = {text: flag for text in counts if (flag := yes_or_no(plain(text))) is not None}
    if len(flags) == len(counts):
        return patients.counted(column, patients.flags(column, flags))
    return patients.counted(column, texts.where(texts.isin(counts), None))
