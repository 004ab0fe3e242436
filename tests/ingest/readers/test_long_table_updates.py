"""A laboratory's dumps, one after another, give what one import of them does."""

from datetime import date

import pytest

from tests.ingest.extracts import Series

WITH_DEATHS = "patient_id,birth_date,sex,death_date,date,test,value\n"
WITH_AGES = "patient_id,age,sex,date,test,value\n"
OTHER = "B,1950-01-01,F,,2024-01-30,eGFR,50\n"


@pytest.fixture(params=["in order", "in reverse", "together"])
def load(request, tmp_path):
    def loaded(*dumps):
        series, files = Series(tmp_path), [{f"dump{number}": dump} for number, dump in enumerate(dumps)]
        if request.param == "together":
            return series.take({name: dump for each in files for name, dump in each.items()})
        return [series.take(each) for each in (files if request.param == "in order" else files[::-1])][-1]

    return loaded


def of_a(version, column):
    return version.query(f"SELECT {column} FROM patients WHERE patient_id = 'A'")[0][0]


@pytest.mark.parametrize(("died", "now"), [("", None), ("2024-03-20", date(2024, 3, 20))])
def test_a_newer_dump_corrects_a_death_and_the_results_return(load, died, now):
    version = load(
        f"{WITH_DEATHS}A,1950-01-01,F,2023-01-20,2024-01-05,eGFR,30\n{OTHER}",
        f"{WITH_DEATHS}A,1950-01-01,F,{died},2024-03-05,Potassium,6.9\n",
    )
    assert of_a(version, "death_date") == now
    assert version.query("SELECT value FROM measurements WHERE person = 0 ORDER BY date") == [(30,), (6.9,)]


def test_a_death_stands_without_a_result_after_it(load):
    version = load(
        f"{WITH_DEATHS}A,1950-01-01,F,2024-01-20,2024-01-05,eGFR,30\n{OTHER}",
        f"{WITH_DEATHS}A,1950-01-01,F,,2024-01-06,eGFR,29\nB,1950-01-01,F,,2024-03-05,eGFR,48\n",
    )
    assert of_a(version, "death_date") == date(2024, 1, 20)


def test_a_newer_dump_corrects_a_birth_date_and_a_sex(load):
    version = load(
        f"{WITH_DEATHS}A,1905-01-01,F,,2024-01-05,eGFR,30\n{OTHER}",
        f"{WITH_DEATHS}A,1950-01-01,M,,2024-03-05,eGFR,29\n",
    )
    assert (of_a(version, "birth_date"), of_a(version, "male")) == (date(1950, 1, 1), 1)


def test_a_birth_date_is_estimated_from_all_the_ages(load):
    version = load(f"{WITH_AGES}A,70,F,2024-03-01,eGFR,30\n", f"{WITH_AGES}A,71,F,2024-03-11,eGFR,29\n")
    assert date(1953, 3, 1) < of_a(version, "birth_date") <= date(1953, 3, 11)


def test_a_corrected_age_is_not_averaged_with_the_slip(tmp_path):
    series = Series(tmp_path)
    for day, age in (("03-01", 7), ("03-01", 77), ("04-01", 77)):
        version = series.take({"dump": f"{WITH_AGES}A,{age},F,2024-{day},eGFR,30\n"})
    assert of_a(version, "year(birth_date)") == 1946


def test_a_dump_with_ages_replaces_no_known_birth_date_and_undoes_no_death(tmp_path):
    series = Series(tmp_path)
    series.take({"dump": f"{WITH_AGES}A,70,F,2024-01-05,eGFR,30\n"})
    series.take({"patients": "patient_id,birth_date,sex,death_date\nA,1953-02-03,F,2024-01-20\n"})
    version = series.take({"dump": f"{WITH_AGES}A,71,F,2024-03-05,eGFR,29\n"})
    assert (of_a(version, "birth_date"), of_a(version, "death_date")) == (date(1953, 2, 3), date(2024, 1, 20))


def test_results_with_no_details_bring_their_new_patients(load):
    header = "patient_id,date,test,value\n"
    version = load(f"{header}A,2024-01-05,eGFR,30\n", f"{header}B,2024-02-05,Potassium,6.9\n")
    assert version.query("SELECT person, value FROM measurements") == [(0, 30), (1, 6.9)]
