"""Every equation against values from independent implementations."""

import numpy as np
import pandas as pd
import pytest

from ckd_core.clinical.kfre import EQUATIONS
from ckd_core.clinical.results import acr_from_dipstick, acr_from_pcr

GRADES = {"negative": 0, "trace": 1, "1+": 2, "2+": 3, "3+": 4}
CALIBRATIONS = {"north-america": "north_america", "international": "non_north_america", "uk": "uk"}


@pytest.fixture(scope="module")
def reference(shared):
    rows = pd.read_csv(shared("reference-values.csv"))
    return rows.assign(
        male=rows.sex.map({"female": 0.0, "male": 1.0}),
        grade=rows.dipstick.map(GRADES),
        acr_mg_g=rows.acr_mg_g.fillna(rows.acr_mg_mmol * 8.84),
    )


@pytest.mark.parametrize(
    ("equation", "function", "inputs"),
    [
        ("pcr_to_acr_crude", acr_from_pcr, "pcr_mg_g"),
        ("pcr_to_acr_adjusted", acr_from_pcr, "pcr_mg_g male diabetes hypertension"),
        ("dipstick_to_acr_crude", acr_from_dipstick, "grade"),
        ("dipstick_to_acr_adjusted", acr_from_dipstick, "grade male diabetes hypertension"),
    ],
)
def test_estimated_acr_matches_every_reference_row(reference, equation, function, inputs):
    rows = reference[reference.equation == equation]
    found = function(*(rows[name].to_numpy(float) for name in inputs.split()))
    assert len(rows) >= 2
    assert np.all(abs(found - rows.expected) <= rows.abs_tolerance)


@pytest.mark.parametrize("name", EQUATIONS)
@pytest.mark.parametrize("years", [2, 5])
def test_kfre_matches_every_reference_row(reference, name, years):
    kfre = EQUATIONS[name]
    rows = reference[
        (reference.equation == f"kfre_{len(kfre.inputs)}")
        & (reference.calibration == CALIBRATIONS[kfre.region])
        & (reference.horizon_years == years)
    ]
    assert len(rows) >= 1
    assert np.all(abs(kfre.risk(rows, 12 * years) - rows.expected) <= rows.abs_tolerance)
