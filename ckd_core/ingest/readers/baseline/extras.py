"""Columns that the product does not recognise, stored as numbers where they are numbers or yes/no."""

import pandas as pd

from ckd_core.ingest.cells import is_missing, plain
from ckd_core.ingest.ledger import Column
from ckd_core.ingest.readers.baseline.patient_rows import Patients
from ckd_core.ingest.values import numbers
from ckd_core.ingest.values.categories import yes_or_no


def read_extra(patients: Patients, column: Column) -> pd.Series:
    texts = patients.texts(column)
    counts = {text: count for text, count in texts.value_counts().items() if not is_missing(text)}
    if numbers.is_numeric(counts):
        return patients.counted(column, patients.numbers(column)["value"])
    flags = {text: flag for text in counts if (flag := yes_or_no(plain(text))) is not None}
    if len(flags) == len(counts):
        return patients.counted(column, patients.flags(column, flags))
    return patients.counted(column, texts.where(texts.isin(counts), None))
