"""The last scoring: the same model on the dataset's previous version, or on the records as they stood earlier."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ckd_core.access.datasets import previous_version
from ckd_core.errors import Refused
from ckd_core.scoring.sources import PatientSource
from ckd_core.scoring.view import Scoring, View, open_view
from ckd_core.statistics.arrays import FloatArray, IntArray
from ckd_core.studies.horizons import Horizon
from ckd_core.workspace.cache import cached, stored
from ckd_core.workspace.cohorts import read_table, write_table


@dataclass(frozen=True)
class LastScoring:
    now: Scoring
    then: Scoring

    @property
    def source(self) -> PatientSource:
        return self.now.source

    @property
    def rows(self) -> IntArray:
        """Each of today's patients' row then, or −1."""
        return np.asarray(_rows(self)["row"])

    def risk(self, horizon: Horizon) -> FloatArray:
        """Aligned with today's patients; NaN for one who was not scored then."""
        return _risk(self, horizon)


def last_scoring(view: View) -> LastScoring | None:
    """None for a table with no earlier version, and for history, which does not change."""
    if view.today.are_history:
        return None
    if previous := previous_version(view.actor, view.dataset):
        try:
            then = open_view(view.actor, previous, view.model.exact_name)
        except Refused:
            return None
        same_patients = all(pc.any(each.today.stored.patients["real_id"]).as_py() for each in (then, view))
        return LastScoring(view.scoring, then.scoring) if same_patients and not then.today.are_history else None
    return quarter_earlier(view.scoring)


def quarter_earlier(scoring: Scoring) -> LastScoring | None:
    source = scoring.source.quarter_earlier()
    return LastScoring(scoring, replace(scoring, source=source, hindsight=False)) if source else None


def earlier_risk(view: View) -> FloatArray | None:
    return last.risk(view.horizon) if (last := last_scoring(view)) else None


def rows_in(now: pa.Table, then: pa.Table) -> IntArray:
    """Each patient's row in the other table, or −1. A row number names nobody in another version."""
    rows = pc.index_in(now["patient_id"].cast(pa.string()), then["patient_id"].cast(pa.string())).fill_null(-1)
    return np.asarray(pc.if_else(now["real_id"], rows, -1))


@stored(write_table, read_table)
def _rows(spec: LastScoring) -> pa.Table:
    return pa.table({"row": rows_in(spec.now.today.stored.patients, spec.then.today.stored.patients)})


@cached
def _risk(spec: LastScoring, horizon: Horizon) -> FloatArray:
    return np.append(spec.then.today.risk(horizon), np.nan)[spec.rows]
