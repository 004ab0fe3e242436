"""Whom a draft's cutoffs would have caught and missed in the past cohort, and whether evenly."""

import numpy as np
import pandas as pd

from ckd_core.care.flags import meets_referral_criterion
from ckd_core.evaluation.characteristics import characteristics
from ckd_core.evaluation.strata import AGE, NOT_RECORDED, strata
from ckd_core.scoring.populations import ScoredPatients
from ckd_core.scoring.view import Scoring, View
from ckd_core.statistics.arrays import BoolArray
from ckd_core.statistics.proportions import LEAST_EVENTS
from ckd_core.studies.horizons import Horizon
from ckd_core.tiers import goals
from ckd_core.tiers.consequences import Consequences, Misses, consequences, sensitivity_if_enough
from ckd_core.tiers.fairness import Fairness, GroupShare
from ckd_core.tiers.policy import Cutoffs
from ckd_core.tiers.site_policy import Policy
from ckd_core.tiers.summary import TierBasis
from ckd_core.workflows.population import tiers
from ckd_core.workspace.cache import cached

_FAIRNESS = (AGE, "Sex", "Race")


def presets(view: View) -> dict[str, Cutoffs]:
    return _presets(view.scoring, view.horizon, view.model.outcome)


def cutoff_for_sensitivity(view: View, share: float) -> float:
    return goals.for_sensitivity(tiers.tier_basis(view), share)


def past_consequences(view: View, cutoffs: Cutoffs) -> list[Consequences]:
    """One for each cutoff; none without outcomes."""
    return [found for cutoff in cutoffs.values if (found := consequences(tiers.tier_basis(view), cutoff))]


def misses(view: View, cutoffs: Cutoffs) -> Misses:
    """Of the top tier, in a cohort with outcomes."""
    assert view.past
    cases = np.flatnonzero(view.past.follow_up.event_by(view.horizon.days))
    patients, risk = view.past.frame(rows=cases).reset_index(drop=True), view.past.risk(view.horizon)[cases]
    missed, caught = risk < cutoffs.values[-1], risk >= cutoffs.values[-1]
    profile = None
    # A profile of a handful would show their results to someone who may not see patients.
    if min(missed.sum(), caught.sum()) >= LEAST_EVENTS:
        profile = characteristics(patients, {"Missed": missed, "Caught": caught})
    by_criterion = missed & meets_referral_criterion(patients, None)
    return Misses(int(missed.sum()), int(by_criterion.sum()), int(np.isnan(risk).sum()), profile)


def fairness(view: View, draft: Policy) -> Fairness:
    """For the top tier. Sensitivity is at the site-wide cutoff."""
    today, bases = view.today, _group_bases(view.scoring, view.horizon)
    flagged = draft.flags(today.risk(view.horizon), today.placement)

    def share(name: str, members: BoolArray, basis: TierBasis | None) -> GroupShare:
        among = flagged[members & today.scored]
        sensitivity = sensitivity_if_enough(basis, draft.cutoffs.values[-1]) if basis else None
        return GroupShare(name, len(among), float(among.mean()) if len(among) else None, sensitivity)

    groups = (share(name, members, bases.get(name)) for name, members in _todays_groups(view.scoring).items())
    return Fairness(
        share("Everyone", today.scored, tiers.tier_basis(view)),
        tuple(each for each in groups if each.patients or each.sensitivity),
    )


@cached
def _presets(scoring: Scoring, horizon: Horizon, outcome: str) -> dict[str, Cutoffs]:
    return goals.presets(outcome, tiers.basis_of(scoring, horizon))


@cached
def _todays_groups(scoring: Scoring) -> dict[str, BoolArray]:
    return _groups(scoring.today)


def _groups(population: ScoredPatients) -> dict[str, BoolArray]:
    """Those with no recorded age, sex or race are a group too, so that each family adds up to everyone."""
    return {
        f"{family}: {label}": np.asarray(pd.isna(groups) if label == NOT_RECORDED else False) | (groups == label)
        for family, groups in strata(population.frame(["age", "male", "race"])).items()
        if family in _FAIRNESS
        for label in (*groups.categories, NOT_RECORDED)
    }


@cached
def _group_bases(scoring: Scoring, horizon: Horizon) -> dict[str, TierBasis]:
    if (past := scoring.past) is None:
        return {}
    rows = past.known
    risk, follow_up = past.risk(horizon)[rows], past.follow_up[rows]
    return {
        name: TierBasis.build(risk[members], follow_up[members], horizon)
        for name, group in _groups(past).items()
        if (members := group[rows]).any()
    }
