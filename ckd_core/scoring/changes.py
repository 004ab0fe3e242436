"""The last scoring: the same model on the dataset's previous version, or on the records as they stood earlier."""

from dataclasses import replace
from datetime import timedelta
from functools import lru_cache

import numpy as np

from ckd_core.access.datasets import versions
from ckd_core.errors import Refused
from ckd_core.records.dataset import Dataset
from ckd_core.records.identity import real_ids
from ckd_core.scoring.view import Scoring, View, open_view
from ckd_core.statistics.arrays import FloatArray, IntArray

LOOK_BACK = timedelta(days=91)


def earlier_scoring(view: View) -> Scoring | None:
    """None for a table with no earlier version, and for history, which does not change."""
    if view.listed.cohort.follow_up is not None:
        return None
    if older := [each for each in versions(view.actor, view.dataset.name) if each.version < view.dataset.version]:
        try:
            scoring = open_view(view.actor, older[-1], view.model.name).scoring
        except Refused:
            return None
        same_patients = all(real_ids(Dataset(each.folder)).any() for each in (older[-1], view.dataset))
        return scoring if same_patients and scoring.listed.cohort.follow_up is None else None
    return quarter_earlier(view.scoring)


def quarter_earlier(scoring: Scoring) -> Scoring | None:
    """The same records as they stood 91 days before; None without dates, or so long a history."""
    first = Dataset(scoring.dataset.folder).contents.first_date
    if (day := scoring.common_day) and first and day - LOOK_BACK > first:
        return replace(scoring, as_of=day - LOOK_BACK, hindsight=False)
    return None


def earlier_risk(view: View) -> FloatArray | None:
    earlier = earlier_scoring(view)
    return None if earlier is None else risk_at(view, earlier)


def risk_at(view: View, earlier: Scoring) -> FloatArray:
    """Aligned with the listed patients; NaN for one who was not scored then."""
    return np.append(earlier.listed.risk(view.horizon), np.nan)[earlier_rows(view.scoring, earlier)]


@lru_cache(maxsize=8)
def earlier_rows(now: Scoring, earlier: Scoring) -> IntArray:
    """Each listed patient's row at the last scoring, or −1. A row number names nobody in another version."""
    then, patients = earlier.listed.cohort.ids, now.listed.cohort.patients
    return np.where(patients["real_id"], then.get_indexer(patients["patient_id"]), -1)
