"""What cutoffs do to a cohort, whom they would have caught and missed, and publishing them as the policy."""

import numpy as np
import pandas as pd

from ckd_core.access.actors import Action, Permission
from ckd_core.care.actions import CRITERIA_READ, referred_by_results
from ckd_core.clinical.staging import kdigo_counts
from ckd_core.errors import Refused
from ckd_core.evaluation.characteristics import characteristics
from ckd_core.evaluation.subgroups import AGE, NOT_RECORDED, strata
from ckd_core.scoring.care import Clinic, clinic_view, region_of, shows_si_units
from ckd_core.scoring.in_service import current_policy, subject_of
from ckd_core.scoring.listing import Ranking
from ckd_core.scoring.populations import ScoredPatients
from ckd_core.scoring.view import Scoring, View
from ckd_core.statistics.arrays import BoolArray
from ckd_core.statistics.significance import LEAST_EVENTS
from ckd_core.studies.horizons import Horizon
from ckd_core.tiers import goals
from ckd_core.tiers.consequences import Consequences, Fairness, GroupShare, Misses, consequences, sensitivity_if_enough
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
    detail = f"Policy {after_version + 1} for {view.question}, by {view.model.label}: {draft.in_words}"
    with view.actor.recording(Action.POLICY, detail, view.dataset.name):
        return policies.append(
            view.actor.workspace.database, subject_of(view), draft, after_version, reason.strip(), view.actor.name
        )


def roll_back(view: View, to: Policy, after_version: int, reason: str) -> Policy:
    """Publish an earlier policy's cutoffs again, as a new version."""
    return publish_policy(view, to, after_version, reason.strip() and f"Back to {to.label}: {reason.strip()}")


def why_not_on_worklist(view: View) -> str | None:
    """Why cutoffs for this model and horizon would not change the worklist's tiers. None if they would."""
    listed, lead = clinic_view(view.actor, view.dataset), "These cutoffs will not reach the worklist"
    if listed is None:
        return f"{lead}, which has no model in service."
    if view.model.key != listed.model.key:
        return f"{lead}, which shows {listed.question} by {listed.model.label}. Choose that model instead."
    if view.horizon != listed.horizon:
        return f"{lead}, which shows {listed.question}. Choose the horizon {listed.horizon.label} instead."
    return None


def preview_tiers(view: View, cutoffs: Cutoffs | None = None) -> TierSummary:
    """With no cutoffs, those of the current policy."""
    return summarise(tier_basis(view), cutoffs or current_policy(view).cutoffs)


def tier_basis(view: View) -> TierBasis:
    return basis_of(view.scoring, view.horizon)


def listed_tiers(clinic: Clinic, view: View) -> TierSummary:
    """The worklist's tiers. A table with outcomes shows what became of its patients, so those who died count too."""
    policy = current_policy(view)
    if view.today.are_history and (past := view.past):
        basis = tier_basis(view)
        given = policy.assign(basis.risk, view.today.placement.iloc[past.known]) if policy.local else None
        return summarise(basis, policy.cutoffs, given)
    ranking = Ranking(clinic.care, view.scoring, view.horizon)
    tiers = ranking.tiers(policy)
    return summarise(TierBasis.build(ranking.risk, None, view.horizon), policy.cutoffs, tiers[tiers >= 0])


def kdigo_grid(view: View) -> pd.DataFrame:
    return kdigo_counts((view.past or view.today).frame(["age", *CRITERIA_READ]))


@cached
def basis_of(scoring: Scoring, horizon: Horizon) -> TierBasis:
    """Cutoffs are tried on the past cohort or, where there is none, on today's patients."""
    if past := scoring.past:
        return TierBasis.build(past.risk(horizon)[past.known], past.follow_up[past.known], horizon)
    return TierBasis.build(scoring.today.risk(horizon), None, horizon)


_FAIRNESS = (AGE, "Sex", "Race", "Deprivation")


def presets(view: View) -> dict[str, Cutoffs]:
    return _presets(view.scoring, view.horizon, view.model.outcome)


def cutoff_for_sensitivity(view: View, share: float) -> float:
    return goals.for_sensitivity(tier_basis(view), share)


def past_consequences(view: View, cutoffs: Cutoffs) -> list[Consequences]:
    """One for each cutoff; none without outcomes."""
    return [found for cutoff in cutoffs.values if (found := consequences(tier_basis(view), cutoff))]


def misses(view: View, cutoffs: Cutoffs) -> Misses:
    """Of the top tier, in a cohort with outcomes."""
    assert view.past
    cases = np.flatnonzero(view.past.follow_up.event_by(view.horizon.days))
    patients, risk = view.past.frame(rows=cases).reset_index(drop=True), view.past.risk(view.horizon)[cases]
    missed, caught = risk < cutoffs.values[-1], risk >= cutoffs.values[-1]
    profile = None
    # A profile of a handful would show their results to someone who may not see patients.
    if min(missed.sum(), caught.sum()) >= LEAST_EVENTS:
        si = shows_si_units(view.actor, view.dataset)
        profile = characteristics(patients, {"Missed": missed, "Caught": caught}, si=si)
    by_criterion = missed & referred_by_results(patients.filter(CRITERIA_READ), region_of(view.actor, view.dataset))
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
        share("Everyone", today.scored, tier_basis(view)),
        tuple(each for each in groups if each.patients or each.sensitivity),
    )


@cached
def _presets(scoring: Scoring, horizon: Horizon, outcome: str) -> dict[str, Cutoffs]:
    return goals.presets(outcome, basis_of(scoring, horizon))


@cached
def _todays_groups(scoring: Scoring) -> dict[str, BoolArray]:
    return _groups(scoring.today)


def _groups(population: ScoredPatients) -> dict[str, BoolArray]:
    """Those with no recorded age, sex, race or deprivation are a group too, so each family adds up to everyone."""
    return {
        f"{family}: {label}": np.asarray(pd.isna(groups) if label == NOT_RECORDED else False) | (groups == label)
        for family, groups in strata(population.frame(["age", "male", "race", "deprivation"])).items()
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
