from dataclasses import astuple

import numpy as np
import pytest

from ckd_core.statistics.follow_up import FollowUp
from ckd_core.statistics.metrics import observed_risk
from ckd_core.studies.horizons import OVERALL, TWO_YEARS
from ckd_core.tiers.policy import Cutoffs
from ckd_core.tiers.summary import TierBasis, by_cutoff, summarise

RISK = np.array([0.1, 0.1, 0.1, 0.1, 0.6, 0.6, 0.8, 0.8, np.nan])
FOLLOW_UP = FollowUp(np.array([100.0, 200, 900, 900, 50, 100, 300, 900, 1]), np.array([1, 2, 0, 0, 0, 1, 1, 0, 1]))
BASIS = TierBasis.build(RISK, FOLLOW_UP, TWO_YEARS)


def test_a_hand_worked_cohort_allows_for_censoring():
    summary = summarise(BASIS, Cutoffs.of([0.5]))
    low, high = summary.tiers
    assert (summary.patients, high.patients, high.share, high.events) == (8, 4, 0.5, 2)
    assert (low.observed, high.observed, high.mean_risk) == pytest.approx((1 / 4, 2 / 3, 0.7))
    assert high.relative_risk == pytest.approx((2 / 3) / (3 / 7))
    assert astuple(by_cutoff(BASIS, [0.5])[0]) == pytest.approx((0.5, 4, 8 / 11, 9 / 13, 2 / 3, 3 / 4))


def test_an_empty_tier_has_no_figures_and_spoils_no_others():
    summary = summarise(BASIS, Cutoffs.of([0.5, 0.9]))
    top = summary.tiers[2]
    assert (top.patients, top.mean_risk, top.observed, top.relative_risk) == (0, None, None, None)
    assert astuple(by_cutoff(BASIS, [0.9])[0]) == pytest.approx((0.9, 0, 0, 1, None, 4 / 7))
    assert summary.curves.log_rank.degrees == 1


def test_a_tier_not_followed_to_the_horizon_has_no_observed_risk():
    follow_up = FollowUp(np.array([900.0, 10, 20]), np.array([0, 1, 0]))
    basis = TierBasis.build(np.array([0.1, 0.6, 0.6]), follow_up, TWO_YEARS)
    summary = summarise(basis, Cutoffs.of([0.5]))
    assert (summary.tiers[1].events, summary.tiers[1].observed) == (1, None)
    assert astuple(by_cutoff(basis, [0.5])[0]) == (0.5, 2, None, None, None, 1)


def test_without_outcomes_there_are_only_sizes():
    basis = TierBasis.build(RISK, None, TWO_YEARS)
    summary = summarise(basis, Cutoffs.of([0.5]))
    assert [(tier.patients, tier.events, tier.observed) for tier in summary.tiers] == [(4, None, None)] * 2
    assert (summary.curves, by_cutoff(basis, [0.5])) == (None, ())


def test_nobody_scored_gives_empty_tiers():
    summary = summarise(TierBasis.build(RISK * np.nan, FOLLOW_UP, TWO_YEARS), Cutoffs.of([0.5]))
    assert [(tier.patients, tier.observed) for tier in summary.tiers] == [(0, None)] * 2


def test_a_yes_no_outcome_gets_wilson_intervals_and_no_curves():
    basis = TierBasis.build(np.full(10, 0.6), FollowUp.yes_no(np.arange(10) < 2), OVERALL)
    summary = summarise(basis, Cutoffs.of([0.5]))
    tier = summary.tiers[1]
    assert (tier.observed, tier.observed_low, tier.observed_high) == pytest.approx((0.2, 0.0567, 0.5098), abs=1e-4)
    assert summary.curves is None


def test_a_cutoffs_accuracy_does_not_depend_on_the_other_cutoffs():
    first, second = by_cutoff(BASIS, [0.5, 0.7])
    assert by_cutoff(BASIS, [0.7, 0.2, 0.5, 0.7])[::2] == (second, first)


def test_very_fine_times_are_counted_by_day_with_the_same_events():
    random = np.random.default_rng(0)
    follow_up = FollowUp(random.uniform(0, 1000, 30_000), random.integers(0, 3, 30_000))
    basis = TierBasis.build(np.full(30_000, 0.1), follow_up, TWO_YEARS)
    tier = summarise(basis, Cutoffs.of([0.5])).tiers[0]
    assert len(basis.timeline.days) <= 1001
    assert tier.events == follow_up.event_by(TWO_YEARS.days).sum()
    assert tier.observed == pytest.approx(observed_risk(follow_up, TWO_YEARS.days), rel=1e-3)
