"""One model's accuracy at one horizon."""

import math
from dataclasses import dataclass

from ckd_core.statistics import metrics
from ckd_core.statistics.arrays import FloatArray
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.studies.horizons import Horizon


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
