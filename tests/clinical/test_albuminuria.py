import numpy as np
import pytest

from ckd_core.clinical.results import ACR_FLOOR_MG_G, acr_from_dipstick, acr_from_pcr


def test_the_adjusted_form_serves_only_patients_with_all_three_facts():
    facts = np.array([1.0, 1.0]), np.array([0.0, np.nan]), np.array([0.0, 0.0])
    assert acr_from_pcr(np.full(2, 500.0), *facts) == pytest.approx(np.exp([5.2659, 5.3920]))
    assert acr_from_dipstick(np.zeros(2), *facts) == pytest.approx(np.exp([2.0373, 2.4738]))


def test_a_pcr_of_zero_is_floored():
    at_the_floor = np.exp(5.3920) * (ACR_FLOOR_MG_G / 50) ** 0.3072 * 0.1**1.5793
    assert acr_from_pcr(np.zeros(1))[0] == pytest.approx(at_the_floor)


def test_no_result_gives_no_estimate():
    assert np.isnan(acr_from_pcr(np.array([np.nan, -1]))).all()
    assert np.isnan(acr_from_dipstick(np.array([np.nan, 7]))).all()


def woman_with_diabetes_and_hypertension(times):
    return np.zeros(times), np.ones(times), np.ones(times)


def test_each_stretch_of_pcr_matches_the_published_equations_worked_separately():
    pcr = np.array([20.0, 150, 3000])
    assert acr_from_pcr(pcr) == pytest.approx([4.3669, 32.8045, 1653.4118], abs=1e-4)
    adjusted = acr_from_pcr(pcr, *woman_with_diabetes_and_hypertension(3))
    assert adjusted == pytest.approx([4.5907, 33.4960, 1612.0559], abs=1e-4)


def test_each_dipstick_grade_matches_the_published_equations_worked_separately():
    grades = np.arange(5.0)
    assert acr_from_dipstick(grades) == pytest.approx([11.867, 25.222, 66.560, 337.410, 1228.685], abs=1e-3)
    adjusted = acr_from_dipstick(grades, *woman_with_diabetes_and_hypertension(5))
    assert adjusted == pytest.approx([15.306, 31.667, 81.921, 399.598, 1439.081], abs=1e-3)
