"""See what cutoffs do, and save them as the policy."""

from functools import lru_cache

import numpy as np
import pandas as pd

from ckd_core.clinical.staging import kdigo_counts
from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray
from ckd_core.studies.horizons import Horizon
from ckd_core.tiers.policy import Cutoffs, default_cutoffs
from ckd_core.tiers.summary import TierBasis, TierSummary, summarise
from ckd_core.workflows.actors import Permission
from ckd_core.workflows.catalogue import card_of
from ckd_core.workflows.view import Scoring, View
from ckd_core.workspace import policies
from ckd_core.workspace.policies import Policy as Policy

NEAR = 0.8


def policy_history(view: View) -> list[Policy]:
    """Newest first, ending with the default."""
    overall_risk = None
    if view.model.run and not view.model.is_equation:
        results = card_of(view.model.run).comparison.results
        overall_risk = next(result.performance.observed for result in results if result.horizon == view.horizon)
    default = Policy(default_cutoffs(view.model.outcome, view.horizon, overall_risk))
    if (study := view.model.study) and study.tiers and view.horizon == study.horizons[-1]:
        default = Policy(Cutoffs.of(study.tiers))
    return [*policies.history(view.actor.workspace.database, _subject(view)), default]


def current_policy(view: View) -> Policy:
    return policy_history(view)[0]


def assigned_tiers(view: View, risk: FloatArray, patients: pd.DataFrame) -> IntArray:
    """Each patient's tier by the policy in force, from 0; −1 for no risk."""
    return current_policy(view).cutoffs.assign(risk)


def near_next_tier(view: View, risk: FloatArray, patients: pd.DataFrame) -> BoolArray:
    """Whose risk is within a fifth of the next cutoff above it."""
    return np.asarray(assigned_tiers(view, risk / NEAR, patients) > assigned_tiers(view, risk, patients))


def save_policy(view: View, cutoffs: Cutoffs, after_version: int) -> Policy:
    """`after_version` is the policy that the user was looking at, so that no one's work is overwritten."""
    view.actor.require(Permission.SET_POLICY)
    return policies.append(view.actor.workspace.database, _subject(view), cutoffs, after_version, view.actor.name)


def preview_tiers(view: View, cutoffs: Cutoffs | None = None) -> TierSummary:
    """With no cutoffs, those of the current policy."""
    return summarise(tier_basis(view), cutoffs or current_policy(view).cutoffs)


def tier_basis(view: View) -> TierBasis:
    return _basis(view.scoring, view.horizon, listed=False)


def listed_tiers(view: View) -> TierSummary:
    """The tiers of the patients on the worklist."""
    return summarise(_basis(view.scoring, view.horizon, listed=True), current_policy(view).cutoffs)


def kdigo_grid(view: View) -> pd.DataFrame:
    return kdigo_counts(view.judged.cohort.patients)


@lru_cache(maxsize=12)
def _basis(scoring: Scoring, horizon: Horizon, listed: bool) -> TierBasis:
    predictions = scoring.listed if listed else scoring.judged
    rows, follow_up = predictions.past()
    return TierBasis.build(predictions.risk(horizon)[rows], follow_up, horizon)


def _subject(view: View) -> policies.Subject:
    return policies.Subject(view.model.key, view.horizon.key, view.dataset.synthetic)
