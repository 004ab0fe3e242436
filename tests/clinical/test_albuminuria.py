import numpy as np
import pytest

from ckd_core.clinical.albuminuria import ACR_FLOOR_MG_G, acr_from_dipstick, acr_from_pcr


def test_the_adjusted_form_serves_only_patients_with_all_three_facts():
    facts = np.array([1.0, 1.0]), np.array([0.0, np.nan]), np.array([0.0, 0.0])
    assert acr_from_pcr(np.full(2, 500.0), *facts) == pytest.approx(np.exp([5.2659, 5.3920]))
    assert acr_from_dipstick(np.zeros(2), *facts) == pytest.approx(np.exp([2.0373, 2.4738]))


def test_a_pcr_of_zero_is_floored():
    assert ACR_FLOOR_MG_G <= acr_from_pcr(np.zeros(1))[0] < 1


def test_no_result_gives_no_estimate():
    assert np.isnan(acr_from_pcr(np.array([np.nan, -1]))).all()
    assert np.isnan(acr_from_dipstick(np.array([np.nan, 7]))).all()
