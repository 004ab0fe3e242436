"""The cutoffs in force for a view, and the tiers that they give."""

import numpy as np
import pandas as pd

from ckd_core.access.actors import Actor
from ckd_core.scoring.catalogue import Listing, card_of
from ckd_core.scoring.view import View
from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray
from ckd_core.studies.horizons import Horizon
from ckd_core.tiers.policy import Cutoffs, default_cutoffs
from ckd_core.tiers.site_policy import Policy
from ckd_core.workspace import policies

NEAR = 0.8


def policy_history(view: View) -> list[Policy]:
    """Newest first, ending with the default."""
    return _history(view.actor, view.model, view.horizon, view.dataset.synthetic)


def current_policy(view: View) -> Policy:
    return policy_history(view)[0]


def policy_for(actor: Actor, model: Listing, horizon: Horizon, synthetic: bool) -> Policy:
    """The current policy, without a dataset. A guest has only the demo's."""
    return _history(actor, model, horizon, synthetic or not actor.sees(synthetic=False))[0]


def _history(actor: Actor, model: Listing, horizon: Horizon, synthetic: bool) -> list[Policy]:
    overall_risk = None
    if model.run and not model.is_equation:
        results = card_of(model.run).comparison.results
        overall_risk = next(result.performance.observed for result in results if result.horizon == horizon)
    default = default_cutoffs(model.outcome, horizon, overall_risk)
    if model.study and model.study.tiers and horizon == model.study.horizons[-1]:
        default = Cutoffs.of(model.study.tiers)
    return [
        *policies.history(actor.workspace.database, policies.Subject(model.key, horizon.key, synthetic)),
        Policy(default),
    ]


def assigned_tiers(view: View, risk: FloatArray, patients: pd.DataFrame) -> IntArray:
    """Each patient's tier by the policy in force, from 0; −1 for no risk."""
    return current_policy(view).assign(risk, patients)


def near_next_tier(view: View, risk: FloatArray, patients: pd.DataFrame) -> BoolArray:
    """Whose risk is within a fifth of the next cutoff above it."""
    return np.asarray(assigned_tiers(view, risk / NEAR, patients) > assigned_tiers(view, risk, patients))


def subject_of(view: View) -> policies.Subject:
    return policies.Subject(view.model.key, view.horizon.key, view.dataset.synthetic)
