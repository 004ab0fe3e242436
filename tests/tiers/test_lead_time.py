import numpy as np
import pytest

from ckd_core.statistics.follow_up import FollowUp
from ckd_core.studies.horizons import OVERALL, Horizon
from ckd_core.tiers.lead_time import lead_time, times_by_tier
from ckd_core.tiers.policy import Cutoffs

YEAR, CUTOFFS = Horizon(12), Cutoffs.of([0.05])


def cohort(*runs):
    """From (patients, risk, days, status)."""
    risk, days, status = np.repeat([run[1:] for run in runs], [run[0] for run in runs], axis=0).T
    return risk, FollowUp(days, status.astype(int))


def test_late_outcomes_stand_in_for_those_hidden_by_loss():
    # Half of the 40 left on day 100 are lost, so the 8 outcomes on day 200 count as 16, beside 10 on day 20.
    risk, follow_up = cohort((10, 0.05, 20, 1), (20, 0.1, 100, 0), (8, 0.1, 200, 1), (12, 0.1, 400, 1), (9, 0, 5, 1))
    lead = lead_time(risk, follow_up, YEAR, CUTOFFS)
    assert (lead.patients, lead.events, lead.median_days, lead.quartile_days) == (50, 18, 200, (20, 200))
    assert lead.share_6_months_ahead == pytest.approx(16 / 26)
    assert [(period.from_month, period.events) for period in lead.periods if period.events] == [(0, 10), (6, 8)]
    assert sum(period.share for period in lead.periods[6:]) == pytest.approx(16 / 26)
    assert lead_time(risk, follow_up, Horizon(6), CUTOFFS).share_6_months_ahead is None


def test_there_is_no_lead_time_with_few_outcomes_short_follow_up_or_no_times():
    assert lead_time(*cohort((9, 0.1, 20, 1), (20, 0.1, 365, 0)), YEAR, CUTOFFS) is None
    assert lead_time(*cohort((20, 0.1, 20, 1), (20, 0.1, 100, 0)), YEAR, CUTOFFS) is None
    assert lead_time(np.full(20, 0.1), FollowUp.yes_no(np.ones(20, dtype=bool)), OVERALL, CUTOFFS) is None


def test_kruskal_wallis_ties_the_spared_and_the_dead_last_and_leaves_out_the_lost():
    risk, follow_up = cohort((10, 0.1, 20, 1), (5, 0.1, 5, 2), (5, 0.1, 900, 1), (20, 0, 365, 0), (7, 0, 30, 0))
    times = times_by_tier(risk, follow_up, YEAR, CUTOFFS)
    # Ranks are 5.5 and 25.5, so the tiers' rank sums are 310 and 510.
    statistic = (12 / (40 * 41) * (310**2 + 510**2) / 20 - 3 * 41) / (1 - (990 + 26_970) / 63_960)
    assert (times.compared, times.lost, times.test.degrees) == (40, 7, 1)
    assert times.test.statistic == pytest.approx(statistic)
