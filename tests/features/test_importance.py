import numpy as np
import pytest
from scipy.special import expit

from ckd_core.features.screening import boruta


@pytest.mark.parametrize("seed", range(3))
def test_boruta_keeps_planted_variables_and_drops_noise(seed):
    random = np.random.default_rng(seed)
    values = np.hstack([random.normal(size=(2000, 8)), random.random((2000, 8)) < 0.3])
    events = random.random(2000) < expit(values[:, 0] + values[:, 1] ** 2 + 1.5 * values[:, 8] - 3)
    values[random.random(values.shape) < 0.1] = np.nan
    assert np.flatnonzero(boruta(values, events, seed)).tolist() == [0, 1, 8]
