"""How a run came out: which candidate to recommend, from held-out predictions, and how it fared in a later period."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from datetime import date
from itertools import product

import numpy as np
import pandas as pd

from ckd_core.clinical.kfre import EQUATIONS
from ckd_core.evaluation.accuracy import observed_over_expected
from ckd_core.evaluation.performance import Performance, measure
from ckd_core.evaluation.subgroups import EXTREME_AGES, expected_outcomes, has_enough_outcomes
from ckd_core.features.screening import LEVEL, Screen
from ckd_core.models.fit import Fit
from ckd_core.models.learners.registry import LEARNERS
from ckd_core.models.training import AGE_AND_SEX
from ckd_core.statistics.arrays import FloatArray
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.statistics.metrics import log_losses
from ckd_core.studies.horizons import OVERALL, Horizon

_LEAST_SHARED_EVENTS = 5
_THIN_SHARE = 0.85
_TOLERATED_ERROR = 0.1
EXTREMES = {"G4": "15 <= egfr < 30", "G5": "egfr < 15", **EXTREME_AGES}
"""The patients for whom a wrong risk matters most, and whom a figure for everyone hides."""


@dataclass(frozen=True)
class Result:
    candidate: str
    horizon: Horizon
    performance: Performance


@dataclass(frozen=True)
class GroupCalibration:
    """Observed / expected at the longest horizon, with its 95% interval, in one of the `EXTREMES`."""

    candidate: str
    group: str
    ratio: float
    low: float
    high: float

    @property
    def clearly_off(self) -> bool:
        return self.high < 1 - _TOLERATED_ERROR or self.low > 1 + _TOLERATED_ERROR


@dataclass(frozen=True)
class Comparison:
    """Within each of the two sets of results, every candidate is measured on the same patients."""

    results: tuple[Result, ...]
    """The trained candidates, on everyone."""
    beside_equations: tuple[Result, ...]
    """Those and the equations, on the patients that the equations score; empty where none applies."""
    recommended: str
    """Empty if every candidate is clearly off in some group."""
    reason: str
    reason_without_counts: str = ""
    """Empty on a card of the first release."""
    at_extremes: tuple[GroupCalibration, ...] = ()

    def worded(self, exported: bool) -> str:
        if not exported:
            return self.reason
        return self.reason_without_counts or f"{candidate_label(self.recommended)} is recommended."


@dataclass(frozen=True)
class Advantage:
    """How much lower one candidate's log loss is than another's, on the patients that both score."""

    gain: float
    standard_error: float

    @property
    def clear(self) -> bool:
        return self.gain > self.standard_error


def candidate_label(candidate: str) -> str:
    if candidate == AGE_AND_SEX:
        return "Age and sex alone"
    return (EQUATIONS[candidate] if candidate in EQUATIONS else LEARNERS[candidate]).label


def compare(held_out: pd.DataFrame) -> Comparison:
    """Which candidate to recommend: never a trained one that is clearly off in one of the `EXTREMES`.

    Of several equations, the one that scores the most patients, and then fits best, is the rival.
    """
    equations = held_out[held_out["candidate"].isin(EQUATIONS)]
    rival = _leader(measure_each(equations)) if len(equations) else None
    if rival and rival.performance.events < _LEAST_SHARED_EVENTS:
        rival = None
    trained = set(held_out["candidate"]) & set(LEARNERS)
    extremes = _at_extremes(held_out[held_out["candidate"].isin([*trained, rival and rival.candidate])])
    off = {each.candidate: each for each in extremes if each.clearly_off}
    found = replace(_by_log_loss(held_out, trained - set(off) or trained, rival), at_extremes=extremes)
    if found.recommended not in trained & set(off):
        return found
    fault, instead = off[found.recommended], rival.candidate if rival and rival.candidate not in off else ""
    reason = (
        f"{candidate_label(fault.candidate)} is not recommended: its risks are clearly too "
        f"{'low' if fault.ratio > 1 else 'high'} in the group '{fault.group}'. "
        + ("KFRE stays recommended." if instead else "No other model can be recommended in its place.")
    )
    return replace(found, recommended=instead, reason=reason, reason_without_counts=reason)


def _at_extremes(held_out: pd.DataFrame) -> tuple[GroupCalibration, ...]:
    """Each candidate's observed / expected in those of the `EXTREMES` that have enough outcomes, seen or expected."""
    horizon = max(map(Horizon.parse, held_out["horizon"].unique()))
    rows = held_out[held_out["horizon"] == horizon.key]
    found = []
    for (candidate, own), (group, rule) in product(rows.groupby("candidate", sort=False), EXTREMES.items()):
        risk, follow_up = _arrays(own.query(rule), horizon)
        if has_enough_outcomes(risk, follow_up, horizon):
            events, expected = follow_up.event_by(horizon.days).any(), expected_outcomes(risk, follow_up, horizon)
            # With no outcome there is no spread to measure, and the rule of three gives the upper end.
            ratio = astuple(observed_over_expected(risk, follow_up, horizon)) if events else (0, 0, 3 / expected)
            if np.isfinite(ratio).all():
                found.append(GroupCalibration(str(candidate), group, *ratio))
    return tuple(found)


def _by_log_loss(held_out: pd.DataFrame, eligible: set[str], rival: Result | None) -> Comparison:
    """The eligible learner with the lowest log loss at the longest horizon, unless the equation is to stay.

    A learner that starts from nothing must beat the equation by more than one paired standard error. One that starts
    from the equation has left it only as far as the outcomes bear out, and must not lose to it by as much.
    """
    results = measure_each(held_out[~held_out["candidate"].isin(EQUATIONS)])
    best = _leader([result for result in results if result.candidate in eligible])
    trained = {result.candidate for result in results} & set(LEARNERS)
    standing = "is the only learner trained" if len(trained) == 1 else "is the most accurate trained model"
    if len(trained) > 1:
        standing += " on held-out patients" if eligible == trained else " of those that are not clearly off in a group"
    lowest = f"{candidate_label(best.candidate)} {standing}"

    def advantage_over(rival: Result) -> Advantage:
        rows = held_out[held_out["horizon"] == rival.horizon.key]
        ours, theirs = (rows[rows["candidate"] == each.candidate] for each in (best, rival))
        return advantage(ours, theirs, rival.horizon)

    if rival is None:
        reason = f"{lowest}. KFRE does not apply to this outcome, horizon or population, so it is not compared."
        plain = [result for result in results if (result.candidate, result.horizon) == (AGE_AND_SEX, best.horizon)]
        if plain and not advantage_over(plain[0]).clear:
            reason += " It does not clearly beat age and sex alone."
        return Comparison(results, (), best.candidate, reason, reason)

    shared = held_out["patient_id"].isin(held_out.loc[held_out["candidate"] == rival.candidate, "patient_id"])
    beside = tuple(each for each in measure_each(held_out[shared]) if each.performance.n == rival.performance.n)
    lead = advantage_over(rival)
    evidence = (
        f"{candidate_label(rival.candidate)} (log loss {'lower' if lead.gain > 0 else 'higher'} by "
        f"{abs(lead.gain):.4f} at {rival.horizon.label}, standard error {lead.standard_error:.4f})"
    )
    ours, theirs = best.performance.n, rival.performance.n
    holds_its_own = LEARNERS[best.candidate].from_equation and lead.gain > -lead.standard_error
    stays = not (lead.clear or holds_its_own) and rival.horizon == best.horizon and theirs >= ours / 2

    def why(coverage: str) -> str:
        if lead.clear:
            return f"{lowest}, and it beats {evidence}."
        unclear = f"{lowest}, but it does not clearly beat {evidence}."
        if holds_its_own:
            return f"{unclear} It is recommended because it starts from KFRE, and is not clearly worse."
        if stays:
            rest = f" KFRE scores {coverage}; choose the trained model for the rest." if theirs < ours else ""
            return f"KFRE stays recommended. {unclear}{rest}"
        lacking = f"scores only {coverage}" if rival.horizon == best.horizon else f"has no risk at {best.horizon.label}"
        return f"{unclear} It is recommended because KFRE {lacking}."

    recommended = (rival if stays else best).candidate
    return Comparison(
        results, beside, recommended, why(f"{theirs:,} of the {ours:,} patients"), why("some of the patients")
    )


def advantage(first: pd.DataFrame, second: pd.DataFrame, horizon: Horizon) -> Advantage:
    """The second candidate's log loss less the first's, with its paired standard error. Above 0 favours the first."""
    both = first.merge(second[["patient_id", "risk"]], on="patient_id", suffixes=("", "_rival"))
    risk, follow_up = _arrays(both, horizon)
    rival = both["risk_rival"].to_numpy()
    gains = log_losses(rival, follow_up, horizon.days) - log_losses(risk, follow_up, horizon.days)
    return Advantage(float(gains.mean()), float(gains.std() / np.sqrt(max(len(gains) - 1, 1))))


def measure_each(held_out: pd.DataFrame) -> tuple[Result, ...]:
    results = []
    for (candidate, key), rows in held_out.groupby(["candidate", "horizon"], sort=False):
        horizon = Horizon.parse(key)
        results.append(Result(candidate, horizon, measure(*_arrays(rows, horizon), horizon)))
    return tuple(results)


def _leader(results: Sequence[Result]) -> Result:
    return min(results, key=lambda r: (-r.horizon.months, -r.performance.n, r.performance.log_loss or np.inf))


def _arrays(rows: pd.DataFrame, horizon: Horizon) -> tuple[FloatArray, FollowUp]:
    follow_up = FollowUp(rows["followup_days"].to_numpy(), rows["status"].to_numpy(), timed=horizon != OVERALL)
    return rows["risk"].to_numpy(), follow_up


@dataclass(frozen=True)
class LaterPeriod:
    """Results on the cohort at a later index date, each patient scored by a fit that never saw them."""

    index_date: date
    results: tuple[Result, ...]
    cautions: tuple[str, ...]


def feature_steps(candidates: int, fit: Fit, screen: Screen) -> tuple[tuple[str, int], ...]:
    """The count at each step of choosing the final fit's features, of which `candidates` were made from events."""
    listed = sum(map(screen.listed, fit.features))
    passed = sum(map(screen.tested, fit.features))
    columns = sum(not feature.block for feature in fit.features)
    return (
        ("Candidate features", candidates + columns),
        (f"Kept from the literature list ({screen.least_patients} patients or more have each)", listed),
        ("Kept without a test, such as chronic conditions", len(fit.features) - listed - passed),
        (f"Kept by the chi-square screen (p ≤ {LEVEL:g})", passed),
        ("Given to the learners", len(fit.features)),
    )


def later_cautions(monthly: tuple[tuple[date, int], ...], earlier: date, later: date, through: date) -> tuple[str, ...]:
    """A caution if the later period holds far fewer records than the one that was learnt from, or is incomplete."""
    before, after = (
        sum(count for month, count in monthly if start < month <= start + (later - earlier))
        for start in (earlier, later)
    )
    if after >= _THIN_SHARE * before and later + (later - earlier) <= through:
        return ()
    return (
        f"Records thin out in the later period: it holds {after / max(before, 1):.0%} as many as the period learnt "
        f"from, and they are complete only through {through}. Outcomes are probably missing, so read its "
        "AUC but not its observed / expected. The model was not recalibrated to it.",
    )
