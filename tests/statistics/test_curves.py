import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lifelines import AalenJohansenFitter, KaplanMeierFitter
from lifelines.statistics import multivariate_logrank_test

from ckd_core.statistics.curves import Timeline, aalen_johansen, kaplan_meier, log_rank, risk_at
from ckd_core.statistics.follow_up import FollowUp

ROWS = st.lists(st.tuples(st.integers(0, 8), st.integers(0, 2), st.integers(0, 3)), min_size=1)


def timeline(days, status):
    return Timeline.of(FollowUp(np.array(days, float), np.array(status)))


def tied_cohort():
    random = np.random.default_rng(1)
    return random.integers(1, 40, 400), random.integers(0, 3, 400), random.integers(0, 3, 400)


def test_a_hand_worked_cohort_with_ties():
    counts = timeline([1, 1, 1, 2, 2, 3], [1, 2, 0, 1, 0, 0]).count_all()
    assert kaplan_meier(counts).risk == pytest.approx([1 / 6, 1 - 5 / 6 * 2 / 3, 4 / 9])
    incidence = aalen_johansen(counts)
    assert incidence.risk == pytest.approx([1 / 6, 1 / 6 + 4 / 6 / 3, 7 / 18])
    second = (2 / 9) ** 2 * 2 / 24 + 5 / 216 + (2 / 3) ** 2 * 2 / 27 - 2 * (2 / 9) / 36
    assert incidence.variance == pytest.approx([5 / 216, second, second])
    assert counts.at_risk_on(np.array([0, 1, 2, 3.25, 4])).tolist() == [6, 6, 3, 1, 0]


def test_kaplan_meier_and_its_bands_match_lifelines():
    days, status, _ = tied_cohort()
    ours = kaplan_meier(timeline(days, status).count_all())
    theirs = KaplanMeierFitter().fit(days, status == 1, timeline=ours.days)
    assert ours.risk == pytest.approx(theirs.cumulative_density_.to_numpy().ravel())
    assert np.c_[ours.high, ours.low] == pytest.approx(1 - theirs.confidence_interval_.to_numpy())


def test_aalen_johansen_and_its_variance_match_lifelines():
    # lifelines jitters tied times, so these have none.
    days, status = np.random.default_rng(2).permutation(400) + 1.0, tied_cohort()[1]
    ours = aalen_johansen(timeline(days, status).count_all())
    theirs = AalenJohansenFitter().fit(days, status, event_of_interest=1)
    assert ours.risk == pytest.approx(theirs.cumulative_density_.loc[ours.days].to_numpy().ravel())
    assert ours.variance[:-1] == pytest.approx(theirs.variance_.loc[ours.days].to_numpy()[:-1])


def test_log_rank_matches_lifelines_and_leaves_out_empty_groups():
    days, status, group = tied_cohort()
    ours = log_rank(timeline(days, status).count(2 * group, 6))
    theirs = multivariate_logrank_test(days, group, status == 1)
    assert (ours.statistic, ours.degrees, ours.p_value) == pytest.approx((theirs.test_statistic, 2, theirs.p_value))


@pytest.mark.parametrize(
    ("days", "status", "group"),
    [([1, 2], [0, 2], [0, 1]), ([1, 2], [1, 1], [0, 0]), ([1, 1], [1, 1], [0, 1])],
)
def test_there_is_no_log_rank_test_with_nothing_to_compare(days, status, group):
    assert log_rank(timeline(days, status).count(np.array(group), 2)) is None


def test_no_events_still_leave_an_interval():
    estimate = risk_at(timeline([9] * 10, [0] * 10).count_all(), 5)
    assert (estimate.risk, estimate.low, estimate.high) == pytest.approx((0, 0, 0.2775), abs=1e-4)


def test_a_risk_is_given_only_where_follow_up_tells_it():
    assert risk_at(timeline([1, 2], [1, 0]).count_all(), 5, cohort_reaches_horizon=True) is None
    assert risk_at(timeline([1, 2], [1, 2]).count_all(), 5).risk == 0.5
    ends_in_events = timeline([1, 2, 3], [0, 2, 1]).count_all()
    assert risk_at(ends_in_events, 5) is None
    assert risk_at(ends_in_events, 5, cohort_reaches_horizon=True).risk == 0.5


@settings(deadline=None)
@given(ROWS)
def test_curves_rise_inside_their_bands_and_competing_death_only_lowers_them(rows):
    days, status, group = np.array(rows).T
    groups = timeline(days, status).count(group, 4)
    for number, counts in enumerate(groups):
        naive, competing = kaplan_meier(counts), aalen_johansen(counts)
        alone = timeline(days[group == number], status[group == number].astype(int)).count_all()
        assert competing.risk == pytest.approx(aalen_johansen(alone).risk)
        assert np.all(competing.risk <= naive.risk + 1e-12)
        for curve in (naive, competing):
            assert np.all(np.diff(curve.risk) >= 0)
            assert np.all((curve.low >= 0) & (curve.low <= curve.risk + 1e-12))
            assert np.all((curve.high <= 1) & (curve.high >= curve.risk - 1e-12))
    test = log_rank(groups)
    assert test is None or 0 <= test.p_value <= 1


@settings(deadline=None)
@given(ROWS)
def test_without_deaths_the_two_curves_are_one(rows):
    days, status, _ = np.array(rows).T
    counts = timeline(days, status % 2).count_all()
    for part in ("risk", "variance", "low", "high"):
        assert getattr(aalen_johansen(counts), part) == pytest.approx(getattr(kaplan_meier(counts), part))
