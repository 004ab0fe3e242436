import numpy as np
import pytest

from ckd_core.studies.horizons import OVERALL
from ckd_core.tiers.goals import usual_cutoffs
from ckd_core.tiers.policy import exact_percent
from ckd_core.tiers.summary import TierBasis


@pytest.mark.parametrize(("lowest", "highest"), [(1e-6, 0.9), (0.0002, 0.02), (0.31, 0.45)])
def test_about_eight_round_cutoffs_span_wide_and_narrow_risks(lowest, highest):
    risk = np.geomspace(lowest, highest, 5000)
    cutoffs = usual_cutoffs(TierBasis.build(risk, None, OVERALL))
    assert 6 <= len(set(cutoffs)) <= 8
    assert cutoffs[0] < risk.mean()
    assert cutoffs[-1] > np.quantile(risk, 0.8)
    assert all(lowest < cutoff < highest and len(exact_percent(cutoff).strip("0.%")) <= 3 for cutoff in cutoffs)


@pytest.mark.parametrize("patients", [0, 500])
def test_equal_risks_have_no_cutoff(patients):
    assert usual_cutoffs(TierBasis.build(np.full(patients, 0.1), None, OVERALL)) == ()
