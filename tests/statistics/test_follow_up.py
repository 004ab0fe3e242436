import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ckd_core.statistics.follow_up import FollowUp, censoring_weights
from ckd_core.statistics.metrics import observed_risk


def test_the_lost_hand_their_weight_to_those_followed_for_longer():
    follow_up = FollowUp(np.array([1.0, 2, 2, 3, 9, 9]), np.array([1, 1, 0, 2, 0, 1]))
    assert censoring_weights(follow_up, 5) == pytest.approx([1, 1, 0, 4 / 3, 4 / 3, 4 / 3])


def test_365_days_complete_a_year():
    follow_up = FollowUp(np.array([364.0, 365]), np.array([0, 0]))
    assert censoring_weights(follow_up, 365.25).tolist() == [0, 2]


@settings(deadline=None)
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 2))), st.sampled_from([1, 4, 6.25]))
def test_the_weighted_event_rate_is_the_aalen_johansen_estimate(rows, horizon):
    days, status = np.array([*rows, (10, 0)]).T
    follow_up = FollowUp(days.astype(float), status)
    weights = censoring_weights(follow_up, horizon)
    assert weights.mean() == pytest.approx(1)
    assert np.mean(weights * follow_up.event_by(horizon)) == pytest.approx(observed_risk(follow_up, horizon))


def test_five_years_are_complete_after_five_times_365_days():
    assert FollowUp(np.array([1824.0, 1825]), np.array([0, 0])).lost_before(5 * 365.25).tolist() == [True, False]
