import numpy as np
import pandas as pd
import pytest

from ckd_core.evaluation.characteristics import characteristics

FIRST = np.arange(40) < 20
PATIENTS = pd.DataFrame(
    {
        "age": np.arange(40.0, 80),
        "male": np.repeat([0.0, 1, 0, 1], [15, 5, 5, 15]),
        "race": ["White"] * 37 + ["Black", "Black", None],
        "egfr": [60.0] + [np.nan] * 39,
        "egfr_typed": [">60"] + [None] * 39,
        "cost": [1, 2, 3, 4, 5] + [np.nan] * 15 + [6, 7, 8, 9, 10] + [np.nan] * 15,
        "bmi": np.nan,
    }
)


def test_a_hand_worked_table():
    table = characteristics(PATIENTS, {"A": FIRST, "B": ~FIRST, "C": FIRST & ~FIRST}, p_values=True)
    assert list(table) == ["Characteristic", "A (n=20)", "B (n=20)", "C (n=0)", "P value"]
    rows = {label: cells for label, *cells in table.to_numpy()}
    assert rows["Aged 65 or more"][:3] == ["0 (0.0%)", "15 (75.0%)", "–"]
    # Every cell expects 10 and is 5 away, so chi-square is 10.
    assert rows["Female"] == ["15 (75.0%)", "5 (25.0%)", "–", "0.002"]
    # The rank sums are 15 and 40, so H = 12 / 110 × (45 + 320) − 33 = 6.82.
    assert rows["Cost of care in the past year"] == ["3 (2 to 4)", "8 (7 to 9)", "–", "0.009"]
    assert rows["Cost of care in the past year: not recorded"][0] == "15 (75.0%)"
    assert rows["Race: White"] == ["20 (100.0%)", "17 (89.5%)", "–", "too few"]
    assert rows["Race: not recorded"][1] == rows["eGFR: only a bound, taken at its limit"][0] == "1 (5.0%)"
    assert not any("Body mass" in label for label in rows)


def test_results_are_converted_to_si_units():
    patients = pd.DataFrame({"creatinine_mg_dl": [1.0], "acr_mg_g": 88.4, "hba1c_pct": 6.5, "weight_kg": 70})
    assert dict(characteristics(patients, {"All": np.ones(1, dtype=bool)}, si=True).to_numpy()) == {
        "Creatinine, µmol/L": "88.4 (88.4 to 88.4)",
        "Urine ACR, mg/mmol": "10 (10 to 10)",
        "HbA1c, mmol/mol": "47.5 (47.5 to 47.5)",
        "Weight, kg": "70 (70 to 70)",
    }


def test_overlapping_groups_are_described_but_never_tested():
    groups = {"Everyone": np.ones(40, dtype=bool), "A": FIRST}
    assert list(characteristics(PATIENTS, groups)) == ["Characteristic", "Everyone (n=40)", "A (n=20)"]
    with pytest.raises(ValueError, match="share no patient"):
        characteristics(PATIENTS, groups, p_values=True)


def test_a_rare_category_is_pooled_for_the_test_and_still_shown():
    race = np.repeat(["White", "Black", "White", "Black", "Asian"], [15, 5, 5, 14, 1])
    table = characteristics(pd.DataFrame({"race": race}), {"A": FIRST, "B": ~FIRST}, p_values=True)
    assert list(table["P value"]) == ["0.002", "", ""]


def test_smoking_is_counted_by_kind_and_an_implied_drug_is_left_out():
    patients = pd.DataFrame({"smoking": [0, 0, 1, 2.0], "bp_drug": [1, 1, np.nan, np.nan]})
    table = characteristics(patients, {"All": np.ones(4, dtype=bool)})
    assert [row[0].rpartition(" ")[2] + " " + row[1][0] for row in table.to_numpy()] == [
        "never 2",
        "former 1",
        "current 1",
    ]
