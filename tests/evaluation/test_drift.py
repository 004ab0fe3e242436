import numpy as np
import pytest

from ckd_core.evaluation.drift import stability_index


def test_the_stability_index_by_hand_with_an_empty_bin():
    # With half a patient in each bin, the shares go from 1/2 and 1/2 to 9/10 and 1/10.
    assert stability_index(np.array([7, 7]), np.array([4, 0])) == pytest.approx(0.4 * np.log(1.8) - 0.4 * np.log(0.2))
