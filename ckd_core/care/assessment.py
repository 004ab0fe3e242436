"""All that is said of one patient, on a page, on paper or in FHIR."""

from dataclasses import dataclass, field, replace
from datetime import date

import numpy as np
import pandas as pd

from ckd_core.care.actions import CarePlan
from ckd_core.care.findings import Findings
from ckd_core.care.rules import Urgency
from ckd_core.explain.changes import InputChange, NextStages
from ckd_core.explain.patient import Reason, RiskExplanation, RiskRange
from ckd_core.models.model import Predictions
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.studies.horizons import Horizon
from ckd_core.tiers.policy import Cutoffs


@dataclass(frozen=True)
class PossibleRisks:
    """From `low` to `high`, over the plausible values of the inputs that are `missing`. `test` would narrow it most."""

    model: str
    horizon: Horizon
    low: float
    high: float
    cutoffs: Cutoffs
    missing: str
    test: str
    reasons: tuple[Reason, ...] = field(default=(), compare=False)
    """What the inputs that are on record do to it, largest first."""

    @property
    def tiers(self) -> set[int]:
        """The tiers of the range's two ends."""
        return set(self.cutoffs.assign(np.array([self.low, self.high])).tolist())


@dataclass(frozen=True)
class HorizonRisk:
    """`death` is the risk of dying first."""

    horizon: Horizon
    risk: float
    range: RiskRange | None
    cutoffs: Cutoffs
    tier: int
    policy: str
    death: float | None = None
    possible: PossibleRisks | None = None
    """The range of risks, where the equation gives a number although an input is missing."""

    @property
    def tiers(self) -> set[int]:
        """The tiers that the patient could be in."""
        return {self.tier, *(self.possible.tiers if self.possible else ())}


@dataclass(frozen=True)
class Change:
    """What has changed since the last scoring. `since` needs dated records, and `risk` is NaN if there was none."""

    since: date | None
    risk: float
    shifts: tuple[InputChange, ...]


@dataclass(frozen=True, eq=False)
class ModelRisks:
    """One model's risks for a patient whom it scores. `predictions` hold that patient alone."""

    outcome: str
    model: str
    is_equation: bool
    horizon: Horizon
    risks: tuple[HorizonRisk, ...]
    explanation: RiskExplanation
    predictions: Predictions

    @property
    def inputs(self) -> pd.Series:
        """The values that the model was fed."""
        return self.predictions.cohort.patients.iloc[0]

    @property
    def chosen(self) -> HorizonRisk:
        return next(each for each in self.risks if each.horizon == self.horizon)

    @property
    def headline(self) -> tuple[HorizonRisk, ...]:
        """The two risks to show first: the chosen horizon's, and the one nearest to half or twice that horizon."""
        months = self.horizon.months
        other = months * 2 if months * 2 <= self.risks[-1].horizon.months else months / 2
        return tuple(
            sorted(self.risks, key=lambda each: (each is not self.chosen, abs(each.horizon.months - other)))[:2]
        )


@dataclass(frozen=True, eq=False)
class OutcomeRisk:
    """The one answer for an outcome: `scored`, or else the reason for no number, and perhaps a range in its place."""

    outcome: str
    scored: ModelRisks | None = None
    why_none: str | None = None
    ranged: PossibleRisks | None = None
    falls_under: int | None = None
    """The eGFR threshold that the outcome is about, if any."""

    @property
    def is_given(self) -> bool:
        return bool(self.scored or self.ranged)

    @property
    def is_raised(self) -> bool:
        """Whether it is, or could be, above the lowest tier."""
        given = self.scored.chosen if self.scored else self.ranged
        return given is not None and any(given.tiers)


@dataclass(frozen=True, eq=False)
class Assessment:
    """`patient` holds one row of the state, with `g` and `a`. `risks` start with kidney failure."""

    patient: Findings
    plan: CarePlan
    synthetic: bool
    risks: tuple[OutcomeRisk, ...]

    @property
    def scored(self) -> ModelRisks | None:
        """The risks of the first outcome, if it has a number."""
        return self.risks[0].scored

    @property
    def not_scored(self) -> str | None:
        """Why the first outcome has no number."""
        return self.risks[0].why_none

    @property
    def explained(self) -> tuple[ModelRisks, ...]:
        """The risks of every outcome that has a number. Those above their lowest tier come first."""
        return tuple(each.scored for each in sorted(self.risks, key=lambda each: not each.is_raised) if each.scored)

    @property
    def may_reassure(self) -> bool:
        """Whether anything may be called low: nothing urgent is open, and no risk is raised or could be."""
        return not (self.is_urgent or any(each.is_raised for each in self.risks))

    @property
    def facts(self) -> pd.Series:
        return self.patient.facts.iloc[0]

    @property
    def on(self) -> date | None:
        day = self.facts["index_date"]
        return None if pd.isna(day) else day.date()

    @property
    def is_urgent(self) -> bool:
        return self.plan.urgency >= Urgency.SOON

    def holds(self, *condition: str) -> bool:
        return bool(self.patient.holds(*condition)[0])

    @property
    def stages_answered(self) -> dict[tuple[int, Horizon], HorizonRisk]:
        """The risks that answer a question of the next stages' grid, by its threshold and horizon."""
        return {
            (each.falls_under, risk.horizon): risk
            for each in self.risks
            if each.falls_under and each.scored
            for risk in each.scored.risks
        }

    def agreeing(self, stages: NextStages) -> NextStages:
        """The grid of next stages, made consistent with these risks, since its models are fitted separately.

        A cell that asks the same question takes the same answer, and the others are moved only as far as keeps the
        grid in order. Kidney failure passes every threshold, so no cell is under its risk.
        """
        limits, months = np.meshgrid(stages.thresholds, [each.months for each in stages.horizons], indexing="ij")
        risks, answered = stages.risks.copy(), self.stages_answered
        failure = [each.scored for each in self.risks if each.scored and each.outcome == KIDNEY_FAILURE]
        floors = {(0, each.horizon): each for scored in failure for each in scored.risks} | answered
        for (limit, horizon), each in floors.items():
            np.maximum(risks, each.risk, out=risks, where=(limits >= limit) & (months >= horizon.months))
        for (limit, horizon), each in answered.items():
            np.minimum(risks, each.risk, out=risks, where=(limits <= limit) & (months <= horizon.months))
            risks[(limits == limit) & (months == horizon.months)] = each.risk
        for one in self.risks:
            if one.ranged:
                risks[(limits == one.falls_under) & (months == one.ranged.horizon.months)] = np.nan
        return replace(stages, risks=risks)
