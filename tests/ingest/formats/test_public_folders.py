"""Public datasets import as whole folders, asking only what their files cannot say."""

import pandas as pd
import pytest

ROUTE_VISITS = "kidney_failure_data_preprocessed.csv"


@pytest.mark.parametrize(
    ("folder", "answers", "patients"),
    [
        ("uci-ckd", {}, 400),
        pytest.param("uk-primary-care", {"followup_unit": "years"}, 14_903, marks=pytest.mark.full),
        (
            "ckd-route",
            {"table": "ckd.csv", "sex_coding": "1m2f", "pcr_unit": "g/g", "dipstick_coding": "trace0"},
            1_138,
        ),
        ("ckd-route", {"table": ROUTE_VISITS, "sex_coding": "1m2f"}, 597),
        pytest.param("nhds-2010", {}, 0, marks=pytest.mark.full),
        pytest.param("synpuf-500", {}, 500, marks=pytest.mark.full),
    ],
)
def test_a_folder_imports_with_just_these_answers(shared, proposed, imported, folder, answers, patients):
    path = shared(f"data/{folder}")
    assert {question.key for question in proposed(path, **answers).questions} == set(answers)
    assert imported(path, **answers).report.patients == patients


def test_the_route_visits_keep_every_timed_result_age_and_outcome(shared, imported):
    path = shared(f"data/ckd-route/{ROUTE_VISITS}")
    rows, result = pd.read_csv(path), imported(path, sex_coding="1m2f")
    timed = rows[rows["Time"] != "eGFR(last visit)"]
    assert result.query("SELECT count(*), sum(value) FROM measurements") == [
        (2_957, pytest.approx(timed["eGFR"].sum()))
    ]
    assert [reason for *_, reason in result.set_aside] == ["Has no time from baseline"] * 431
    assert result.query("SELECT count(*) FROM events WHERE code = 'N186'") == [(162,)]
    ages = dict(
        result.query("SELECT patient_id::INTEGER, date_sub('year', birth_date, DATE '2000-01-01') FROM patients")
    )
    assert ages == rows[rows["Time"] == "eGFR(0M)"].set_index("ID")["AGE"].to_dict()
