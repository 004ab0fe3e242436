"""The whole worklist's risks, tiers and orders, so that a click only picks rows from them."""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.records.names import without_accents
from ckd_core.scoring.care import Care, Clinic, why_unscored
from ckd_core.scoring.populations import placement_of
from ckd_core.scoring.sources import PatientSource
from ckd_core.scoring.view import Scoring
from ckd_core.statistics.arrays import FloatArray, IntArray
from ckd_core.studies.horizons import Horizon
from ckd_core.tiers.site_policy import Policy
from ckd_core.workspace.cache import cached, stored
from ckd_core.workspace.cohorts import read_table, write_table


class SortOrder(StrEnum):
    """Those with no value come last, and equals stay in the order of urgency."""

    URGENCY = "Urgency, then risk"
    RISK = "Highest risk"
    NARROWING = "ACR most needed"
    EGFR = "Lowest eGFR"
    ACR = "Highest ACR"
    POTASSIUM = "Highest potassium"
    YOUNGEST = "Youngest"
    OLDEST = "Oldest"
    ID = "Id"
    NAME = "Name"


_SORTED_BY = {
    SortOrder.EGFR: ("egfr", "ascending"),
    SortOrder.ACR: ("acr_mg_g", "descending"),
    SortOrder.POTASSIUM: ("potassium", "descending"),
    SortOrder.YOUNGEST: ("age", "ascending"),
    SortOrder.OLDEST: ("age", "descending"),
    SortOrder.ID: ("patient_id", "ascending"),
    SortOrder.NAME: ("name", "ascending"),
}


@dataclass(frozen=True)
class Ranking:
    care: Care
    scoring: Scoring | None
    horizon: Horizon | None

    @classmethod
    def of(cls, clinic: Clinic) -> "Ranking":
        view = clinic.view
        return cls(clinic.care, view.scoring, view.horizon) if view else cls(clinic.care, None, None)

    @property
    def source(self) -> PatientSource:
        return self.care.source

    @property
    def _table(self) -> pa.Table:
        """What is stored while a model cannot score must not stand for the list once it can."""
        care = replace(self.care, in_service=None) if why_unscored(self.care.in_service) else self.care
        return _ranked(Ranking(care, None, None) if why_unscored(self.scoring) else replace(self, care=care))

    @property
    def risk(self) -> FloatArray:
        return np.asarray(self._table["risk"])

    @property
    def orders(self) -> list[SortOrder]:
        """Those for which the data have a column."""
        held = self.care.state.column_names
        by_risk = [SortOrder.RISK] if self.scoring else []
        return [
            SortOrder.URGENCY,
            *by_risk,
            SortOrder.NARROWING,
            *(order for order, (column, _) in _SORTED_BY.items() if column in held),
        ]

    def rows(self, order: SortOrder = SortOrder.URGENCY) -> IntArray:
        if order is SortOrder.URGENCY or order not in self.orders:
            return np.asarray(self._table["row"])
        return _sorted(self, order)

    def rows_by(self, urgency: np.ndarray) -> IntArray:
        """The usual order, were these the patients' urgencies."""
        rows = _by_risk(self)
        return np.asarray(rows[np.argsort(-urgency[rows], kind="stable")])

    def tiers(self, policy: Policy) -> IntArray:
        """−1 for a patient who has no risk."""
        return _tiers(self, policy)


@stored(write_table, read_table)
def _ranked(spec: Ranking) -> pa.Table:
    care, scoring, placing = spec.care, spec.scoring, _placing(spec)
    risk = care.risk(scoring, spec.horizon) if scoring and spec.horizon else np.full(len(placing), np.nan)
    rows = np.lexsort((-np.where(np.isnan(risk), placing, risk), -care.column("urgency")))
    return pa.table({"row": rows, "risk": risk})


def _placing(spec: Ranking) -> FloatArray:
    placing = spec.care.column("placing")
    if spec.scoring and spec.scoring.model.outcome != KIDNEY_FAILURE:
        # Risks of different outcomes never share a ranking.
        return np.asarray(placing - 1)
    if spec.horizon and spec.horizon.months:
        return np.asarray(1 - (1 - placing) ** (spec.horizon.months / 60))
    return placing


@cached
def _by_risk(spec: Ranking) -> IntArray:
    return np.argsort(-np.where(np.isnan(spec.risk), _placing(spec), spec.risk), kind="stable")


def _risk_or_expected(spec: Ranking) -> FloatArray:
    """A range of "18% to 97%" must not sink below every number."""
    return np.where(np.isnan(spec.risk) & spec.care.column("kfre_ranged"), _placing(spec), spec.risk)


@cached
def _sorted(spec: Ranking, order: SortOrder) -> IntArray:
    rows = spec.rows()
    if order in (SortOrder.RISK, SortOrder.NARROWING):
        figures = _risk_or_expected(spec) if order is SortOrder.RISK else spec.care.column("acr_worth")
        return np.asarray(rows[np.argsort(-figures[rows], kind="stable")])
    column, direction = _SORTED_BY[order]
    values = spec.care.state[column].take(rows)
    if order in (SortOrder.ID, SortOrder.NAME):
        values = pc.utf8_lower(without_accents(values.cast(pa.string()).combine_chunks()))
        # Ids that are numbers go by their value: 9 before 10.
        values = pc.if_else(pc.utf8_is_digit(values), pc.utf8_lpad(values, 20, "0"), values)
    return np.asarray(rows[pc.array_sort_indices(values, direction)])


@cached
def _tiers(spec: Ranking, policy: Policy) -> IntArray:
    return policy.assign(spec.risk, placement_of(spec.care.state))
