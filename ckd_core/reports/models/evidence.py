"""What every analysis of a model's risks starts from."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from ckd_core.statistics.arrays import FloatArray
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.studies.horizons import Horizon
from ckd_core.tiers.policy import Cutoffs
from ckd_core.tiers.summary import TierBasis


@dataclass(frozen=True, eq=False)
class Evidence:
    """Scored patients, row for row. `follow_up` is None where their outcomes are not known."""

    patients: pd.DataFrame
    risk: FloatArray
    follow_up: FollowUp | None
    horizon: Horizon
    outcome: str
    cutoffs: Cutoffs

    @property
    def question(self) -> str:
        """Such as "kidney failure within 5 years"."""
        return f"{self.outcome} {self.horizon.within}"

    @cached_property
    def basis(self) -> TierBasis:
        return TierBasis.build(self.risk, self.follow_up, self.horizon)
