"""Which candidate to recommend, judged on one long table of held-out predictions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ckd_core.clinical.kfre import EQUATIONS
from ckd_core.evaluation.performance import Performance, measure
from ckd_core.models.learners.registry import LEARNERS
from ckd_core.models.training import AGE_AND_SEX
from ckd_core.statistics.arrays import FloatArray
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.statistics.metrics import log_losses
from ckd_core.studies.horizons import OVERALL, Horizon

_LEAST_SHARED_EVENTS = 5


@dataclass(frozen=True)
class Result:
    candidate: str
    horizon: Horizon
    performance: Performance


@dataclass(frozen=True)
class Comparison:
    results: tuple[Result, ...]
    recommended: str
    reason: str


@dataclass(frozen=True)
class Advantage:
    """How much lower one candidate's log loss is than another's, on the patients that both score."""

    gain: float
    standard_error: float
    patients: int
    events: int

    @property
    def clear(self) -> bool:
        return self.gain > self.standard_error


def candidate_label(candidate: str) -> str:
    if candidate == AGE_AND_SEX:
        return "Age and sex alone"
    return (EQUATIONS[candidate] if candidate in EQUATIONS else LEARNERS[candidate]).label


def compare(held_out: pd.DataFrame) -> Comparison:
    """The learner with the lowest log loss at the longest horizon, unless it fails to beat the equation.

    It must beat it by more than one paired standard error. Of several equations, the one that scores the
    most patients, and then fits best, is the rival.
    """
    tables = {
        (name, Horizon.parse(key)): rows for (name, key), rows in held_out.groupby(["candidate", "horizon"], sort=False)
    }
    measured = {(name, h): measure(*_arrays(rows, h), h) for (name, h), rows in tables.items()}
    results = tuple(Result(name, horizon, performance) for (name, horizon), performance in measured.items())
    best = _leader([result for result in results if result.candidate in LEARNERS])
    label = candidate_label(best.candidate)
    lowest = f"{label} is the most accurate trained model on held-out patients"

    def advantage_over(rival: str, horizon: Horizon) -> Advantage:
        return advantage(tables[best.candidate, horizon], tables[rival, horizon], horizon)

    if equations := [result for result in results if result.candidate in EQUATIONS]:
        rival = _leader(equations)
        lead, equation = advantage_over(rival.candidate, rival.horizon), candidate_label(rival.candidate)
        if lead.events >= _LEAST_SHARED_EVENTS:
            evidence = (
                f"(log loss {'lower' if lead.gain > 0 else 'higher'} by {abs(lead.gain):.4f} at "
                f"{rival.horizon.label}, standard error {lead.standard_error:.4f}, {lead.patients:,} patients)"
            )
            if lead.clear:
                return Comparison(results, best.candidate, f"{lowest}, and it beats {equation} {evidence}.")
            reason = f"KFRE stays recommended. {lowest}, but it does not clearly beat {equation} {evidence}."
            return Comparison(results, rival.candidate, reason)
    reason = f"{lowest}. KFRE does not apply to this outcome, horizon or population, so it is not compared."
    if (AGE_AND_SEX, best.horizon) in tables and not advantage_over(AGE_AND_SEX, best.horizon).clear:
        reason += " It does not clearly beat age and sex alone."
    return Comparison(results, best.candidate, reason)


def advantage(first: pd.DataFrame, second: pd.DataFrame, horizon: Horizon) -> Advantage:
    both = first.merge(second[["patient_id", "risk"]], on="patient_id", suffixes=("", "_rival"))
    risk, follow_up = _arrays(both, horizon)
    gains = log_losses(both["risk_rival"].to_numpy(), follow_up, horizon.days) - log_losses(
        risk, follow_up, horizon.days
    )
    events = int(follow_up.event_by(horizon.days).sum())
    return Advantage(float(gains.mean()), float(gains.std() / np.sqrt(max(len(gains) - 1, 1))), len(gains), events)


def _leader(results: Sequence[Result]) -> Result:
    return min(results, key=lambda r: (-r.horizon.months, -r.performance.n, r.performance.log_loss or np.inf))


def _arrays(rows: pd.DataFrame, horizon: Horizon) -> tuple[FloatArray, FollowUp]:
    follow_up = FollowUp(rows["followup_days"].to_numpy(), rows["status"].to_numpy(), timed=horizon != OVERALL)
    return rows["risk"].to_numpy(), follow_up
