"""The live figures and the goals, against plain loops over the patients."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_curve
from statsmodels.stats.proportion import proportion_confint

from ckd_core.errors import Refused
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.studies.horizons import FIVE_YEARS, OVERALL, TWO_YEARS, Horizon
from ckd_core.tiers import goals
from ckd_core.tiers.consequences import consequences
from ckd_core.tiers.policy import Cutoffs, from_percent
from ckd_core.tiers.site_policy import Policy, moves, workload
from ckd_core.tiers.summary import TierBasis

seeded = settings(derandomize=True, deadline=None, max_examples=60)
PERCENTS = (0.7, 3, 5, 7, 14, 29, 57, 58)
AWKWARD = [0.007, 0.03, 0.05, 0.07, 0.14, 0.29, 0.57, 0.58]
risks = st.sampled_from([*AWKWARD, *np.nextafter(AWKWARD, 0), 0.001, 0.9])
maybe = risks | st.just(math.nan)


def basis(risk, events, horizon=OVERALL):
    return TierBasis.build(np.array(risk), FollowUp.yes_no(np.array(events)), horizon)


@seeded
@given(st.lists(st.tuples(risks, st.booleans()), min_size=1, max_size=40), st.sampled_from(range(len(PERCENTS))))
def test_consequences_equal_a_count_of_the_patients(patients, which):
    cutoff = AWKWARD[which]
    found = consequences(basis(*zip(*patients, strict=True)), from_percent(PERCENTS[which]))
    caught, alarms, missed = (
        sum((risk >= cutoff, event) == kind for risk, event in patients) for kind in ((1, 1), (1, 0), (0, 1))
    )
    values = [each.value if each else 0 for each in (found.caught, found.false_alarms, found.missed, found.net_benefit)]
    assert found.flagged == caught + alarms
    assert values == pytest.approx([caught, alarms, missed, (caught - alarms * cutoff / (1 - cutoff)) / len(patients)])
    if caught:
        assert found.needed_to_review.value == pytest.approx((caught + alarms) / caught)
        assert (found.sensitivity.low, found.sensitivity.high) == pytest.approx(
            proportion_confint(caught, caught + missed, method="wilson")
        )
        assert (found.ppv.low, found.ppv.high) == pytest.approx(
            proportion_confint(caught, caught + alarms, method="wilson")
        )


def test_cases_caught_allow_for_loss_to_follow_up():
    # Of four flagged, one is lost first and one of the other three has the outcome: a third of four.
    follow_up = FollowUp(np.array([10.0, 20, 900, 900, 900]), np.array([0, 1, 0, 0, 0]))
    found = consequences(TierBasis.build(np.array([0.5, 0.5, 0.5, 0.5, 0.1]), follow_up, TWO_YEARS), 0.5)
    assert (found.caught.value, found.false_alarms.value) == pytest.approx((4 / 3, 8 / 3))


@seeded
@given(
    st.lists(st.tuples(maybe, maybe, st.booleans()), min_size=1, max_size=60),
    st.integers(1, 5),
    st.integers(1, 6),
    st.booleans(),
)
def test_a_capacity_goal_is_never_exceeded_nor_needlessly_strict(patients, places, months, dated):
    now, earlier, referable = map(np.array, zip(*patients, strict=True))

    def needed(cutoff):
        waiting = [then for risk, then, open_ in patients if open_ and risk >= cutoff]
        return len(waiting) + months * dated * (sum(not then >= cutoff for then in waiting) / 3)

    cutoff = goals.for_capacity(goals.Queue.of(now, earlier if dated else None, 3, referable), places, months)
    assert all(needed(step) <= places * months for step in goals.STEPS[cutoff <= goals.STEPS])
    assert cutoff == goals.STEPS[0] or needed(goals.STEPS[cutoff > goals.STEPS][-1]) > places * months


@seeded
@given(st.lists(st.tuples(risks, st.booleans()), min_size=2, max_size=100), st.sampled_from([5, 29, 58, 80]))
def test_the_top_share_is_not_exceeded_and_the_share_to_catch_is_reached(patients, percent):
    risk, events = map(np.array, zip(*patients, strict=True))
    few_enough = (step for step in goals.STEPS if 100 * np.sum(risk >= step) <= percent * len(risk))
    assert goals.for_top_share(risk, from_percent(percent)) == next(few_enough)
    if events.any():
        cutoff = goals.for_sensitivity(basis(risk, events), from_percent(percent))
        higher = goals.STEPS[cutoff < goals.STEPS][0]
        assert 100 * np.sum(risk[events] >= cutoff) >= percent * events.sum() > 100 * np.sum(risk[events] >= higher)


def test_presets_fit_the_question_and_youden_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    risk = random.integers(10, 90, 2000) / 100
    events = random.random(2000) < risk
    false, true, thresholds = roc_curve(events, risk)
    assert [each.values for each in goals.presets("kidney failure", basis(risk, events)).values()] == [
        (thresholds[np.argmax(true - false)],)
    ]
    for outcome, horizon, expected in (
        ("kidney failure", FIVE_YEARS, [(0.03, 0.05)]),
        ("kidney failure", Horizon(36), []),
        ("CKD onset", TWO_YEARS, []),
    ):
        assert [
            each.values for each in goals.presets(outcome, TierBasis.build(risk, None, horizon)).values()
        ] == expected


@seeded
@given(
    st.lists(
        st.tuples(maybe, st.sampled_from(["A", "B", None]), st.sampled_from(["x", "y", None])), min_size=1, max_size=40
    )
)
def test_a_providers_cutoffs_come_before_the_clinics_and_moves_add_up(rows):
    patients = pd.DataFrame(rows, columns=["risk", "clinic", "provider"])
    before = Policy(Cutoffs.of([0.03, 0.05]))
    after = before.with_local("provider", "x", (0.29, 0.58)).with_local("clinic", "A", (0.07, 0.14))
    own = [
        (0.29, 0.58) if provider == "x" else (0.07, 0.14) if clinic == "A" else (0.03, 0.05)
        for _, clinic, provider in rows
    ]
    expected = [
        -1 if math.isnan(risk) else sum(risk >= cutoff for cutoff in cutoffs)
        for (risk, *_), cutoffs in zip(rows, own, strict=True)
    ]
    old, new = (policy.assign(patients["risk"].to_numpy(), patients) for policy in (before, after))
    assert new.tolist() == expected
    assert [cutoffs.values for cutoffs, _ in after.applied_to(patients)] == own
    table = moves(old, before.cutoffs.names, new, after.cutoffs.names)
    assert (table.loc["High", "Low"], table.to_numpy().sum()) == (np.sum((old == 2) & (new == 0)), len(rows))
    assert workload(patients["provider"], old == 2, new == 2).sum().tolist() == [
        len(rows),
        np.sum(old == 2),
        expected.count(2),
    ]


@pytest.mark.parametrize(
    ("values", "reason"),
    [((0.2, 0.1), "cross"), ((0.1, 0.1), "both 10%"), ((0.1, 1.0), "below 100%"), ((0.1,), "2 tiers")],
)
def test_a_clinics_bad_cutoffs_are_refused_with_the_reason(values, reason):
    with pytest.raises(Refused, match=reason):
        Policy(Cutoffs.of([0.03, 0.05])).with_local("clinic", "A", values)


def test_lower_cutoffs_make_way_for_a_goal_and_for_more_tiers():
    usual = Cutoffs.of([0.03, 0.05])
    assert [goals.with_top(usual, top).values for top in (0.2, 0.03)] == [(0.03, 0.2), (0.015, 0.03)]
    assert [goals.with_tiers(usual, count).values for count in (2, 5)] == [(0.05,), (0.0075, 0.015, 0.03, 0.05)]
