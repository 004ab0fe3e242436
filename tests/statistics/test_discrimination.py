import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn import metrics as theirs

from ckd_core.statistics.discrimination import auc_interval, roc_curve
from ckd_core.statistics.follow_up import FollowUp, censoring_weights


def censored_cohort(random, patients):
    hazard = np.exp(random.normal(-1.5, 1, patients))
    times = np.column_stack(
        [random.exponential(2, patients), random.exponential(1 / hazard), random.exponential(8, patients)]
    )
    return (-np.expm1(-hazard)).round(3), FollowUp(np.ceil(times.min(axis=1) * 365), times.argmin(axis=1))


def test_without_losses_the_interval_is_delongs_from_every_pair():
    random = np.random.default_rng(0)
    risk = random.integers(1, 12, 200) / 12
    event = random.random(200) < risk / 2
    wins = (np.sign(risk[event, None] - risk[~event]) + 1) / 2
    error = np.sqrt(sum(wins.mean(axis=axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1)))
    area = wins.mean()
    expected = expit(logit(area) + np.array([0, -1.959964, 1.959964]) * error / (area * (1 - area)))
    assert auc_interval(risk, FollowUp.yes_no(event), 1) == pytest.approx(expected)


def test_with_losses_and_deaths_the_interval_covers_the_truth_about_95_times_in_100():
    random = np.random.default_rng(0)
    hazard = np.exp(random.normal(-1.5, 1, 400_000))
    event = random.exponential(1 / hazard) < np.minimum(1, random.exponential(8, len(hazard)))
    truth = theirs.roc_auc_score(event, hazard)
    intervals = [auc_interval(*censored_cohort(random, 600), 365) for _ in range(1000)]
    assert 0.93 < np.mean([low < truth < high for _, low, high in intervals]) < 0.97


def test_the_curve_lies_on_scikit_learns_weighted_one_and_has_the_same_area():
    risk, follow_up = censored_cohort(np.random.default_rng(1), 5000)
    event, weights = follow_up.event_by(365), censoring_weights(follow_up, 365)
    curve = roc_curve(risk, follow_up, 365)
    alarmed, caught, cutoffs = theirs.roc_curve(event, risk, sample_weight=weights, drop_intermediate=False)
    places = np.searchsorted(-cutoffs, -curve.cutoff, side="right") - 1
    assert curve.sensitivity == pytest.approx(caught[places])
    assert curve.false_positive_rate == pytest.approx(alarmed[places])
    area = auc_interval(risk, follow_up, 365)[0]
    assert area == pytest.approx(theirs.roc_auc_score(event, risk, sample_weight=weights))
    assert np.trapezoid(curve.sensitivity, curve.false_positive_rate) == pytest.approx(area, abs=1e-3)


def test_no_figure_is_given_without_both_outcomes_and_no_interval_without_spread():
    risk = np.array([0.1, 0.2, 0.3, 0.4])
    assert np.isnan(auc_interval(risk, FollowUp.yes_no(risk > 1), 1)).all()
    assert roc_curve(risk, FollowUp.yes_no(risk > 1), 1) is None
    assert auc_interval(risk, FollowUp.yes_no(risk > 0.25), 1) == pytest.approx((1, np.nan, np.nan), nan_ok=True)
