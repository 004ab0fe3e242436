import pytest

from ckd_core.errors import Refused


def test_follow_up_takes_its_unit_from_the_header_else_asks(imported):
    assert imported("followup_months,event\n24,1\n0,0\n")["followup_days"] == [730.5, 0]
    with pytest.raises(Refused, match="--answer followup_unit=years"):
        imported("time,event\n2,1\n")
    assert imported(f"time,event\n{699 / 365.25},1\n", followup_unit="years")["followup_days"] == [699]


@pytest.mark.parametrize(
    "table",
    [
        "event,age\nyes,1\nNo,1\n",
        "event,age\nTRUE,1\nFALSE,1\n",
        "event,age\n1,1\n,1\n",
        "Event (1=no; 2=yes),age\n2,1\n1,1\n",
    ],
)
def test_an_outcome_is_read_however_it_says_yes(imported, table):
    result = imported(table)
    assert result["event"] == [1, 0]
    assert "followup_days" not in result.table


def test_which_status_is_death_is_asked_and_remembered_for_fewer_codes(proposed, imported):
    table = "followup_days,status\n9,0\n9,1\n9,2\n"
    assert [question.key for question in proposed(table).questions] == ["event_coding"]
    result = imported(table, event_coding="death1")
    assert (result["event"], result["death"]) == ([0, 0, 1], [0, 1, 0])
    assert imported("followup_days,status\n9,0\n9,1\n", event_coding="death1")["event"] == [0, 0]


def test_a_status_in_words_needs_no_question(imported):
    result = imported("followup_days,outcome\n9,Censored\n9,Dialysis\n9,Transplant\n9,Died\n")
    assert (result["event"], result["death"]) == ([0, 1, 1, 0], [0, 0, 0, 1])


def test_death_after_the_outcome_is_the_outcome_and_missing_stays_missing(imported):
    result = imported("followup_days,event,death\n9,1,1\n,0,1\n9,,0\n")
    assert (result["followup_days"], result["event"], result["death"]) == (
        [9, None, 9],
        [1, 0, None],
        [0, 1, 0],
    )


def test_dialysis_and_transplant_are_one_outcome(imported):
    assert imported("followup_days,dialysis,transplant\n9,1,0\n9,0,1\n9,0,0\n")["event"] == [1, 1, 0]


def test_dialysis_without_follow_up_may_be_the_present(proposed, imported):
    table = "egfr,dialysis\n8,yes\n40,no\n"
    assert [question.key for question in proposed(table).questions] == ["krt_timing"]
    result = imported(table, krt_timing="baseline")
    assert (result["on_krt"], result.dataset.contents.outcome) == ([1, 0], None)


def test_follow_up_is_computed_from_dates(imported):
    result = imported(
        "Index date,RRT date,Date of death,Last seen\n"
        "2020-01-01,2020-01-11,2020-02-01,2020-02-01\n"
        "2020-01-01,,2020-01-21,2020-01-05\n"
        "2020-01-01,,,2020-01-31\n"
        "2020-01-01,2019-01-01,,2020-01-31\n"
    )
    assert result["followup_days"] == [10, 20, 30, None]
    assert (result["event"], result["death"], result["on_krt"]) == ([1, 0, 0, 1], [0, 1, 0, 0], [0, 0, 0, 1])


def test_columns_from_the_future_are_flagged_extras(imported):
    result = imported("eGFR at 12 months,Last eGFR,RRT date,bun,age,event\n20,10,2021-01-01,30,70,1\n")
    flagged = {extra.header: extra.looks_like_future for extra in result.dataset.contents.extra_columns}
    assert flagged == {"eGFR at 12 months": True, "Last eGFR": True, "RRT date": True, "bun": False}
    assert "egfr" not in result.table


def test_the_latest_egfr_is_the_baseline_where_there_are_no_outcomes(imported):
    result = imported("Latest eGFR,Status\n20,Active\n30,Discharged\n")
    assert (result["egfr"], result.dataset.contents.outcome) == ([20, 30], None)


def test_outcome_columns_left_blank_are_no_outcome(imported):
    result = imported("egfr,followup_days,event,death\n20,,NA,\n")
    assert (list(result.table), result.dataset.contents.outcome) == (
        ["patient_id", "egfr", "egfr_source"],
        None,
    )


@pytest.mark.parametrize(
    ("header", "name"),
    [
        ("event", "kidney failure"),
        ("ESRD", "kidney failure"),
        ("CKD_Progression", "CKD progression"),
        ("Stroke", "stroke"),
    ],
)
def test_the_outcome_is_named_from_its_header(proposed, header, name):
    assert proposed(f"age,{header}\n70,1\n", roles={header: "event"}).outcome == name


def test_the_user_can_name_the_outcome(imported):
    assert imported("age,event\n70,1\n", outcome="CKD onset").dataset.contents.outcome == "CKD onset"
