import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm
from sklearn.metrics import roc_curve

from ckd_core.statistics.flagging import Flagging
from ckd_core.statistics.follow_up import YES_NO_DAYS, FollowUp
from ckd_core.statistics.influence import auc_figure
from ckd_core.statistics.matching import matched, standardised_difference


def test_matching_keeps_four_controls_for_each_case_and_balances_age_and_sex():
    random = np.random.default_rng(0)
    covariates = np.column_stack([random.normal(60, 12, 20_000), random.random(20_000) < 0.5])
    case = random.random(20_000) < expit(covariates @ [0.05, 0.5] - 7)
    kept = matched(covariates, case, 4)
    assert np.sum(kept & ~case) == 4 * np.sum(kept & case) > 3.8 * case.sum()
    for values in covariates.T:
        assert standardised_difference(values, case) > 0.2
        assert abs(standardised_difference(values[kept], case[kept])) < 0.1


def test_a_case_with_no_near_controls_or_no_age_is_left_out():
    ages = np.array([50, 95, np.nan, 50, 50, 51, 40, 41])[:, None]
    assert np.flatnonzero(matched(ages, np.arange(8) < 3, 2)).tolist() == [0, 3, 4]


def test_the_standardised_difference_by_hand():
    # Means 2 and 6; variances 2 and 8.
    assert standardised_difference(np.array([1.0, 3, 4, 8]), np.arange(4) < 2) == pytest.approx(-4 / 5**0.5)


def scored():
    random = np.random.default_rng(0)
    case = random.random(600) < 0.3
    first = random.normal(size=600) + case
    return case, first, first + random.normal(size=600) * 0.7


def test_youdens_cutoff_agrees_with_scikit_learn():
    case, risk, _ = scored()
    alarms, caught, cutoffs = roc_curve(case, risk)
    assert Flagging.of(risk, FollowUp.yes_no(case), YES_NO_DAYS).youden_cutoff() == cutoffs[np.argmax(caught - alarms)]


def test_the_paired_test_is_delongs():
    case, *risks = scored()
    wins = np.subtract(*(1.0 * (risk[case, None] > risk[~case]) for risk in risks))
    error = np.sqrt(wins.mean(axis=1).var() / case.sum() + wins.mean(axis=0).var() / (~case).sum())
    first, second = (auc_figure(risk, FollowUp.yes_no(case), YES_NO_DAYS) for risk in risks)
    assert (first - second).p_value == pytest.approx(2 * norm.sf(abs(wins.mean()) / error))
