from dataclasses import astuple

import numpy as np
import pandas as pd

from ckd_core.evaluation.errors import error_breakdown
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.studies.horizons import Horizon

ROWS = pd.DataFrame(
    [
        # False positives: the first died, and the second's outcome came after the horizon.
        (0.05, 100, 2, 65, 1, 40, 1),
        (0.2, 400, 1, 50, 1, 40, 1),
        (0.2, 365, 0, 50, 0, 59, 1),
        (0.2, 365, 0, 50, 0, 60, 1),
        (0.2, 365, 0, np.nan, 0, np.nan, 0),
        # False negatives.
        (0.01, 10, 1, 64, 0, 90, 0),
        (0.01, 10, 1, 70, 0, 40, 0),
        (0.01, 10, 1, 70, 1, 90, 0),
        (0.01, 10, 1, 70, 1, 40, 0),
        # Right twice, and lost twice.
        (0.2, 365, 1, 70, 1, 40, 0),
        (0.01, 365, 0, 70, 1, 40, 0),
        (0.2, 364, 0, 70, 1, 40, 0),
        (0.01, 5, 0, 70, 1, 40, 0),
    ],
    columns=["risk", "days", "status", "age", "diabetes", "egfr", "acei_arb"],
)


def breakdown(patients):
    follow_up = FollowUp(ROWS.days.to_numpy(float), ROWS.status.to_numpy())
    return error_breakdown(patients, ROWS.risk.to_numpy(), follow_up, Horizon(12), 0.05)


def test_each_error_is_in_the_first_group_that_fits_and_the_lost_are_in_none():
    errors = breakdown(ROWS)
    assert astuple(errors)[1:8] == (1, 5, 4, 1, 1, 1, 1)
    assert [(group.label, group.patients) for group in errors.false_positive_groups] == [
        ("Aged 65 or more", 1),
        ("Of the rest: diabetes", 1),
        ("Of the rest: signs of kidney disease", 1),
        ("Of the rest: drugs for diabetes or blood pressure", 1),
        ("All others", 1),
    ]
    assert [(group.label, group.share) for group in errors.false_negative_groups] == [
        ("Aged under 65", 0.25),
        ("Of the rest: no diabetes on record", 0.25),
        ("Of the rest: no signs of kidney disease on record", 0.25),
        ("All others", 0.25),
    ]


def test_groups_name_only_what_the_data_record():
    assert [group.label for group in breakdown(ROWS[["diabetes"]]).false_positive_groups] == ["Diabetes", "All others"]
    assert breakdown(ROWS[[]]).false_negative_groups == ()
