"""The evidence for a draft policy: from the past cohort, and from today's patients."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd

from ckd_core.care.flags import meets_referral_criterion
from ckd_core.clinical.results import numbers
from ckd_core.cohorts.cohort import Cohort
from ckd_core.evaluation.strata import AGE, strata
from ckd_core.statistics.arrays import BoolArray, FloatArray
from ckd_core.studies.horizons import Horizon
from ckd_core.tiers import goals, moves
from ckd_core.tiers.consequences import Consequences, Range, consequences, sensitivity_if_enough
from ckd_core.tiers.goals import Demand, Queue
from ckd_core.tiers.policy import Cutoffs
from ckd_core.tiers.site_policy import Policy
from ckd_core.tiers.summary import TierBasis
from ckd_core.workflows import changes, tiers
from ckd_core.workflows.view import Scoring, View

Scope = tuple[str, str] | None
"""A column and a name, such as one clinic; None for the whole site."""

_FAIRNESS = (AGE, "Sex", "Race")


@dataclass(frozen=True)
class GroupShare:
    """The share of a group's scored patients who are flagged, and the share of its past cases who would have been."""

    family: str
    label: str
    patients: int
    flagged: float | None
    sensitivity: Range | None


def presets(view: View) -> dict[str, Cutoffs]:
    return _presets(view.scoring, view.horizon, view.model.outcome)


def past_consequences(view: View, cutoffs: Cutoffs) -> list[Consequences]:
    """One for each cutoff; none without outcomes."""
    return [found for cutoff in cutoffs.values if (found := consequences(tiers.tier_basis(view), cutoff))]


def cutoff_for_capacity(view: View, scope: Scope, draft: Policy, places_a_month: float, months: float) -> float:
    """Patients who have another's cutoffs take their places first."""
    referable, governed = _referable(view, scope), draft.governed(scope, view.listed.cohort.patients)
    queue = Queue.of(view.listed.risk(view.horizon), _earlier(view), _MONTHS, referable & governed)
    return goals.for_capacity(queue, places_a_month, months, _demand(view, referable & ~governed, draft).over(months))


def cutoff_for_top_share(view: View, scope: Scope, draft: Policy, share: float) -> float:
    risk, patients = view.listed.risk(view.horizon), view.listed.cohort.patients
    governed = draft.governed(scope, patients)
    others = draft.assign(risk, patients)[_within(view, scope) & view.listed.scored & ~governed]
    return goals.for_top_share(risk[governed], share, len(others), int(np.sum(others == len(draft.cutoffs.values))))


def cutoff_for_sensitivity(view: View, share: float) -> float:
    return goals.for_sensitivity(tiers.tier_basis(view), share)


def demand(view: View, scope: Scope, draft: Policy) -> Demand:
    """The top tier's patients who are not under nephrology, each by the cutoffs that apply to them."""
    return _demand(view, _referable(view, scope), draft)


def referred_by_guideline(view: View, scope: Scope, draft: Policy) -> int:
    """Those outside the top tier whom the worklist shows all the same, and who are not under nephrology."""
    patients = view.listed.cohort.patients
    lower = draft.assign(view.listed.risk(view.horizon), patients) < len(draft.cutoffs.values)
    return int(np.sum(lower & _referable(view, scope) & meets_referral_criterion(patients, None)))


def who_moves(view: View, before: Policy, after: Policy) -> pd.DataFrame:
    risk, patients = view.listed.risk(view.horizon)[view.listed.scored], view.listed.cohort.patients[view.listed.scored]
    return moves.moves(
        before.assign(risk, patients), before.cutoffs.names, after.assign(risk, patients), after.cutoffs.names
    )


def workload(view: View, before: Policy, after: Policy) -> pd.DataFrame | None:
    """Each provider's patients in the top tier; None where no provider is named."""
    risk, patients = view.listed.risk(view.horizon), view.listed.cohort.patients
    if "provider" not in patients:
        return None
    was, will_be = (policy.assign(risk, patients) == len(policy.cutoffs.values) for policy in (before, after))
    return moves.workload(patients["provider"], was, will_be)


def fairness(view: View, draft: Policy) -> list[GroupShare]:
    """For the top tier. Sensitivity is at the site-wide cutoff."""
    listed, top = view.listed, len(draft.cutoffs.values)
    flagged = draft.assign(listed.risk(view.horizon), listed.cohort.patients) == top
    bases, found = _group_bases(view.scoring, view.horizon), []
    for family, groups in _strata(listed.cohort).items():
        for label in groups.categories:
            members = listed.scored & (groups == label)
            basis = bases.get((family, label))
            sensitivity = sensitivity_if_enough(basis, draft.cutoffs.values[-1]) if basis else None
            found.append(
                GroupShare(
                    family,
                    label,
                    int(members.sum()),
                    float(flagged[members].mean()) if members.any() else None,
                    sensitivity,
                )
            )
    return found


_MONTHS = changes.LOOK_BACK.days / (365.25 / 12)


def _demand(view: View, among: BoolArray, draft: Policy) -> Demand:
    patients, top = view.listed.cohort.patients, len(draft.cutoffs.values)
    waiting = among & (draft.assign(view.listed.risk(view.horizon), patients) == top)
    earlier = _earlier(view)
    if earlier is None:
        return Demand(int(waiting.sum()), None)
    return Demand(int(waiting.sum()), float(np.sum(waiting & (draft.assign(earlier, patients) < top))) / _MONTHS)


def _earlier(view: View) -> FloatArray | None:
    """The risks a quarter ago, whenever the last extract came."""
    earlier = changes.quarter_earlier(view.scoring)
    return None if earlier is None else changes.risk_at(view, earlier)


def _within(view: View, scope: Scope) -> BoolArray:
    patients = view.listed.cohort.patients
    return np.ones(len(patients), dtype=bool) if scope is None else np.asarray(patients[scope[0]].isin([scope[1]]))


def _referable(view: View, scope: Scope) -> BoolArray:
    return np.asarray(_within(view, scope) & (numbers(view.listed.cohort.patients, "under_nephrology") != 1))


@lru_cache(maxsize=8)
def _presets(scoring: Scoring, horizon: Horizon, outcome: str) -> dict[str, Cutoffs]:
    return goals.presets(outcome, tiers.basis_of(scoring, horizon, listed=False))


@lru_cache(maxsize=4)
def _strata(cohort: Cohort) -> dict[str, pd.Categorical]:
    return {family: groups for family, groups in strata(cohort.patients).items() if family in _FAIRNESS}


@lru_cache(maxsize=4)
def _group_bases(scoring: Scoring, horizon: Horizon) -> dict[tuple[str, str], TierBasis]:
    rows, follow_up = scoring.judged.past()
    if follow_up is None:
        return {}
    risk = scoring.judged.risk(horizon)[rows]
    return {
        (family, label): TierBasis.build(risk[members], follow_up[members], horizon)
        for family, groups in _strata(scoring.judged.cohort).items()
        for label in groups.categories
        if (members := (groups == label)[rows]).any()
    }
