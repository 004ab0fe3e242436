"""A model's accuracy with intervals: alone, over time, and against another model."""

import math
from dataclasses import dataclass

import numpy as np

from ckd_core.statistics.arrays import FloatArray
from ckd_core.statistics.curves import Timeline, risk_at
from ckd_core.statistics.discrimination import auc_interval, c_index
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.statistics.influence import auc_figure, brier_figure, ipa_figure
from ckd_core.statistics.significance import LEAST_EVENTS
from ckd_core.studies.horizons import Horizon

TOO_FEW = "too few"
TOO_SHORT = "not followed that long"
_MOST_TIMES = 12


@dataclass(frozen=True)
class Interval:
    """A figure and its 95% interval, whose ends are NaN where there is no spread to measure."""

    value: float
    low: float
    high: float

    def text(self, places: int) -> str:
        ends = "" if math.isnan(self.low) else f" ({self.low:,.{places}f} to {self.high:,.{places}f})"
        return f"{self.value:,.{places}f}{ends}"


@dataclass(frozen=True)
class Accuracy:
    auc: Interval
    c_index: Interval
    brier: Interval
    ipa: Interval


@dataclass(frozen=True)
class Difference:
    """One model's figure less another's, on the same patients."""

    auc: Interval
    brier: Interval


def why_unmeasurable(follow_up: FollowUp, horizon: Horizon) -> str:
    """The reason that an AUC cannot be measured, or "" if enough patients had the outcome and enough did not."""
    events = int(follow_up.event_by(horizon.days).sum())
    known = ~follow_up.lost_before(horizon.days)
    if len(follow_up) >= LEAST_EVENTS and not known.all() and not follow_up.followed_to(horizon.days).any():
        return TOO_SHORT
    return TOO_FEW if min(events, int(known.sum()) - events) < LEAST_EVENTS else ""


def accuracy(risk: FloatArray, follow_up: FollowUp, horizon: Horizon) -> Accuracy:
    given = risk, follow_up, horizon.days
    return Accuracy(
        Interval(*auc_interval(*given)),
        Interval(*c_index(*given).share_interval()),
        Interval(*brier_figure(*given).share_interval()),
        Interval(*ipa_figure(*given).interval()),
    )


def observed_over_expected(risk: FloatArray, follow_up: FollowUp, horizon: Horizon) -> Interval:
    """Whether risks are the right size overall: 1 if so, over 1 if they are too low, and under 1 if too high.

    It is the observed (Aalen-Johansen) risk over the mean predicted risk. The interval is the observed risk's, divided
    in the same way.
    """
    seen, expected = risk_at(Timeline.of(follow_up).count_all(), horizon.days), float(risk.mean())
    ratio = [each / expected for each in (seen.risk, seen.low, seen.high)] if seen and expected else [math.nan] * 3
    return Interval(*ratio)


def auc_over_time(risk: FloatArray, follow_up: FollowUp, horizon: Horizon) -> dict[Horizon, Interval]:
    """The AUC of one set of risks at up to twelve times until the horizon, leaving out those with too few outcomes."""
    times = map(Horizon, reversed(range(horizon.months, 0, -max(math.ceil(horizon.months / _MOST_TIMES), 1))))
    order = np.argsort(risk)
    risk, follow_up = risk[order], follow_up[order]
    return {t: Interval(*auc_interval(risk, follow_up, t.days)) for t in times if not why_unmeasurable(follow_up, t)}


def difference(risk: FloatArray, rival: FloatArray, follow_up: FollowUp, horizon: Horizon) -> Difference:
    """The model's AUC and Brier score less its rival's, with paired 95% intervals."""
    gaps = (f(risk, follow_up, horizon.days) - f(rival, follow_up, horizon.days) for f in (auc_figure, brier_figure))
    return Difference(*(Interval(*gap.interval()) for gap in gaps))
