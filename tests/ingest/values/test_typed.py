from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckd_core.errors import Refused
from ckd_core.ingest.values.typed import as_typed, read_number

READ = {
    "4,5": 4.5,
    "4.5": 4.5,
    " 45 ": 45,
    ",5": 0.5,
    "4,": 4,
    "0,125": 0.125,
    "1,20": 1.2,
    "1,2000": 1.2,
    "−3": -3,
    "1 200": 1200,
    "1\u202f200,5": 1200.5,
    "1’200": 1200,
    "1,200.5": 1200.5,
    "1.200,5": 1200.5,
    "1,200,000": 1.2e6,
}


@pytest.mark.parametrize(("text", "value"), READ.items())
def test_a_comma_or_a_point_marks_the_decimals(text, value):
    assert read_number(text) == value


@pytest.mark.parametrize("text", ["1,200", "1.200"])
def test_what_could_be_thousands_or_decimals_is_asked_unless_it_is_a_count(text):
    with pytest.raises(Refused, match=r"could be 1200 or 1\.2\. "):
        read_number(text, 0, 100)
    assert read_number(text, whole=True) == 1200


@pytest.mark.parametrize("text", ["4,5,6", "4 5", "1,200,5", "<3", "45 mg", "nan", "inf", "1e3", "1_0", ".", "9" * 400])
def test_nothing_is_dropped_to_make_a_number(text):
    with pytest.raises(Refused, match="is not a number"):
        read_number(text)


@pytest.mark.parametrize("text", ["4,5", "61", "0"])
def test_a_count_outside_its_limits_is_refused_with_them(text):
    with pytest.raises(Refused, match="a whole number from 1 to 60"):
        read_number(text, 1, 60, whole=True)


@given(st.integers(0, 10**9), st.integers(0, 5))
def test_what_a_field_shows_can_be_typed_again(digits, places):
    assert read_number(as_typed(digits / 10**places)) == digits / 10**places


def test_no_page_uses_the_browsers_own_number_field_which_drops_a_comma():
    pages = Path(__file__).parents[3] / "pages"
    assert [each.name for each in pages.rglob("*.py") if "number_input(" in each.read_text()] == []
