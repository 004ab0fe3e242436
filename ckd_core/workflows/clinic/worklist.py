"""Who needs attention: the worklist's views, filters, pages and exports."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ckd_core.access.actors import Action, Permission
from ckd_core.care import flags
from ckd_core.care.findings import RULES
from ckd_core.care.values import acr_text
from ckd_core.explain.patient import main_reasons
from ckd_core.reports.spreadsheet import excel_bytes
from ckd_core.scoring import care, changes
from ckd_core.scoring.in_service import current_policy
from ckd_core.scoring.view import Scoring, View
from ckd_core.statistics.arrays import BoolArray, IntArray
from ckd_core.studies.horizons import Horizon
from ckd_core.tiers.site_policy import NOT_SCORED as NOT_SCORED
from ckd_core.tiers.site_policy import Policy
from ckd_core.workflows.clinic import reviews
from ckd_core.workspace.cache import cached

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


_FLAGS = {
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


def members(view: View) -> dict[Listed, BoolArray]:
    """Who is in each view that these data can support."""
    visible = view.patients.visible
    found = _members(care.findings(view), changes.last_scoring(view), view.horizon, current_policy(view))
    return {listed: rows & visible for listed, rows in found.items()}


def choices(view: View, column: str) -> list[str]:
    """The providers or clinics to filter by."""
    return _choices(view.scoring, column)


def find_patients(view: View, filters: Filters) -> IntArray:
    """Rows of today's patients, highest risk first."""
    patients, today = view.patients, view.today
    if search := filters.search.strip():
        rows = today.ranking[patients.matching(search)[today.ranking]]
        # Someone who types a whole id wants that patient before the others whose ids contain it.
        return np.asarray(rows[np.argsort(~np.isin(rows, patients.rows_of([search])), kind="stable")])
    wanted, found = members(view).get(filters.listed, np.zeros(today.size, dtype=bool)), care.findings(view)
    for column, values in (("provider", filters.providers), ("clinic", filters.clinics)):
        if values and column in today.placement:
            wanted &= today.placement[column].isin(values).to_numpy(bool)
    if filters.tiers:
        wanted &= np.isin(_names(view), filters.tiers)[_tiers(view)]
    if filters.stages:
        wanted &= found.in_stages(filters.stages)
    if filters.gaps:
        wanted &= found.gaps(rules=filters.gaps).any(axis=1).to_numpy()
    if filters.reviews:
        wanted &= _in_review_states(view, filters.reviews)
    return np.asarray(today.ranking[wanted[today.ranking]])


def describe_rows(view: View, rows: IntArray, explained: bool = True, brief: bool = True) -> pd.DataFrame:
    """The patients' facts, with `risk, risk_text, earlier_risk, tier, policy, reason, referral, review, g, a`.

    A `brief` reason leaves out eGFR's unit, to fit a column.
    """
    found, today, policy = care.findings(view), view.today, current_policy(view)
    patients = found.joined(view.patients.frame(rows))
    view.actor.record(Action.LIST, "Worklist", view.dataset.name)
    rows = patients.index.to_numpy()
    risk, earlier, applied = today.risk(view.horizon)[rows], changes.earlier_risk(view), policy.applied_to(patients)
    reviewed = {patient: state.label for patient, state in reviews.current_reviews(view.actor, view.dataset).items()}
    return patients.assign(
        risk=risk,
        risk_text=[cutoffs.percent(each) for each, (cutoffs, _) in zip(risk, applied, strict=True)],
        earlier_risk=np.nan if earlier is None else earlier[rows],
        tier=_names(view)[policy.assign(risk, patients)],
        policy=[label for _, label in applied],
        not_scored_reason=today.not_scored(rows),
        reason=main_reasons(today.predictions(rows), np.arange(len(rows)), brief) if explained else "",
        referral=np.where(found.holds("died")[rows], "", flags.criteria_met(patients)),
        review=patients["patient_id"].map(reviewed).astype(object).fillna(TO_REVIEW),
    )


def export_table(view: View, rows: IntArray) -> pd.DataFrame:
    """The list as it is filtered, with numbers as numbers. Reasons are given for lists of up to 5,000."""
    view.actor.require(Permission.EXPORT)
    described = describe_rows(view, rows, len(view.patients.among(rows)) <= _MOST_EXPLAINED_IN_AN_EXPORT, brief=False)
    gaps = care.findings(view).gaps(described.index.to_numpy())
    titles = np.array([RULES[rule].title for rule in gaps])
    described = described.assign(
        care_gaps=["; ".join(titles[open_]) for open_ in gaps.to_numpy()],
        predicts=view.question,
        model=f"{view.model.label} (synthetic data)" if view.dataset.synthetic else view.model.label,
        as_of=described["index_date"].dt.date if view.source.dated else None,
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
    table, today = view.patients.frame(columns=["patient_id"]), view.today
    rows = table.index.to_numpy()
    return table.assign(
        **{f"risk_{horizon.key}": today.risk(horizon)[rows] for horizon in view.model.horizons},
        tier=pd.Series(_names(view)[_tiers(view)[rows]], table.index).where(today.scored[rows]),
        not_scored_reason=today.not_scored(rows),
    )


@cached
def _members(
    found: care.CareFindings, last: changes.LastScoring | None, horizon: Horizon, policy: Policy
) -> dict[Listed, BoolArray]:
    today = found.scoring.today
    risk, placement = today.risk(horizon), today.placement
    in_top = policy.flags(risk, placement)
    flagged, referred = in_top | found.holds("meets_criterion"), found.holds("under_nephrology")
    lists = {Listed.ATTENTION: flagged & ~referred}
    if (others := found.holds("may_be_referred") & ~flagged).any():
        lists[Listed.OTHER_REFERRALS] = others
    if referred.any():
        lists[Listed.UNDER_NEPHROLOGY] = flagged & referred
    if last:
        lists[Listed.NEW_IN_TOP] = in_top & ~policy.flags(last.risk(horizon), placement)
    lists[Listed.NEAR_CUTOFF] = policy.near_next_tier(risk, placement)
    lists |= {listed: found.holds(flag.__name__) for listed, flag in _FLAGS.items() if found.can_raise(flag)}
    lists = {listed: rows & ~found.holds("died") for listed, rows in lists.items()}
    return lists | {Listed.NOT_SCORED: ~today.scored, Listed.EVERYONE: np.ones(today.size, dtype=bool)}


def _tiers(view: View) -> IntArray:
    return current_policy(view).assign(view.today.risk(view.horizon), view.today.placement)


def _names(view: View) -> NDArray[np.str_]:
    """By tier number, in which −1 is no tier."""
    return np.array([*current_policy(view).cutoffs.names, NOT_SCORED])


def _in_review_states(view: View, states: tuple[str, ...]) -> BoolArray:
    reviewed, by_default = reviews.current_reviews(view.actor, view.dataset), TO_REVIEW in states
    found = np.full(view.today.size, by_default)
    if others := [patient for patient, state in reviewed.items() if (state.label in states) != by_default]:
        found[view.patients.rows_of(others)] = not by_default
    return found


@cached
def _choices(scoring: Scoring, column: str) -> list[str]:
    placement = scoring.today.placement
    return sorted(placement[column].dropna().unique()) if column in placement else []
