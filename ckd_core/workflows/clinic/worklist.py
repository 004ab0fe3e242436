"""Who needs attention: the worklist's views, filters, pages and exports."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum
from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ckd_core.access.actors import Action, Permission
from ckd_core.access.patients import among
from ckd_core.care import flags, referral
from ckd_core.care.rules import RULES
from ckd_core.care.values import acr_text
from ckd_core.clinical.results import numbers
from ckd_core.clinical.staging import kdigo_categories
from ckd_core.cohorts.cohort import Cohort
from ckd_core.explain.patient import main_reasons
from ckd_core.reports.spreadsheet import excel_bytes
from ckd_core.scoring import care, changes
from ckd_core.scoring.policies import assigned_tiers, current_policy, near_next_tier
from ckd_core.scoring.view import Scoring, View
from ckd_core.statistics.arrays import BoolArray, IntArray
from ckd_core.studies.horizons import Horizon
from ckd_core.tiers.moves import NOT_SCORED as NOT_SCORED
from ckd_core.tiers.site_policy import Policy
from ckd_core.workflows.clinic import reviews

TO_REVIEW = "To review"
_MOST_EXPLAINED_IN_AN_EXPORT = 5000
_EXPORTED = (
    *("patient_id", "name", "provider", "clinic", "risk", "earlier_risk", "tier", "reason", "referral"),
    *("not_scored_reason", "age", "egfr", "egfr_typed", "egfr_slope", "acr_mg_g", "acr_source", "g", "a"),
    *("under_nephrology", "care_gaps", "review", "predicts", "model", "policy", "as_of"),
)


class Listed(StrEnum):
    """The worklist's views."""

    ATTENTION = "Needs attention"
    OTHER_REFERRALS = "Other possible referrals"
    UNDER_NEPHROLOGY = "Already under nephrology"
    NEW_IN_TOP = "New in the top tier"
    NEAR_CUTOFF = "Near a cutoff"
    RAPID_DECLINE = "Rapid eGFR decline"
    UNDIAGNOSED = "CKD by results, not diagnosed"
    SCREENING = "At risk, lacking eGFR or ACR"
    NOT_SCORED = "Not scored"
    EVERYONE = "Everyone"


_FLAGS: dict[Listed, Callable[[pd.DataFrame, date | None], BoolArray]] = {
    Listed.RAPID_DECLINE: flags.rapid_decline,
    Listed.UNDIAGNOSED: flags.undiagnosed,
    Listed.SCREENING: flags.needs_screening,
}


@dataclass(frozen=True)
class Filters:
    """Within one filter any value will do. A search looks at everyone, whatever the view and the filters."""

    listed: Listed = Listed.EVERYONE
    search: str = ""
    providers: tuple[str, ...] = ()
    clinics: tuple[str, ...] = ()
    tiers: tuple[str, ...] = ()
    stages: tuple[str, ...] = ()
    gaps: tuple[str, ...] = ()
    reviews: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Shared:
    """A view that is the same for every user, so that they share what is worked out from it."""

    scoring: Scoring
    horizon: Horizon
    view: View = field(compare=False)


def members(view: View) -> dict[Listed, BoolArray]:
    """Who is in each view that these data can support."""
    own = _own(view)
    found = _members(
        _Shared(view.scoring, view.horizon, view),
        current_policy(view),
        changes.earlier_scoring(view),
        care.equation_beside(view),
        care.today(view),
    )
    return {listed: rows & own for listed, rows in found.items()}


def choices(view: View, column: str) -> list[str]:
    """The providers or clinics to filter by."""
    return _choices(view.listed.cohort, column)


def find_patients(view: View, filters: Filters) -> IntArray:
    """Cohort rows, highest risk first."""
    ranking, patients = view.listed.ranking, view.listed.cohort.patients
    if search := filters.search.strip():
        texts = _texts(view.listed.cohort)
        found = np.any([texts[c].str.contains(search, case=False, regex=False, na=False) for c in texts], axis=0)
        rows = ranking[(found & _own(view))[ranking]]
        # Someone who types a whole id wants that patient before the others whose ids contain it.
        return np.asarray(rows[np.argsort(patients["patient_id"].to_numpy()[rows] != search, kind="stable")])
    wanted = members(view).get(filters.listed, np.zeros(len(patients), dtype=bool)).copy()
    for column, values in (("provider", filters.providers), ("clinic", filters.clinics)):
        if values and column in patients:
            wanted &= patients[column].isin(values).to_numpy()
    if filters.tiers:
        tier = assigned_tiers(view, view.listed.risk(view.horizon), patients)
        wanted &= np.isin(_names(view), filters.tiers)[tier]
    if filters.stages:
        wanted &= _categories(view.listed.cohort)["g"].isin(filters.stages).to_numpy()
    if filters.gaps:
        wanted &= care.care_gaps(view)[list(filters.gaps)].any(axis=1).to_numpy()
    if filters.reviews:
        wanted &= _in_review_states(view, filters.reviews)
    return np.asarray(ranking[wanted[ranking]])


def describe_rows(view: View, rows: IntArray, explained: bool = True) -> pd.DataFrame:
    """The patients' facts, with `risk, risk_text, earlier_risk, tier, policy, reason, referral, review, g, a`."""
    predictions, policy, rows = view.listed, current_policy(view), rows[_own(view)[rows]]
    view.actor.record(Action.LIST, "Worklist", view.dataset.name)
    patients, risk, earlier = (
        care.facts(view).iloc[rows],
        predictions.risk(view.horizon)[rows],
        changes.earlier_risk(view),
    )
    applied = policy.applied_to(patients)
    return patients.join(_categories(predictions.cohort)).assign(
        risk=risk,
        risk_text=[cutoffs.percent(each) for each, (cutoffs, _) in zip(risk, applied, strict=True)],
        earlier_risk=np.nan if earlier is None else earlier[rows],
        tier=_tier_names(view, rows),
        policy=[label for _, label in applied],
        not_scored_reason=predictions.not_scored.iloc[rows],
        reason=main_reasons(predictions, rows) if explained else "",
        referral=np.where(predictions.cohort.died[rows], "", referral.criteria_met(patients)),
        review=_review_states(view, rows),
    )


def export_table(view: View, rows: IntArray) -> pd.DataFrame:
    """The list as it is filtered, with numbers as numbers. Reasons are given for lists of up to 5,000."""
    view.actor.require(Permission.EXPORT)
    rows = rows[_own(view)[rows]]
    described, gaps = (
        describe_rows(view, rows, len(rows) <= _MOST_EXPLAINED_IN_AN_EXPORT),
        care.care_gaps(view).iloc[rows],
    )
    titles = np.array([RULES[rule].title for rule in gaps])
    described = described.assign(
        care_gaps=["; ".join(titles[open_]) for open_ in gaps.to_numpy()],
        predicts=view.question,
        model=view.model.label + " (synthetic data)" * view.dataset.synthetic,
        as_of=described["index_date"].dt.date if view.scoring.as_of else None,
    )
    if "acr_typed" in described:
        # `acr_mg_g` holds the limit of a result such as "<3", which must not pass for a measurement.
        for row, patient in described[described["acr_typed"].notna()].iterrows():
            described.loc[row, "acr_source"] = f"reported as {acr_text(patient)}"
    return described.filter(_EXPORTED)


def export_workbook(view: View, rows: IntArray) -> bytes:
    return excel_bytes(export_table(view, rows), percentages=("risk", "earlier_risk"))


def score_table(view: View) -> pd.DataFrame:
    """`patient_id, risk_2y, ..., tier, not_scored_reason` in file order; the tier is at the view's horizon."""
    view.actor.require(Permission.EXPORT)
    predictions = view.listed
    return pd.DataFrame(
        {
            "patient_id": predictions.cohort.patients["patient_id"],
            **{f"risk_{horizon.key}": predictions.risk(horizon) for horizon in view.model.horizons},
            "tier": pd.Series(_tier_names(view, np.arange(len(predictions.cohort)))).where(predictions.scored),
            "not_scored_reason": predictions.not_scored,
        }
    )[_own(view)]


def _own(view: View) -> BoolArray:
    return among(view.actor, view.dataset, view.listed.cohort.patients["patient_id"])


@lru_cache(maxsize=8)
def _members(shared: _Shared, policy: Policy, *_: object) -> dict[Listed, BoolArray]:
    """The further arguments are all else that the answer depends on."""
    view = shared.view
    facts, on, risk = care.facts(view), care.today(view), view.listed.risk(view.horizon)
    top = len(policy.cutoffs.values)
    in_top = assigned_tiers(view, risk, facts) == top
    flagged, referred = in_top | flags.meets_referral_criterion(facts, on), numbers(facts, "under_nephrology") == 1
    found = {Listed.ATTENTION: flagged & ~referred}
    if (others := referral.suggested(facts) & ~flagged).any():
        found[Listed.OTHER_REFERRALS] = others
    if referred.any():
        found[Listed.UNDER_NEPHROLOGY] = flagged & referred
    if (earlier := changes.earlier_risk(view)) is not None:
        found[Listed.NEW_IN_TOP] = in_top & (assigned_tiers(view, earlier, facts) < top)
    found[Listed.NEAR_CUTOFF] = near_next_tier(view, risk, facts)
    found |= {listed: flag(facts, on) for listed, flag in _FLAGS.items() if flags.possible(flag, facts)}
    found = {listed: rows & ~view.listed.cohort.died for listed, rows in found.items()}
    return found | {Listed.NOT_SCORED: ~view.listed.scored, Listed.EVERYONE: np.ones(len(facts), dtype=bool)}


def _tier_names(view: View, rows: IntArray) -> NDArray[np.str_]:
    assigned = assigned_tiers(view, view.listed.risk(view.horizon)[rows], view.listed.cohort.patients.iloc[rows])
    return _names(view)[assigned]


def _names(view: View) -> NDArray[np.str_]:
    """By tier number, in which −1 is no tier."""
    return np.array([*current_policy(view).cutoffs.names, NOT_SCORED])


def _in_review_states(view: View, states: tuple[str, ...]) -> BoolArray:
    reviewed = reviews.current_reviews(view.actor, view.dataset)
    rows = view.listed.cohort.ids.get_indexer(list(reviewed))
    # The spare last place takes those who are no longer listed.
    found = np.full(len(view.listed.cohort) + 1, TO_REVIEW in states)
    found[rows] = [state.label in states for state in reviewed.values()]
    return found[:-1]


def _review_states(view: View, rows: IntArray) -> pd.Series:
    labels = {patient: state.label for patient, state in reviews.current_reviews(view.actor, view.dataset).items()}
    return view.listed.cohort.patients["patient_id"].iloc[rows].map(labels).astype(object).fillna(TO_REVIEW)


@lru_cache(maxsize=4)
def _categories(cohort: Cohort) -> pd.DataFrame:
    return kdigo_categories(cohort.patients)


@lru_cache(maxsize=4)
def _texts(cohort: Cohort) -> pd.DataFrame:
    return cohort.patients.filter(["patient_id", "name"]).astype("string[pyarrow]")


@lru_cache(maxsize=8)
def _choices(cohort: Cohort, column: str) -> list[str]:
    return sorted(cohort.patients[column].dropna().unique()) if column in cohort.patients else []
