"""Whom a draft's cutoffs would have caught and missed in the past cohort, and whether evenly."""

from functools import lru_cache

import numpy as np
import pandas as pd

from ckd_core.cohorts.cohort import Cohort
from ckd_core.evaluation.characteristics import characteristics
from ckd_core.evaluation.strata import AGE, NOT_RECORDED, strata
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
from ckd_core.workflows.population.capacity import by_guideline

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
    cohort, risk = view.judged.cohort, view.judged.risk(view.horizon)
    assert cohort.follow_up is not None
    cases = cohort.followed & cohort.follow_up.event_by(view.horizon.days)
    missed, caught = cases & (risk < cutoffs.values[-1]), cases & (risk >= cutoffs.values[-1])
    profile = None
    # A profile of a handful would show their results to someone who may not see patients.
    if min(missed.sum(), caught.sum()) >= LEAST_EVENTS:
        profile = characteristics(cohort.patients[cases], {"Missed": missed[cases], "Caught": caught[cases]})
    by_criterion = missed & by_guideline(cohort)
    return Misses(int(missed.sum()), int(by_criterion.sum()), int(np.sum(cases & ~view.judged.scored)), profile)


def fairness(view: View, draft: Policy) -> Fairness:
    """For the top tier. Sensitivity is at the site-wide cutoff."""
    listed, bases = view.listed, _group_bases(view.scoring, view.horizon)
    flagged = draft.flags(listed.risk(view.horizon), listed.cohort.patients)

    def share(name: str, members: BoolArray, basis: TierBasis | None) -> GroupShare:
        among = flagged[members & listed.scored]
        sensitivity = sensitivity_if_enough(basis, draft.cutoffs.values[-1]) if basis else None
        return GroupShare(name, len(among), float(among.mean()) if len(among) else None, sensitivity)

    groups = (share(name, members, bases.get(name)) for name, members in _groups(listed.cohort).items())
    return Fairness(
        share("Everyone", listed.scored, tiers.tier_basis(view)),
        tuple(each for each in groups if each.patients or each.sensitivity),
    )


@lru_cache(maxsize=8)
def _presets(scoring: Scoring, horizon: Horizon, outcome: str) -> dict[str, Cutoffs]:
    return goals.presets(outcome, tiers.basis_of(scoring, horizon, listed=False))


@lru_cache(maxsize=4)
def _groups(cohort: Cohort) -> dict[str, BoolArray]:
    """Those with no recorded age, sex or race are a group too, so that each family adds up to everyone."""
    return {
        f"{family}: {label}": np.asarray(pd.isna(groups) if label == NOT_RECORDED else False) | (groups == label)
        for family, groups in strata(cohort.patients).items()
        if family in _FAIRNESS
        for label in (*groups.categories, NOT_RECORDED)
    }


@lru_cache(maxsize=4)
def _group_bases(scoring: Scoring, horizon: Horizon) -> dict[str, TierBasis]:
    rows, follow_up = scoring.judged.past()
    if follow_up is None:
        return {}
    risk = scoring.judged.risk(horizon)[rows]
    return {
        name: TierBasis.build(risk[members], follow_up[members], horizon)
        for name, group in _groups(scoring.judged.cohort).items()
        if (members := group[rows]).any()
    }
