"""The ranked list of patients, and one patient's risk with its reasons."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pandas as pd

from ckd_core.clinical.staging import kdigo_categories
from ckd_core.errors import Refused
from ckd_core.explain.cohort import Drivers, cohort_drivers
from ckd_core.explain.patient import Explanation, explain_patient
from ckd_core.statistics.arrays import IntArray
from ckd_core.studies.horizons import Horizon
from ckd_core.workflows.actors import Permission
from ckd_core.workflows.catalogue import Listing
from ckd_core.workflows.tiers import Policy, current_policy
from ckd_core.workflows.view import View, predictions_of
from ckd_core.workspace.shelf import Artefact

NOT_SCORED = "Not scored"


@dataclass(frozen=True)
class HorizonRisk:
    horizon: Horizon
    risk: float
    policy: Policy

    @property
    def tier(self) -> int:
        return int(self.policy.cutoffs.assign(np.array([self.risk]))[0])


@dataclass(frozen=True, eq=False)
class Patient:
    """`details` is the patient's row of `describe_rows`. One who is not scored has no risks or explanation."""

    details: pd.Series
    risks: tuple[HorizonRisk, ...]
    explanation: Explanation | None


def find_patients(view: View, search: str = "", tiers: Collection[str] = ()) -> IntArray:
    """Cohort rows, highest risk first, whose id or name contains the text and that are in one of the tiers."""
    predictions, cutoffs = view.predictions, current_policy(view).cutoffs
    patients = predictions.cohort.patients
    wanted = np.ones(len(patients), dtype=bool)
    if tiers:
        numbers = [cutoffs.names.index(tier) if tier in cutoffs.names else -1 for tier in tiers]
        wanted &= np.isin(cutoffs.assign(predictions.risk(view.horizon)), numbers)
    if search := search.strip():
        texts = patients.filter(["patient_id", "name"]).astype("string[pyarrow]")
        wanted &= np.any([texts[c].str.contains(search, case=False, regex=False, na=False) for c in texts], axis=0)
    rows = predictions.ranking[wanted[predictions.ranking]]
    if search:
        # Someone who types a whole id wants that patient before the others whose ids contain it.
        rows = rows[np.argsort(patients["patient_id"].to_numpy()[rows] != search, kind="stable")]
    return rows


def describe_rows(view: View, rows: IntArray) -> pd.DataFrame:
    """The cohort's columns for these rows, with `risk, risk_text, tier, not_scored_reason, g, a`."""
    predictions, cutoffs = view.predictions, current_policy(view).cutoffs
    patients, risk = predictions.cohort.patients.iloc[rows], predictions.risk(view.horizon)[rows]
    return patients.join(kdigo_categories(patients)).assign(
        risk=risk,
        risk_text=[cutoffs.percent(each) for each in risk],
        tier=np.array([*cutoffs.names, NOT_SCORED])[cutoffs.assign(risk)],
        not_scored_reason=predictions.not_scored.iloc[rows],
    )


def open_patient(view: View, patient_id: str) -> Patient:
    predictions, row = view.predictions, _row_of(view, patient_id)
    details = describe_rows(view, np.array([row])).iloc[0]
    if not predictions.scored[row]:
        return Patient(details, (), None)
    risks = tuple(
        HorizonRisk(horizon, float(predictions.risk(horizon)[row]), current_policy(replace(view, horizon=horizon)))
        for horizon in view.model.horizons
    )
    return Patient(details, risks, explain_patient(predictions, row, view.horizon))


def explain(view: View, patient_id: str) -> Explanation:
    return explain_patient(view.predictions, _row_of(view, patient_id), view.horizon)


def drivers(view: View) -> Drivers:
    return _drivers(view.dataset, view.model)


def score_table(view: View) -> pd.DataFrame:
    """`patient_id, risk_2y, ..., tier, not_scored_reason` in file order; the tier is at the view's horizon."""
    view.actor.require(Permission.EXPORT)
    predictions, cutoffs = view.predictions, current_policy(view).cutoffs
    return pd.DataFrame(
        {
            "patient_id": predictions.cohort.patients["patient_id"],
            **{f"risk_{horizon.key}": predictions.risk(horizon) for horizon in view.model.horizons},
            "tier": np.array([*cutoffs.names, None])[cutoffs.assign(predictions.risk(view.horizon))],
            "not_scored_reason": predictions.not_scored,
        }
    )


def _row_of(view: View, patient_id: str) -> int:
    rows = np.flatnonzero(view.predictions.cohort.patients["patient_id"] == patient_id)
    if not len(rows):
        raise Refused(f"No patient in '{view.dataset.name}' has that id.")
    return int(rows[0])


@lru_cache(maxsize=8)
def _drivers(dataset: Artefact, model: Listing) -> Drivers:
    return cohort_drivers(predictions_of(dataset, model))
