"""A model's accuracy with intervals: alone, over time, and against another model."""

import math
from dataclasses import dataclass

import numpy as np

from ckd_core.evaluation.subgroups import Interval, why_unmeasurable
from ckd_core.statistics.arrays import FloatArray
from ckd_core.statistics.concordance import c_index
from ckd_core.statistics.curves import Timeline, risk_at
from ckd_core.statistics.discrimination import auc_interval
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.statistics.influence import auc_figure, brier_figure, ipa_figure
from ckd_core.studies.horizons import Horizon

_MOST_TIMES = 12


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


def accuracy(risk: FloatArray, follow_up: FollowUp, horizon: Horizon) -> Accuracy:
    given = risk, follow_up, horizon.days
    return Accuracy(
        Interval(*auc_interval(*given)),
        Interval(*c_index(*given).share_interval()),
        Interval(*brier_figure(*given).share_interval()),
        Interval(*ipa_figure(*given).interval()),
    )


def observed_over_expected(risk: FloatArray, follow_up: FollowUp, horizon: Horizon) -> Interval:
    seen, expected = risk_at(Timeline.of(follow_up).count_all(), horizon.days), float(risk.mean())
    ratio = [each / expected for each in (seen.risk, seen.low, seen.high)] if seen and expected else [math.nan] * 3
    return Interval(*ratio)


def auc_over_time(risk: FloatArray, follow_up: FollowUp, horizon: Horizon) -> dict[Horizon, Interval]:
    """How well one set of risks ranks the outcomes by each time up to the horizon, where they are enough."""
    times = map(Horizon, reversed(range(horizon.months, 0, -max(math.ceil(horizon.months / _MOST_TIMES), 1))))
    order = np.argsort(risk)
    risk, follow_up = risk[order], follow_up[order]
    return {t: Interval(*auc_interval(risk, follow_up, t.days)) for t in times if not why_unmeasurable(follow_up, t)}


def difference(risk: FloatArray, rival: FloatArray, follow_up: FollowUp, horizon: Horizon) -> Difference:
    gaps = (f(risk, follow_up, horizon.days) - f(rival, follow_up, horizon.days) for f in (auc_figure, brier_figure))
    return Difference(*(Interval(*gap.interval()) for gap in gaps))
