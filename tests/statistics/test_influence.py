import numpy as np
import pytest
import statsmodels.api as sm
from lifelines.utils import concordance_index
from sklearn.metrics import brier_score_loss, roc_auc_score

from ckd_core.statistics.discrimination import c_index
from ckd_core.statistics.flagging import Flagging
from ckd_core.statistics.follow_up import FollowUp, censoring_weights
from ckd_core.statistics.influence import auc_figure, brier_figure, calibration_slope, ipa_figure

DAYS = 20
random = np.random.default_rng(0)
RISK = random.beta(2, 4, 300).round(1).clip(0.05, 0.95)
RIVAL = (RISK + random.random(300)) / 2
TIMES = np.ceil(random.exponential([np.full(300, 50), 10 / RISK, np.full(300, 60)]))
FOLLOW_UP = FollowUp(TIMES.min(axis=0), TIMES.argmin(axis=0))
HAD, WEIGHTS = FOLLOW_UP.event_by(DAYS), censoring_weights(FOLLOW_UP, DAYS)


def test_c_index_and_its_influence_agree_with_a_loop_over_pairs():
    days, status, pairs = FOLLOW_UP.days, FOLLOW_UP.status, np.zeros((300, 300))
    for i in np.flatnonzero(HAD):
        for j in range(300):
            if days[j] > days[i] or (days[j] == days[i] and status[j] == 0):
                pairs[i, j] = WEIGHTS[i] ** 2
            elif status[j] == 2:
                pairs[i, j] = WEIGHTS[i] * WEIGHTS[j]
    right = (np.sign(RISK[:, None] - RISK) + 1) / 2
    expected = np.average(right, weights=pairs)
    excess = pairs * (right - expected) / pairs.sum()
    found = c_index(RISK, FOLLOW_UP, DAYS)
    assert found.value == pytest.approx(expected)
    assert found.influence == pytest.approx(excess.sum(axis=0) + excess.sum(axis=1))


def test_c_index_is_harrells_when_nobody_is_lost_or_dies():
    days, had = np.minimum(TIMES[1], DAYS), TIMES[1] <= DAYS
    assert c_index(RIVAL, FollowUp(days, had * 1), DAYS).value == pytest.approx(concordance_index(days, -RIVAL, had))


def ipa(had, risk, sample_weight):
    overall = np.average(had, weights=sample_weight)
    return 1 - brier_score_loss(had, risk, sample_weight=sample_weight) / (overall * (1 - overall))


@pytest.mark.parametrize(
    ("ours", "theirs"), [(auc_figure, roc_auc_score), (brier_figure, brier_score_loss), (ipa_figure, ipa)]
)
def test_paired_differences_and_influence_agree_with_nudging_scikit_learns_weights(ours, theirs):
    def gap(weights):
        return theirs(HAD, RISK, sample_weight=weights) - theirs(HAD, RIVAL, sample_weight=weights)

    found = ours(RISK, FOLLOW_UP, DAYS) - ours(RIVAL, FOLLOW_UP, DAYS)
    assert found.value == pytest.approx(gap(WEIGHTS))
    nudged = [(gap(WEIGHTS * (1 + 1e-5 * row)) - found.value) / 1e-5 for row in np.eye(300)[:12]]
    assert found.influence[:12] == pytest.approx(nudged, abs=1e-7)


def test_the_slope_and_its_error_agree_with_statsmodels():
    known = WEIGHTS > 0
    design = sm.add_constant(np.log(RISK / (1 - RISK)))[known]
    fit = sm.GLM(HAD[known] * 1.0, design, sm.families.Binomial(), var_weights=WEIGHTS[known]).fit(cov_type="HC0")
    found = calibration_slope(RISK, FOLLOW_UP, DAYS)
    assert found.interval() == pytest.approx((fit.params[1], *fit.conf_int()[1]), rel=1e-4)


@pytest.mark.parametrize("risk", [np.full(300, 0.2), 0.1 + 0.8 * HAD])
def test_equal_or_perfectly_separating_risks_have_no_slope(risk):
    assert np.isnan(calibration_slope(risk, FOLLOW_UP, DAYS).interval()).all()


def test_net_benefit_by_hand():
    # A death on day 1 weighs 1; after the loss on day 2, the other three weigh 4/3 each.
    follow_up = FollowUp(np.array([1.0, 2, 3, 30, 30]), np.array([2, 0, 1, 0, 0]))
    flagging = Flagging.of(np.array([0.5, 0.9, 0.5, 0.2, 0.1]), follow_up, DAYS)
    expected = [(4 / 3 - (1 + 4 / 3) / 4) / 5, (4 / 3 - 1) / 5, 0]
    assert flagging.net_benefit(np.array([0.2, 0.5, 0.95])) == pytest.approx(expected)
