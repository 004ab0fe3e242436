"""The days whose records a dataset goes without while an extract is held."""

from dataclasses import dataclass
from datetime import date, timedelta

import pandas as pd

from ckd_core.ingest.extracts import extract_of
from ckd_core.ingest.report import read_report
from ckd_core.records.dataset import Dataset, Shape


@dataclass(frozen=True)
class MissingDays:
    first: date
    last: date
    filled_at: int
    """How many records of those days show that the extract, or one in its stead, has arrived."""

    def is_open_in(self, dataset: Dataset) -> bool:
        return _within(_daily(dataset), self.first, self.last) < self.filled_at


def gap_without(new: Dataset, old: Dataset) -> MissingDays | None:
    """`new` is `old` with an extract added. None if that brings nothing.

    Half of its records fill the gap, since a corrected extract will differ. Where it runs on past the dataset, only
    those days count: under wrong ids, history that is sent again looks new too.
    """
    if new.contents.shape is not Shape.RECORDS:
        return None
    before = _daily(old)
    gained = _daily(new).sub(before, fill_value=0).loc[lambda counts: counts > 0]
    end, extract = old.contents.last_date or date.min, extract_of(new)
    # Records under unknown ids gain nothing, and still show how far the extract runs.
    reach = (extract and extract.last_date) or new.contents.last_date or date.min
    if reach > end:
        first, last = end + timedelta(1), reach
    elif len(gained):
        first, last = gained.index.min(), gained.index.max()
    else:
        return None
    return MissingDays(first, last, _within(before, first, last) + max(_within(gained, first, last) // 2, 1))


def is_all_read(new: Dataset) -> bool:
    """Whether the rules can see all of the extract: no value is set aside, and every record has its patient."""
    if read_report(new).values_set_aside:
        return False
    if new.contents.shape is not Shape.RECORDS or (extract := extract_of(new)) is None:
        return True
    patients = pd.read_parquet(new.patients_path, columns=["patient_id"])["patient_id"]
    return bool(extract.patients["patient_id"].isin(patients).all())


def _daily(dataset: Dataset) -> pd.Series:
    with dataset.connect() as connection:
        rows = connection.sql("SELECT date, count(*) FROM events WHERE date NOT NULL GROUP BY 1").fetchall()
    return pd.Series(dict(rows), dtype=float)


def _within(daily: pd.Series, first: date, last: date) -> int:
    return int(sum(count for day, count in daily.items() if first <= day <= last))
