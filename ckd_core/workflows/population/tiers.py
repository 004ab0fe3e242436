"""See what cutoffs do, and publish them as the policy."""

import numpy as np
import pandas as pd

from ckd_core.access.actors import Action, Permission
from ckd_core.care.flags import RESULT_DETAILS
from ckd_core.clinical.staging import kdigo_counts
from ckd_core.errors import Refused
from ckd_core.scoring.policies import current_policy, subject_of
from ckd_core.scoring.view import Scoring, View
from ckd_core.studies.horizons import Horizon
from ckd_core.tiers.policy import Cutoffs
from ckd_core.tiers.site_policy import Policy
from ckd_core.tiers.summary import TierBasis, TierSummary, summarise
from ckd_core.workspace import policies
from ckd_core.workspace.cache import cached


def publish_policy(view: View, draft: Policy, after_version: int, reason: str) -> Policy:
    """`after_version` is the policy that the user was looking at, so that no one's work is overwritten."""
    view.actor.require(Permission.SET_POLICY)
    if not reason.strip():
        raise Refused("Give a reason. It is kept with the policy, for whoever asks later why the cutoffs moved.")
    if after_version > current_policy(view).version:
        raise Refused(f"There is no policy {after_version} to follow.")
    detail = f"Policy {after_version + 1} for {view.question}, by {view.model.label}: {'; '.join(draft.cutoffs.ranges)}"
    with view.actor.recording(Action.POLICY, detail, view.dataset.name):
        return policies.append(
            view.actor.workspace.database, subject_of(view), draft, after_version, reason.strip(), view.actor.name
        )


def roll_back(view: View, to: Policy, after_version: int, reason: str) -> Policy:
    """Publish an earlier policy's cutoffs again, as a new version."""
    return publish_policy(view, to, after_version, reason.strip() and f"Back to {to.label}: {reason.strip()}")


def preview_tiers(view: View, cutoffs: Cutoffs | None = None) -> TierSummary:
    """With no cutoffs, those of the current policy."""
    return summarise(tier_basis(view), cutoffs or current_policy(view).cutoffs)


def tier_basis(view: View) -> TierBasis:
    return basis_of(view.scoring, view.horizon)


def listed_tiers(view: View) -> TierSummary:
    """The tiers of the patients on the worklist, with what became of them if they are history."""
    policy, past = current_policy(view), view.past if view.today.are_history else None
    basis = tier_basis(view) if past else TierBasis.build(view.today.risk(view.horizon), None, view.horizon)
    rows = past.known if past else np.flatnonzero(view.today.scored)
    given = policy.assign(basis.risk, view.today.placement.iloc[rows]) if policy.local else None
    return summarise(basis, policy.cutoffs, given)


def kdigo_grid(view: View) -> pd.DataFrame:
    return kdigo_counts((view.past or view.today).frame(["age", *RESULT_DETAILS]))


@cached
def basis_of(scoring: Scoring, horizon: Horizon) -> TierBasis:
    """Cutoffs are tried on the past cohort or, where there is none, on today's patients."""
    if past := scoring.past:
        return TierBasis.build(past.risk(horizon)[past.known], past.follow_up[past.known], horizon)
    return TierBasis.build(scoring.today.risk(horizon), None, horizon)
