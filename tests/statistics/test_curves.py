import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lifelines import AalenJohansenFitter, KaplanMeierFitter
from lifelines.statistics import multivariate_logrank_test
from scipy.stats import chi2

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


def by_the_textbook(days, status):
    """Aalen-Johansen's risk, its delta-method variance and its log-log band, a time and a term at a time."""
    steps, risk, free = [], 0, 1
    for day in np.unique(days):
        at_risk, today = np.sum(days >= day), status[days == day]
        events, ended = np.sum(today == 1), np.sum(today > 0)
        risk += free * events / at_risk
        steps.append((risk, free, at_risk, events, ended))
        free *= 1 - ended / at_risk
        variance = sum(
            (risk - then) ** 2 * gone / (n * max(n - gone, 1))
            + before**2 * had * (n - had) / n**3
            - 2 * (risk - then) * before * had / n**2
            for then, before, n, had, gone in steps
        )
        ends = [risk, risk]
        if 0 < risk < 1 - 1e-9:
            error = np.sqrt(variance) / ((1 - risk) * -np.log(1 - risk))
            ends = 1 - (1 - risk) ** np.exp(np.array([-1.959964, 1.959964]) * error)
        yield risk, variance, *ends


@settings(deadline=None)
@given(ROWS)
def test_each_groups_curves_and_bands_are_the_textbooks(rows):
    days, status, group = np.array(rows).T
    groups = timeline(days, status).count(group, 4)
    for number, counts in enumerate(groups):
        naive, competing = kaplan_meier(counts), aalen_johansen(counts)
        assert np.all(competing.risk <= naive.risk + 1e-12)
        for curve, outcomes in ((naive, status % 2), (competing, status)):
            expected = np.reshape(list(by_the_textbook(days[group == number], outcomes[group == number])), (-1, 4))
            assert np.c_[curve.risk, curve.variance, curve.low, curve.high] == pytest.approx(expected, abs=1e-6)
            assert np.all(np.diff(curve.risk) >= 0)
            assert np.all((curve.low >= 0) & (curve.low <= curve.risk + 1e-12))
            assert np.all((curve.high <= 1) & (curve.high >= curve.risk - 1e-12))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(ROWS)
def test_log_rank_matches_lifelines_on_small_cohorts_with_many_ties(rows):
    days, status, group = np.array(rows).T
    ours = log_rank(timeline(days, status).count(group, 4))
    compared = days >= days[status == 1].min(initial=days.max() + 1)
    degrees = len(set(group[compared])) - 1
    if degrees < 1 or np.all((status[compared] == 1) & (days[compared] == days.max())):
        assert ours is None
    else:
        theirs = multivariate_logrank_test(days, group, status == 1).test_statistic
        expected = (theirs, degrees, chi2.sf(theirs, degrees))
        assert (ours.statistic, ours.degrees, ours.p_value) == pytest.approx(expected, abs=1e-6)


@settings(deadline=None)
@given(ROWS)
def test_without_deaths_the_two_curves_are_one(rows):
    days, status, _ = np.array(rows).T
    counts = timeline(days, status % 2).count_all()
    for part in ("risk", "variance", "low", "high"):
        assert getattr(aalen_johansen(counts), part) == pytest.approx(getattr(kaplan_meier(counts), part))
