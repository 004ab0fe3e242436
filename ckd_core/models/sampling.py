"""Learning from every case and only some of the others."""

import numpy as np

from ckd_core.models.learners.learner import Sampling
from ckd_core.statistics.arrays import IntArray
from ckd_core.statistics.follow_up import FollowUp, censoring_weights


def draw_by_outcome(
    follow_up: FollowUp, horizon_days: float, controls_per_case: int | None, size: int | None, seed: int
) -> tuple[IntArray, Sampling | None]:
    """The patients drawn and, unless that is all of them, their weights.

    `controls_per_case` is part of a study's design, so the learner sees that balance. `size` only saves work, so
    weights make up for the controls that it leaves out, and it never leaves fewer controls than cases.
    """
    events = follow_up.event_by(horizon_days)
    cases, others = np.flatnonzero(events), np.flatnonzero(~events)
    designed = min(len(others), controls_per_case * len(cases)) if controls_per_case else len(others)
    count = min(designed, max(size - len(cases), len(cases))) if size else designed
    if count == len(others):
        return np.arange(len(follow_up)), None
    drawn = np.union1d(cases, np.random.default_rng(seed).permutation(others)[:count])
    stands_for, in_design = (np.where(events[drawn], 1.0, total / max(count, 1)) for total in (len(others), designed))
    # Estimated within the sample, where cases are commoner, censoring weights would be biased.
    return drawn, Sampling(stands_for, censoring_weights(follow_up, horizon_days)[drawn] * in_design)
