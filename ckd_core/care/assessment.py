"""All that is said of one patient, on a page, on paper or in FHIR."""

from dataclasses import dataclass
from datetime import date

import pandas as pd

from ckd_core.care.flags import ReferralAdvice
from ckd_core.care.plan import CareAction
from ckd_core.explain.changes import InputChange
from ckd_core.explain.patient import RiskExplanation, RiskRange
from ckd_core.studies.horizons import Horizon
from ckd_core.tiers.policy import Cutoffs


@dataclass(frozen=True)
class HorizonRisk:
    """`relative` compares it with the mean of everyone scored; `death` is the risk of dying first."""

    horizon: Horizon
    risk: float
    range: RiskRange
    cutoffs: Cutoffs
    tier: int
    policy: str
    relative: float | None = None
    death: float | None = None


@dataclass(frozen=True)
class Change:
    """Since the last scoring, which has a date only for records. `risk` is NaN if the patient had none then."""

    since: date | None
    risk: float
    shifts: tuple[InputChange, ...]


@dataclass(frozen=True, eq=False)
class Assessment:
    """`facts` has the cohort's columns, and `g` and `a`. A patient who is not scored has no risks or explanation."""

    facts: pd.Series
    on: date | None
    outcome: str
    model: str
    is_equation: bool
    synthetic: bool
    horizon: Horizon
    risks: tuple[HorizonRisk, ...]
    not_scored: str | None
    explanation: RiskExplanation | None
    actions: tuple[CareAction, ...]
    referral: ReferralAdvice | None
    equation: str | None = None
    equation_risks: tuple[tuple[Horizon, float], ...] = ()
    """KFRE, beside another model; empty where it gives no number."""

    @property
    def headline_risks(self) -> tuple[HorizonRisk, ...]:
        """The two that fit at a glance: the chosen horizon's, and the one nearest to half or twice it."""
        months = self.horizon.months
        other = months * 2 if self.risks and months * 2 <= self.risks[-1].horizon.months else months / 2
        nearest = sorted(self.risks, key=lambda each: (each.horizon != self.horizon, abs(each.horizon.months - other)))
        return tuple(each for each in self.risks if each in nearest[:2])
