"""The ranked list of patients, and one patient's risk with its reasons."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pandas as pd

from ckd_core.clinical.staging import kdigo_categories
from ckd_core.cohorts.source import day_number
from ckd_core.errors import Refused
from ckd_core.explain.cohort import Drivers, cohort_drivers
from ckd_core.explain.patient import Explanation, explain_patient
from ckd_core.features import evidence
from ckd_core.statistics.arrays import IntArray
from ckd_core.studies.horizons import Horizon
from ckd_core.workflows.actors import Permission
from ckd_core.workflows.tiers import Policy, current_policy
from ckd_core.workflows.view import Scoring, View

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
    predictions, cutoffs = view.listed, current_policy(view).cutoffs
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
    predictions, cutoffs = view.listed, current_policy(view).cutoffs
    patients, risk = predictions.cohort.patients.iloc[rows], predictions.risk(view.horizon)[rows]
    return patients.join(kdigo_categories(patients)).assign(
        risk=risk,
        risk_text=[cutoffs.percent(each) for each in risk],
        tier=np.array([*cutoffs.names, NOT_SCORED])[cutoffs.assign(risk)],
        not_scored_reason=predictions.not_scored.iloc[rows],
    )


def open_patient(view: View, patient_id: str) -> Patient:
    predictions, row = view.listed, _row_of(view, patient_id)
    details = describe_rows(view, np.array([row])).iloc[0]
    if not predictions.scored[row]:
        return Patient(details, (), None)
    risks = tuple(
        HorizonRisk(horizon, float(predictions.risk(horizon)[row]), current_policy(replace(view, horizon=horizon)))
        for horizon in view.model.horizons
    )
    return Patient(details, risks, explain_patient(predictions, row, view.horizon))


def explain(view: View, patient_id: str) -> Explanation:
    return explain_patient(view.listed, _row_of(view, patient_id), view.horizon)


def records_behind(view: View, patient_id: str, feature: str) -> pd.DataFrame:
    """The dated records from which one of the patient's features was made."""
    predictions, row = view.listed, _row_of(view, patient_id)
    found = [each for each in predictions.model.fit_of(int(predictions.folds[row])).features if each.name == feature]
    if view.scoring.as_of is None or not found:
        return pd.DataFrame(columns=evidence.COLUMNS)
    cutoff = day_number(view.scoring.as_of) - view.scoring.study.features.gap_days
    with view.scoring.records.open() as source:
        return evidence.records_behind(source, predictions.cohort.patients["person"].iloc[row], cutoff, found[0])


def drivers(view: View) -> Drivers:
    return _drivers(view.scoring)


def score_table(view: View) -> pd.DataFrame:
    """`patient_id, risk_2y, ..., tier, not_scored_reason` in file order; the tier is at the view's horizon."""
    view.actor.require(Permission.EXPORT)
    predictions, cutoffs = view.listed, current_policy(view).cutoffs
    return pd.DataFrame(
        {
            "patient_id": predictions.cohort.patients["patient_id"],
            **{f"risk_{horizon.key}": predictions.risk(horizon) for horizon in view.model.horizons},
            "tier": np.array([*cutoffs.names, None])[cutoffs.assign(predictions.risk(view.horizon))],
            "not_scored_reason": predictions.not_scored,
        }
    )


def _row_of(view: View, patient_id: str) -> int:
    rows = np.flatnonzero(view.listed.cohort.patients["patient_id"] == patient_id)
    if not len(rows):
        when = f" and is alive and enrolled or recently seen on {view.scoring.as_of}" if view.scoring.as_of else ""
        raise Refused(f"No patient in '{view.dataset.name}' has that id{when}.")
    return int(rows[0])


@lru_cache(maxsize=8)
def _drivers(scoring: Scoring) -> Drivers:
    return cohort_drivers(scoring.judged)
