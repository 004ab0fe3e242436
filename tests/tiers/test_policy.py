import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ckd_core.errors import Refused
from ckd_core.studies.horizons import FIVE_YEARS, OVERALL, TWO_YEARS
from ckd_core.tiers.policy import Cutoffs, default_cutoffs, from_percent, percent, to_percent

KDIGO = Cutoffs.of([0.03, 0.05])


def test_a_risk_equal_to_a_cutoff_is_in_the_higher_tier():
    assert KDIGO.assign(np.array([0, 0.0299, 0.03, 0.05, 1, np.nan])).tolist() == [0, 0, 1, 2, 2, -1]
    assert KDIGO.names == ("Low", "Intermediate", "High")
    assert KDIGO.ranges == ("under 3%", "3% to under 5%", "5% or more")


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ([0.4, 0.1], "cross: 40% comes before 10%"),
        ([0.05, 0.05], "both 5%"),
        ([np.nan], "not a number"),
        ([0], "0% is not"),
        ([1], "100% is not"),
        ([], "1 to 4 cutoffs"),
        ([0.1, 0.2, 0.3, 0.4, 0.5], "1 to 4 cutoffs"),
    ],
)
def test_bad_cutoffs_are_refused_with_the_reason(values, reason):
    with pytest.raises(Refused, match=reason):
        Cutoffs.of(values)


@pytest.mark.parametrize("names", [("Low",), ("Low", " "), ("Low", "low")])
def test_each_tier_needs_a_name_of_its_own(names):
    with pytest.raises(Refused, match="name"):
        Cutoffs((0.1,), names)


def test_typed_percentages_are_exact_both_ways():
    for tenths in range(1, 1000):
        assert from_percent(tenths / 10) == tenths / 1000
        assert to_percent(tenths / 1000) == tenths / 10


def test_risks_are_written_to_about_two_figures():
    risks = [0.1234, 0.0341, 0.0042, 0.00001, 0.995, 0.0996, 0.00996, 0, 1, np.nan]
    expected = ["12%", "3.4%", "0.42%", "<0.01%", ">99%", "10%", "1.0%", "0%", "100%", "–"]
    assert [percent(risk) for risk in risks] == expected


def test_digits_are_added_only_where_rounding_would_cross_a_cutoff():
    risks = [0.0341, 0.0496, 0.05, np.nextafter(0.05, 0), 0.00001]
    assert [KDIGO.percent(risk) for risk in risks] == ["3.4%", "4.96%", "5.0%", "4.999%", "<0.01%"]
    assert Cutoffs.of([0.122]).percent(0.123) == "12.3%"


@settings(deadline=None)
@given(st.integers(1, 99_999), st.floats(-0.01, 0.01))
def test_a_shown_risk_is_in_the_tier_of_the_true_one(cutoff, gap):
    cutoffs = Cutoffs.of([cutoff / 100_000])
    risk = min(cutoffs.values[0] * (1 + gap), 1)
    shown = cutoffs.percent(risk)
    reads_as = {"<0.01%": 0.0, ">99%": 1.0}[shown] if shown[0] in "<>" else from_percent(float(shown[:-1]))
    assert (reads_as >= cutoffs.values[0]) == (risk >= cutoffs.values[0])


def test_defaults_are_kdigos_for_kidney_failure_and_else_follow_the_overall_risk():
    assert default_cutoffs("Kidney failure", FIVE_YEARS, 0.3) == KDIGO
    assert default_cutoffs("kidney failure", TWO_YEARS, None).values == (0.1, 0.4)
    assert default_cutoffs("CKD onset", FIVE_YEARS, 0.09).values == (0.1, 0.25)


@given(st.none() | st.just(np.nan) | st.floats(0, 1))
def test_defaults_are_always_three_valid_tiers(overall):
    assert len(default_cutoffs("kidney failure", OVERALL, overall).names) == 3
