"""One model's accuracy at one horizon, and whether its risks have come true."""

import math
from dataclasses import dataclass
from datetime import date
from enum import StrEnum

from ckd_core.models.model import Predictions
from ckd_core.statistics import metrics
from ckd_core.statistics.arrays import FloatArray
from ckd_core.statistics.curves import Timeline, risk_at
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.statistics.significance import LEAST_EVENTS
from ckd_core.studies.horizons import Horizon

_CLOSE_ENOUGH = (0.8, 1.25)


@dataclass(frozen=True)
class Performance:
    """`observed` and `expected` are risks. None marks a figure that the data cannot give."""

    n: int
    events: int
    auc: float | None
    brier: float | None
    ipa: float | None
    log_loss: float | None
    observed: float | None
    expected: float | None
    observed_over_expected: float | None


def measure(risk: FloatArray, follow_up: FollowUp, horizon: Horizon) -> Performance:
    if not len(risk):
        return Performance(0, 0, *[None] * 7)
    days = horizon.days
    observed, expected = metrics.observed_risk(follow_up, days), float(risk.mean())
    return Performance(
        n=len(risk),
        events=int(follow_up.event_by(days).sum()),
        auc=_known(metrics.auc(risk, follow_up, days)),
        brier=_known(metrics.brier_score(risk, follow_up, days)),
        ipa=_known(metrics.index_of_prediction_accuracy(risk, follow_up, days)),
        log_loss=_known(float(metrics.log_losses(risk, follow_up, days).mean())),
        observed=_known(observed),
        expected=expected,
        observed_over_expected=_known(observed / expected),
    )


def _known(figure: float) -> float | None:
    return None if math.isnan(figure) else figure


class Agreement(StrEnum):
    TOO_FEW = "Too few events to judge"
    AGREES = "No clear miscalibration"
    TOO_HIGH = "Risks are too high"
    TOO_LOW = "Risks are too low"


@dataclass(frozen=True)
class Matured:
    """How risks whose horizon has passed compare with what happened. `interval` is that of observed / expected."""

    horizon: Horizon
    index_date: date | None
    patients: int
    events: int
    observed: float
    expected: float
    interval: tuple[float, float] | None
    verdict: Agreement


def matured(predictions: Predictions, horizon: Horizon, index_date: date | None) -> Matured | None:
    """Judge whether past patients' risks came true. None where no outcome is known at the horizon.

    Risks are too high or too low if observed / expected is outside `_CLOSE_ENOUGH`, and its 95% interval excludes 1.
    """
    rows, follow_up = predictions.past()
    estimate = risk_at(Timeline.of(follow_up).count_all(), horizon.days) if follow_up else None
    if follow_up is None or estimate is None:
        return None
    expected, events = float(predictions.risk(horizon)[rows].mean()), int(follow_up.event_by(horizon.days).sum())
    ratio, interval = estimate.risk / expected, (estimate.low / expected, estimate.high / expected)
    verdict = Agreement.AGREES
    if max(events, expected * follow_up.followed_to(horizon.days).sum()) < LEAST_EVENTS:
        verdict = Agreement.TOO_FEW
    elif ratio < _CLOSE_ENOUGH[0] and (not events or interval[1] < 1):
        verdict = Agreement.TOO_HIGH
    elif ratio > _CLOSE_ENOUGH[1] and interval[0] > 1:
        verdict = Agreement.TOO_LOW
    return Matured(
        horizon, index_date, len(rows), events, estimate.risk, expected, interval if events else None, verdict
    )
