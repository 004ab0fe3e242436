import numpy as np
import pytest
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score

from ckd_core.statistics import metrics
from ckd_core.statistics.follow_up import FollowUp, censoring_weights

# The weights at day 5 are 1, 0, 1.5 and 1.5.
FOUR = FollowUp(np.array([1.0, 2, 3, 9]), np.array([1, 0, 2, 1]))
RISK = np.array([0.5, 0.9, 0.5, 0.1])


def test_a_hand_worked_cohort_with_a_loss_a_death_and_a_late_event():
    assert metrics.observed_risk(FOUR, 5) == 0.25
    assert metrics.auc(RISK, FOUR, 5) == 0.75
    assert metrics.brier_score(RISK, FOUR, 5) == pytest.approx(0.16)
    assert metrics.index_of_prediction_accuracy(RISK, FOUR, 5) == pytest.approx(1 - 0.16 / 0.1875)
    assert metrics.log_losses(RISK, FOUR, 5) == pytest.approx(-np.log([0.5, 1, 0.5**1.5, 0.9**1.5]))


def test_metrics_match_scikit_learns_weighted_ones():
    random = np.random.default_rng(0)
    follow_up = FollowUp(random.integers(1, 50, 500).astype(float), random.integers(0, 3, 500))
    risk = random.integers(1, 20, 500) / 20
    event, weights = follow_up.event_by(30), censoring_weights(follow_up, 30)
    for ours, theirs in (
        (metrics.auc, roc_auc_score),
        (metrics.brier_score, brier_score_loss),
        (metrics.log_losses, log_loss),
    ):
        assert np.mean(ours(risk, follow_up, 30)) == pytest.approx(theirs(event, risk, sample_weight=weights))


@pytest.mark.parametrize("rows", [4, 0])
def test_nothing_is_measured_past_all_follow_up_or_on_nobody(rows):
    risk, follow_up = RISK[:rows], FOUR[np.arange(rows)]
    for metric in (
        metrics.auc,
        metrics.brier_score,
        metrics.index_of_prediction_accuracy,
        metrics.log_losses,
    ):
        assert np.isnan(metric(risk, follow_up, 20)).all()
    assert np.isnan(metrics.observed_risk(follow_up, 20))
    assert metrics.calibration_bins(risk, follow_up, 20, bins=1).observed.isna().all()


def test_without_events_there_is_no_auc_or_ipa():
    assert np.isnan(metrics.auc(RISK, FOUR, 0.5))
    assert np.isnan(metrics.index_of_prediction_accuracy(RISK, FOUR, 0.5))


def test_a_certain_and_wrong_risk_has_a_finite_loss():
    # A chance of 0 is taken as 2 ** -52.
    assert metrics.log_losses(np.array([0.0, 1, 1, 1]), FOUR, 5) == pytest.approx(
        np.log(2**52) * np.array([1, 0, 1.5, 1.5])
    )


def test_calibration_keeps_equal_risks_together():
    risk = np.repeat([0.1, 0.6], [30, 10])
    event = np.repeat([True, False, True, False], [3, 27, 5, 5])
    bins = metrics.calibration_bins(risk, FollowUp.yes_no(event), 1)
    assert bins[["n", "predicted", "observed"]].to_numpy() == pytest.approx(np.array([[30, 0.1, 0.1], [10, 0.6, 0.5]]))
    assert (bins.low[1], bins.high[1]) == pytest.approx((0.2366, 0.7634), abs=1e-4)
