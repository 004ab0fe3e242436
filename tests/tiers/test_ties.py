import numpy as np
import pytest

from ckd_core.statistics.follow_up import FollowUp
from ckd_core.studies.horizons import OVERALL
from ckd_core.tiers.consequences import consequences
from ckd_core.tiers.summary import TierBasis


def test_a_risk_equal_to_the_cutoff_counts_as_flagged_in_its_sensitivity_and_ppv():
    risk, event = np.array([0.1, 0.1, 0.5, 0.5, 0.9]), np.array([True, False, True, True, False])
    found = consequences(TierBasis.build(risk, FollowUp.yes_no(event), OVERALL), 0.5)
    assert (found.flagged, found.sensitivity.value, found.ppv.value) == pytest.approx((3, 2 / 3, 2 / 3))
