"""Patients at their index date. Nothing downstream knows which shape of dataset they came from."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ckd_core.clinical.results import numbers
from ckd_core.statistics.arrays import BoolArray, FloatArray
from ckd_core.statistics.follow_up import FollowUp


@dataclass(frozen=True, eq=False)
class Cohort:
    """One row per patient, with the columns of `records.baseline`.

    A past cohort has an outcome and follow-up (NaN days where a patient's is unknown); today's has neither.
    """

    patients: pd.DataFrame
    outcome: str | None = None
    follow_up: FollowUp | None = None

    def __len__(self) -> int:
        return len(self.patients)

    def column(self, name: str) -> FloatArray:
        """A numeric column, all missing if the data lack it."""
        return numbers(self.patients, name)

    @property
    def followed(self) -> BoolArray:
        """Whose follow-up is on record."""
        return np.zeros(len(self), dtype=bool) if self.follow_up is None else ~np.isnan(self.follow_up.days)

    @property
    def ineligible(self) -> pd.Series:
        """Why no model may score each patient, else None."""
        reasons = pd.Series([None] * len(self), dtype=object)
        reasons[self.column("on_krt") == 1] = "On dialysis or has a transplant"
        if "unusable_reason" in self.patients:
            unusable = self.patients["unusable_reason"]
            reasons[unusable.notna()] = unusable
        return reasons
