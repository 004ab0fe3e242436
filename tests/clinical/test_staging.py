import numpy as np
import pandas as pd
import pytest

from ckd_core.clinical.staging import KDIGO_RISK, kdigo_categories, kdigo_counts


def test_each_boundary_falls_on_kdigos_side():
    egfr = [90, 89.9, 60, 59.9, 45, 44.9, 30, 29.9, 15, 14.9, np.nan]
    expected = ["G1", "G2", "G2", "G3a", "G3a", "G3b", "G3b", "G4", "G4", "G5", None]
    assert kdigo_categories(pd.DataFrame({"egfr": egfr})).g.tolist() == expected
    acr = pd.DataFrame({"acr_mg_g": [0, 29.9, 30, 300, 300.1, np.nan]})
    assert kdigo_categories(acr).a.tolist() == ["A1", "A1", "A2", "A2", "A3", None]


@pytest.mark.parametrize(
    ("typed", "limit", "category"),
    [
        (">60", 60, None),
        (">90", 90, "G1"),
        ("≥90", 90, "G1"),
        ("<15", 15, "G5"),
        ("<=15", 15, None),
        ("<60", 60, None),
    ],
)
def test_an_egfr_bound_has_a_category_only_if_it_settles_one(typed, limit, category):
    patients = pd.DataFrame({"egfr": [limit, 50], "egfr_typed": pd.array([typed, None], "string")})
    assert kdigo_categories(patients).g.tolist() == [category, "G3a"]


def test_an_acr_bound_has_a_category_only_if_it_settles_one():
    patients = pd.DataFrame({"acr_mg_g": [30, 300, 30, 300], "acr_typed": ["<30", ">300", ">30", "<300"]})
    assert kdigo_categories(patients).a.tolist() == ["A1", "A3", None, None]


def test_the_grid_accounts_for_every_patient():
    counts = kdigo_counts(pd.DataFrame({"egfr": [50, 50, 20, np.nan], "acr_mg_g": [10, 10, np.nan, 10]}))
    assert counts.shape == (6, 4)
    assert (counts.loc["G3a", "A1"], counts.loc["G4", "No ACR"], counts.to_numpy().sum()) == (2, 1, 3)
    assert counts.attrs["no_g_category"] == 1


@pytest.mark.parametrize("ages", [[], [70]])
def test_a_table_without_results_gives_an_empty_grid(ages):
    assert not kdigo_counts(pd.DataFrame({"age": ages})).to_numpy().any()


def test_an_acr_given_in_mg_mmol_is_graded_by_the_limits_in_that_unit():
    acr = [value * 8.84 for value in (2.9, 3, 3, 30, 30.1, 3)]
    typed, unit = [None, "<3", None, None, None, None], ["mg/mmol"] * 5 + ["mg/g"]
    patients = pd.DataFrame({"acr_mg_g": acr, "acr_typed": typed, "acr_unit": unit})
    assert kdigo_categories(patients)["a"].tolist() == ["A1", "A1", "A2", "A2", "A3", "A1"]


def test_kdigos_risk_rises_one_step_for_each_category_past_g2_and_a1():
    steps, words = {"G1": 0, "G2": 0, "G3a": 1, "G3b": 2, "G4": 3, "G5": 3}, ("low", "moderate", "high", "very high")
    expected = {(g, f"A{a + 1}"): words[min(step + a, 3)] for g, step in steps.items() for a in range(3)}
    assert expected == KDIGO_RISK
