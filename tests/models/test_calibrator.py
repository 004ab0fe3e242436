import numpy as np
import pytest
import statsmodels.api as sm
from scipy.optimize import brentq
from scipy.special import expit

from ckd_core.models.fit import Link, fit_calibrator
from ckd_core.statistics.follow_up import FollowUp, censoring_weights
from ckd_core.studies.horizons import FIVE_YEARS, OVERALL, TWO_YEARS
from tests import made_up


def test_it_agrees_with_a_stacked_weighted_logistic_regression():
    table = made_up.registry(20_000)
    follow_up, scores = made_up.cohort(table).follow_up, -table["egfr"].to_numpy() / 20
    days = [TWO_YEARS.days, FIVE_YEARS.days]
    design = np.column_stack([np.repeat(np.eye(2), len(table), axis=0), np.tile(scores, 2)])
    events = np.concatenate([follow_up.event_by(day) for day in days])
    weights = np.concatenate([censoring_weights(follow_up, day) for day in days])
    known = weights > 0
    expected = sm.GLM(events[known], design[known], sm.families.Binomial(), var_weights=weights[known]).fit().params

    fitted = fit_calibrator(scores, follow_up, [TWO_YEARS, FIVE_YEARS])

    assert [*fitted.intercepts, fitted.slope] == pytest.approx(expected, abs=0.01)


def test_an_inflated_score_is_brought_back_to_the_true_risk():
    random = np.random.default_rng(0)
    true = random.normal(-3, 1, 50_000)
    follow_up = FollowUp.yes_no(random.random(len(true)) < expit(true))
    risks = fit_calibrator(2 * true + 7, follow_up, [OVERALL]).risks(2 * true + 7)[:, 0]
    assert np.abs(risks - expit(true)).mean() < 0.003


def test_a_score_that_points_the_wrong_way_never_reverses_the_ranking():
    scores = np.linspace(-2, 2, 400)
    fitted = fit_calibrator(scores, FollowUp.yes_no(scores < 0), [OVERALL])
    # The least slope that is allowed, about the overall risk of a half.
    assert (fitted.slope, *fitted.intercepts) == pytest.approx((0.001, 0), abs=1e-6)


def test_perfect_separation_still_gives_risks_short_of_certainty():
    scores = np.repeat([-1.0, 1.0], 50)
    risks = fit_calibrator(scores, FollowUp.yes_no(scores > 0), [OVERALL]).risks(scores)
    # The pull of 100 patients balances that of the prior at a slope of 1.
    slope = brentq(lambda slope: 100 * expit(-slope) - (slope - 1), 1, 10)
    assert risks[:, 0] == pytest.approx(expit(slope * scores), abs=1e-5)


@pytest.mark.parametrize(("link", "risk_at_zero"), [(Link.LOGIT, 0.5), (Link.CLOGLOG, 1 - np.exp(-1))])
def test_links_and_their_inverses(link, risk_at_zero):
    linear = np.array([-8.0, 0.0, 1.0])
    assert link.risk(linear)[1] == pytest.approx(risk_at_zero)
    assert link.linear(link.risk(linear)) == pytest.approx(linear, abs=1e-9)


def test_risk_never_falls_with_the_horizon_even_where_losses_would_pull_it_down():
    """Nobody has the outcome after two years, and those with low scores are lost, so the sicker stand in for them."""
    random = np.random.default_rng(0)
    scores = random.normal(size=2000)
    event = random.random(2000) < expit(2 * scores - 2)
    follow_up = FollowUp(np.select([event, scores < 0], [100.0, 1000.0], 3000.0), event * 1)
    risks = fit_calibrator(scores, follow_up, [TWO_YEARS, FIVE_YEARS]).risks(scores)
    assert risks[:, 1].tolist() == risks[:, 0].tolist()
