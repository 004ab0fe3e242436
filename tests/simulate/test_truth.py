import numpy as np
import pandas as pd
import pytest

from ckd_core.simulate.members import LEAVING_PER_QUARTER

FIRST_CKD_CODE = """(
    SELECT patient_id, min(date) AS date FROM diagnoses WHERE code ^@ '585' OR code ^@ 'N18' GROUP BY 1
)"""


@pytest.mark.parametrize(
    ("risk", "outcome", "years", "from_years"),
    [
        ("ckd_code_1y", FIRST_CKD_CODE, 1, range(2012, 2021)),
        ("kidney_failure_2y", "kidney_failure", 2, range(2012, 2021, 2)),
        ("kidney_failure_5y", "kidney_failure", 5, (2012, 2017)),
    ],
    ids=["code", "failure-2y", "failure-5y"],
)
def test_true_risks_are_calibrated_against_what_happens(query, risk, outcome, years, from_years):
    rows = query(f"""
        SELECT {risk} AS risk, date_diff('quarter', risks.date, outcome.date) AS quarters
        FROM risks LEFT JOIN {outcome} outcome USING (patient_id)
        WHERE {risk} IS NOT NULL AND year(risks.date) IN {tuple(from_years)}
    """).astype(float)
    assert not (rows.quarters < 1).any()
    # An outcome is seen only in those who have not left the plan, which is by chance at a known rate.
    rows["observed"] = np.where(rows.quarters <= 4 * years, (1 - LEAVING_PER_QUARTER) ** -rows.quarters, 0)
    bands = rows.groupby(pd.cut(rows.risk, [0, 0.01, 0.05, 0.2, 1]), observed=True)[["risk", "observed"]].sum()
    print(f"{risk}: observed/expected {rows.observed.sum() / rows.risk.sum():.2f}")
    assert len(bands) == 4
    assert ((bands.observed - bands.risk).abs() < 3.3 * np.sqrt(bands.risk)).all()
    assert rows.observed.sum() == pytest.approx(rows.risk.sum(), rel=0.1)


def test_risks_cover_exactly_those_alive_and_enrolled_at_each_years_end(query):
    expected = query("""
        SELECT patient_id, make_date(year, 12, 31) AS date
        FROM patients JOIN enrollment USING (patient_id), range(2012, 2023) years(year)
        WHERE date BETWEEN start_date AND end_date AND date IS DISTINCT FROM death_date ORDER BY ALL
    """)
    pd.testing.assert_frame_equal(query("SELECT patient_id, date FROM risks ORDER BY ALL"), expected)


def test_a_risk_is_null_exactly_when_its_outcome_is_past(query):
    for risk, outcome in (("ckd_code_1y", FIRST_CKD_CODE), ("kidney_failure_5y", "kidney_failure")):
        assert query(f"""
            FROM risks LEFT JOIN {outcome} outcome USING (patient_id)
            WHERE year(risks.date) < 2022 AND ({risk} IS NULL) <> coalesce(outcome.date <= risks.date, false)
        """).empty


def test_the_first_esrd_code_falls_on_the_true_day_of_kidney_failure(query):
    days = query("""
        SELECT kidney_failure.date AS true_day, coded
        FROM kidney_failure JOIN enrollment USING (patient_id) LEFT JOIN (
            SELECT patient_id, min(date) AS coded FROM diagnoses WHERE code IN ('5856', 'N186') GROUP BY 1
        ) USING (patient_id)
        WHERE true_day BETWEEN start_date AND '2022-10-31' OR (true_day IS NULL AND coded IS NOT NULL)
    """)
    assert len(days) > 400
    assert (days.true_day == days.coded).all()


def test_one_or_two_in_a_hundred_get_a_first_ckd_code_each_year(query):
    yearly = query("SELECT avg(ckd_code_1y) AS risk FROM risks WHERE year(date) < 2021 GROUP BY date")
    assert yearly.risk.between(0.01, 0.02).all()
