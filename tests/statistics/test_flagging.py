from dataclasses import astuple

import numpy as np
import pytest

from ckd_core.statistics.flagging import Flagging
from ckd_core.statistics.follow_up import FollowUp


def test_rates_by_hand_where_a_risk_equal_to_the_cutoff_is_flagged():
    # The outcome on day 1 weighs 1; after the loss on day 2, the other five weigh 1.2 each.
    follow_up = FollowUp(np.array([1.0, 2, 3, 30, 4, 30, 30]), np.array([1, 0, 1, 0, 1, 0, 0]))
    flagging = Flagging.of(np.array([0.9, 0.8, 0.5, 0.5, 0.3, 0.2, 0.1]), follow_up, 20)
    caught, alarms, missed, cleared = 2.2, 1.2, 1.2, 2.4
    expected = (caught / 3.4, cleared / 3.6, caught / 3.4, cleared / 3.6, 4.4 / (4.4 + alarms + missed))
    assert astuple(flagging.at(0.5)) == pytest.approx(expected)
    assert astuple(flagging.at(0.3)) == pytest.approx((1, 2.4 / 3.6, 3.4 / 4.6, 1, 6.8 / 8))
