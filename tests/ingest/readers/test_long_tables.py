"""One long table of visits or lab results, dated or timed from baseline."""

from datetime import date
from math import exp, log

import pandas as pd
import pytest

from ckd_core.cohorts.source import Source
from ckd_core.errors import Refused
from ckd_core.ingest.importing import import_files
from ckd_core.ingest.proposal import Answers
from ckd_core.records.dataset import Dataset, Shape
from ckd_core.statistics.follow_up import Status
from ckd_core.studies.files import load_study
from tests.cohorts.whole import past_cohort

VISITS = (
    "MRN,Visit date,Age,Sex,eGFR,ACR (mg/mmol)\n"
    "A,2020-01-10,70,F,40,10\nB,2020-02-01,60,M,>60,NA\nA,2021-01-10,71,F,30,20\nB,2021-03-01,61,M,50,\n"
)
RESULTS = (
    "MRN,Name,Age,Sex,Collected,Test,Result,Units\n"
    "A,Ann,70,F,2020-01-10,eGFR,40,\nA,Ann,70,F,2020-01-10,Urine ACR,10,mg/mmol\nB,Bo,60,M,2020-02-01,eGFR,>60,\n"
    "A,Ann,71,F,2021-01-10,eGFR,30,\nA,Ann,71,F,2021-01-10,Urine ACR,176.8,mg/g\nB,Bo,61,M,2021-03-01,eGFR,50,\n"
)
MEASURED = "SELECT person, date::TEXT, measure, round(value, 3), bound FROM measurements"
EXPECTED = [
    (0, "2020-01-10", "acr_mg_g", 88.4, 0),
    (0, "2020-01-10", "egfr", 40, 0),
    (0, "2021-01-10", "acr_mg_g", 176.8, 0),
    (0, "2021-01-10", "egfr", 30, 0),
    (1, "2020-02-01", "egfr", 60, 1),
    (1, "2021-03-01", "egfr", 50, 0),
]
FAILURES = "SELECT patient_id, date - DATE '2000-01-01' FROM events WHERE code = 'N186'"


def timed(header, *times):
    rows = [f"{patient},{time},{40 - at}\n" for patient in "AB" for at, time in enumerate(times)]
    return f"id,{header},egfr\n" + "".join(rows)


def days(result):
    return [day for (day,) in result.query("SELECT date - DATE '2000-01-01' FROM measurements WHERE person = 0")]


@pytest.mark.parametrize("table", [VISITS, RESULTS], ids=["visits", "results"])
def test_a_row_a_visit_and_a_row_a_result_give_the_same_records(imported, table):
    result = imported(table)
    assert (result.query(MEASURED), result.set_aside) == (EXPECTED, [])
    assert result.query("SELECT male, birth_date FROM patients")[0] == (0, date(1949, 7, 12))
    assert not result.dataset.contents.own_calendars
    assert "enrollment" not in result.dataset.contents.kinds


@pytest.mark.parametrize(
    "table",
    [
        timed("Months since baseline", 0, 6, 12),
        timed("time (years)", 0, 0.5, 1),
        timed("study_day", 0, 183, 365),
        timed("Visit", "Baseline", "Month 6", "1 year"),
        timed("Time", "eGFR(0M)", "eGFR(6M)", "eGFR(12M)"),
    ],
)
def test_a_times_unit_comes_from_its_header_or_its_cell(imported, table):
    result = imported(table)
    assert days(result) == [0, 183, 365]
    assert result.dataset.contents.own_calendars
    assert "every baseline is placed on 1 January 2000" in result.notes


def test_a_time_with_no_unit_is_asked(imported):
    with pytest.raises(Refused, match="--answer time_unit=weeks"):
        imported(timed("time", 0, 2))
    assert days(imported(timed("time", 0, 2), time_unit="weeks")) == [0, 14]


@pytest.mark.parametrize("table", [timed("visit", 1, 2), timed("year", 2019, 2020)])
def test_visit_numbers_and_calendar_years_are_no_times_from_baseline(proposed, table):
    assert "gives no row a date or a time from baseline" in proposed(table).problems[0]


def test_an_index_date_puts_times_on_the_calendar(imported):
    result = imported("id,index_date,day,egfr\nA,2020-01-01,0,40\nA,,31,30\n")
    assert result.query("SELECT date::TEXT FROM measurements") == [("2020-01-01",), ("2020-02-01",)]
    assert not result.dataset.contents.own_calendars


def test_an_age_that_stands_still_over_dated_years_is_asked_about(proposed, imported):
    table = "id,date,age,egfr\nA,2015-07-02,70,40\nA,2020-07-02,70,30\n"
    assert [question.key for question in proposed(table).questions] == ["age_timing"]
    assert imported(table, age_timing="last").query("SELECT birth_date FROM patients") == [(date(1950, 1, 1),)]


@pytest.mark.parametrize(
    ("header", "cells", "day"),
    [("esrd", "011", 100), ("esrd", "111", 200), ("on_dialysis", "111", 0), ("followup_days,esrd", ["250,1"] * 3, 250)],
)
def test_kidney_failure_is_dated_by_follow_up_else_where_its_flag_turns_on_else_last(imported, header, cells, day):
    rows = "".join(f"A,{100 * at},{30 - at},{cell}\n" for at, cell in enumerate(cells))
    assert imported(f"id,day,egfr,{header}\n{rows}").query(FAILURES) == [("A", day)]


def test_outcomes_and_the_end_of_follow_up_reach_the_cohort(imported):
    courses = {"A": "500,Dialysis", "B": "600,Died", "C": "450,Censored", "D": "900,Censored"}
    rows = [f"{who},{day},70,F,{40 - day / 100},{course}\n" for who, course in courses.items() for day in (0, 300)]
    result = imported("id,day,age,sex,egfr,followup_days,status\n" + "".join(rows) + "D,900,70,F,20,900,Censored\n")
    with Source(result.dataset, date(2003, 1, 1)) as source:
        follow_up = past_cohort(source, load_study("kidney-failure").on(date(2000, 12, 31))).follow_up
    assert follow_up.days.tolist() == [135, 235, 85, 535]
    assert follow_up.status.tolist() == [Status.EVENT, Status.DEATH, Status.CENSORED, Status.CENSORED]


def test_dated_outcomes_are_read_beside_dated_visits(imported):
    result = imported(
        "id,date,egfr,RRT date,Date of death\nA,2000-01-01,20,2000-03-01,2000-04-01\nA,2000-02-01,10,2000-03-01,\n"
    )
    assert result.query(FAILURES) == [("A", 60)]
    assert result.query("SELECT death_date FROM patients") == [(date(2000, 4, 1),)]


def test_flags_codes_and_other_columns_count_only_from_their_own_visit(imported):
    result = imported(
        "id,date,egfr,diabetes,statin,dx1,BUN (mg/dL),O'score,mood,cause,provider,type\n"
        "A,2021-01-01,30,yes,1,N18.4,30,7,low,IgA,New,inpatient\nA,2020-01-01,40,no,0,,30,5,good,IgA,Old,office\n"
    )
    assert sorted(result.query("SELECT year(date), code FROM events WHERE kind IN ('diagnosis', 'medication')")) == [
        (2021, "C10AA"),
        (2021, "E14"),
        (2021, "N184"),
    ]
    assert result.query("SELECT value FROM events WHERE name = 'O''score'") == [(5,), (7,)]
    assert result.query("SELECT inpatient FROM measurements WHERE measure LIKE 'urea%'") == [(False,), (True,)]
    assert [extra.header for extra in result.dataset.contents.extra_columns] == ["cause"]
    assert result.query("SELECT provider FROM patients") == [("New",)]
    assert 'Column "mood": not used' in result.notes


def test_every_row_that_is_not_used_is_listed(imported):
    result = imported(
        VISITS + "A,2020-01-10,70,F,40,10\n,2020-01-10,70,F,40,10\nA,,70,F,40,10\nB,2021-04-01,-6,M,900,\n"
    )
    assert result.query(MEASURED) == EXPECTED
    assert [(line, reason) for line, _, _, reason in result.set_aside] == [
        (6, "Repeats line 2"),
        (7, "Has no patient id"),
        (8, "Has no date"),
        (9, "Outside 0 to 120 years"),
        (9, "Outside 1 to 200 mL/min/1.73 m²"),
    ]


@pytest.mark.parametrize(
    ("table", "shape"),
    [
        ("id,egfr_date,egfr\nA,2020-01-01,40\nA,2020-02-01,45\nB,2020-01-01,30\nC,2020-01-01,20\n", Shape.BASELINE),
        ("id,egfr,date,dx\nA,40,2020-01-01,I10\nA,40,2020-02-01,N183\n", Shape.BASELINE),
        ("id,date,age,sex,dx1,dx2\nA,2020-01-01,70,F,I10,N183\nA,2021-01-01,71,F,I10,N184\n", Shape.DISCHARGES),
    ],
)
def test_a_repeated_patient_alone_makes_no_long_table(proposed, table, shape):
    assert proposed(table).shape is shape


def test_visits_may_come_in_a_file_a_year_beside_their_patients(imported):
    header = "id,date,egfr\n"
    result = imported(
        "id,birth_date,sex\nA,1950-01-01,F\nB,1960-01-01,M\n",
        header + "A,2020-01-01,40\nB,2020-01-01,50\n",
        header + "A,2021-01-01,30\nB,2021-01-01,45\n",
    )
    assert result.query("SELECT value FROM measurements") == [(40,), (30,), (50,), (45,)]
    assert result.query("SELECT year(birth_date), male FROM patients") == [(1950, 0), (1960, 1)]


def test_a_later_extract_adds_its_visits_and_its_new_patients(imported, saved, tmp_path_factory):
    later = VISITS.splitlines()[0] + "\nA,2021-09-01,72,F,25,30\nC,2021-09-01,50,M,55,1\n"
    folder = tmp_path_factory.mktemp("later")
    import_files(saved(later), Answers(), folder, earlier=imported(VISITS).dataset)
    assert (Dataset(folder).contents.patients, Dataset(folder).contents.measures["egfr"]) == (3, 6)


def test_timed_visits_get_kfre_risks_at_each_patients_last_visit(ckd, saved, tmp_path):
    (path,) = saved("id,month,age,sex,egfr,acr_mg_g\nA,0,70,F,40,100\nA,36,70,F,25,300\nB,0,60,M,35,50\nB,3,60,M,30,\n")
    assert ckd("import", path, "--name", "timed").status == 0
    scored = ckd("score", "timed", "--model", "kfre-4-north-america", "--out", tmp_path / "risks.csv")
    assert scored.status == 0, scored.err

    def by_hand(age, male, egfr, acr):
        terms = -0.2201 * (age / 10 - 7.036) + 0.2467 * (male - 0.5642) - 0.5567 * (egfr / 5 - 7.222)
        return 1 - 0.924 ** exp(terms + 0.451 * (log(acr) - 5.137))

    risks = pd.read_csv(tmp_path / "risks.csv").set_index("patient_id")["risk_5y"].to_dict()
    assert risks == pytest.approx({"A": by_hand(73, 0, 25, 300), "B": by_hand(60, 1, 30, 50)}, abs=1e-4)


def test_one_slip_in_a_flag_that_never_changes_makes_nobody_prevalent(imported):
    rows = "".join(f"{patient},0,30,{int(patient > 0)}\n{patient},100,20,1\n" for patient in range(12))
    assert {day for _, day in imported("id,day,egfr,esrd\n" + rows).query(FAILURES)} == {100}


def test_dialysis_in_hospital_alone_is_not_kidney_failure(imported):
    result = imported(
        "id,day,egfr,type,on_dialysis\nA,0,9,inpatient,1\nA,90,50,clinic,0\nB,0,9,inpatient,1\nB,90,8,clinic,1\n"
    )
    assert result.query(FAILURES) == [("B", 90)]
