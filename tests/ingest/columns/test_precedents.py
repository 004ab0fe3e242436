"""An extract is read as the earlier ones were, whatever columns it gains and however little its rows show."""

from datetime import date

import pytest

from ckd_core.errors import Refused
from tests.ingest.extracts import Series, roles_in, with_column

PATIENTS = "patient_id,birth_date,sex\nA,1950-02-03,F\nB,1951-02-03,M\n"
LIST = "MRN,age,sex,GFR,acr_mg_mmol\nA,60,F,30,10\n"
VISITS = "patient_id,{when},sex,GFR\nA,{0},F,30\nA,{1},F,28\nB,{0},M,50\nB,{1},M,48\n"
RESULTS = "patient_id,collected,analyte,result,unit\nA,2024-01-05,eGFR,30,\n"


@pytest.fixture
def series(tmp_path):
    return Series(tmp_path)


GAINS = {
    "a list": ({"list": LIST}, {"egfr": "90", "patient_id": "X", "UACR": "500", "male": "1"}),
    "a list of latest results": ({"list": LIST.replace("GFR", "Latest eGFR")}, {"status": "1"}),
    "a cohort timed by dates": (
        {"list": "id,egfr,index_date,event,end_date\nA,30,2020-01-01,0,2021-01-01\n"},
        {"time": "5", "esrd": "1", "dialysis": "1"},
    ),
    "discharges": ({"list": "hadm_id,dx1,dx2\n1,N18.3,I10\n"}, {"encounter_id": "9"}),
    "results": (
        {"list": RESULTS, "patients": PATIENTS},
        {"date": "2020-01-01", "value": "90", "name": "Ann", "egfr": "90", "id": "B"},
    ),
    "results alone": ({"list": RESULTS}, {"date": "2020-01-01", "value": "90", "test": "K", "egfr": "90"}),
    "diagnoses": ({"list": "patient_id,onset_date,code\nA,2024-01-05,N18.3\n", "patients": PATIENTS}, {"result": "1"}),
    "dated visits": (
        {"list": VISITS.format("2024-01-05", "2024-03-05", when="collected")},
        {"date": "2020-01-01", "egfr": "90"},
    ),
    "timed visits": ({"list": VISITS.format(0, 6, when="month")}, {"date": "2020-01-01", "day": "3"}),
    "MEDS": (
        {"list": "subject_id,time,code,numeric_value\n1,2024-03-13,LOINC/98979-8,40\n"},
        {"patient_id": "2"},
    ),
}


def stored(version):
    if version.dataset.patients_path.exists():
        return version.query("SELECT DISTINCT patient_id, date, kind, code, value FROM events ORDER BY ALL")
    if version.dataset.baseline_path.exists():
        return version.table.filter(regex="^(?!extra|on_krt)").to_dict("list")
    return version.events("encounter_id, code")


@pytest.mark.parametrize(("layout", "header"), [(name, header) for name, (_, new) in GAINS.items() for header in new])
def test_a_new_column_takes_no_role_from_another_then_or_later(series, layout, header):
    files, new = GAINS[layout]
    first = series.take(files)
    for _ in range(2):
        later = series.take(files | {"list": with_column(files["list"], header, new[header])})
        assert stored(later) == stored(first)
    assert roles_in(later).items() >= roles_in(first).items() or layout == "results alone"


def test_a_role_given_now_outranks_the_column_that_held_it(series):
    series.take({"list": LIST})
    assert series.take({"list": with_column(LIST, "new", "20")}, roles={"new": "egfr"})["egfr"] == [20]


def test_a_column_that_has_gone_or_is_blank_leaves_its_role_to_another(series):
    series.take({"list": LIST})
    assert series.take({"list": with_column(LIST.replace(",30,", ",,"), "egfr", "20")})["egfr"] == [20]
    assert series.take({"list": LIST.replace("GFR", "eGFR")})["egfr"] == [30]


def test_among_visits_a_column_that_lost_its_role_gives_no_results(series):
    table = with_column(VISITS.format("2024-01-05", "2024-03-05", when="date").replace("GFR", "GFR2"), "eGFR", "9")
    found = series.take({"visits": table}, roles={"GFR2": "egfr"}).query("SELECT value FROM measurements ORDER BY 1")
    assert found == [(28,), (30,), (48,), (50,)]


def test_a_month_with_one_visit_each_has_the_same_tests(series):
    series.take({"visits": "patient_id,month,egfr,urate\nA,0,30,5\nA,6,28,6\nB,0,50,7\nB,6,48,8\n"})
    later = series.take({"visits": "patient_id,month,egfr,urate\nA,12,26,9\n"})
    assert later.query("SELECT count(*) FROM events WHERE name = 'urate'") == [(5,)]


def results(*days):
    return {"labs": "patient_id,date,name,value\n" + "".join(f"A,{day},eGFR,30\n" for day in days)}


@pytest.mark.parametrize(("shown", "day"), [("25/01/2024", date(2024, 3, 4)), ("01/25/2024", date(2024, 4, 3))])
def test_ambiguous_dates_are_read_as_the_earlier_ones_showed(series, shown, day):
    series.take(results(shown) | {"patients": PATIENTS})
    series.take(results("2024-02-01"))
    later = series.take(results("04/03/2024"))
    assert later.events("date")[-1] == (day,) and "as the earlier extracts' rows show" in later.notes


def test_ambiguous_dates_are_asked_about_once_extracts_have_disagreed(series):
    series.take(results("25/01/2024") | {"patients": PATIENTS})
    series.take(results("02/25/2024"))
    with pytest.raises(Refused, match="Does the day or the month come first"):
        series.take(results("04/03/2024"))


def test_a_decimal_mark_is_the_one_that_the_column_showed_before(series):
    table = 'patient_id,age,acr_mg_g\nA,60,"{}"\n'
    series.take({"list": table.format("12,5")})
    assert series.take({"list": table.format("1.250")})["acr_mg_g"] == [1250]


@pytest.mark.parametrize("answer", ["hombre", "word2"])
def test_an_answer_about_two_words_serves_an_extract_with_only_one(series, answer):
    assert series.take({"list": "age,sex\n60,hombre\n61,mujer\n"}, sex_coding=answer)["male"] == [1, 0]
    assert [series.take({"list": f"age,sex\n60,{word}\n"})["male"] for word in ("mujer", "hombre")] == [[0], [1]]
