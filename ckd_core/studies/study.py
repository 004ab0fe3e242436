"""A study: of these patients, at this date, knowing this much, who reaches this outcome by then?"""

import datetime
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, model_validator

from ckd_core.errors import Refused
from ckd_core.studies.horizons import Horizon


def _horizon(given: object) -> Horizon:
    try:
        return given if isinstance(given, Horizon) else Horizon.parse(str(given))
    except Refused as refusal:
        raise ValueError(str(refusal)) from refusal


Days = Annotated[int, Field(ge=0, le=36_500)]
WrittenHorizon = Annotated[Horizon, BeforeValidator(_horizon), PlainSerializer(lambda horizon: horizon.key)]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Rule(_Part):
    """Met by a patient who has any of the conditions on or before the index date."""

    label: str
    any: tuple[str, ...] = Field(min_length=1)


class Population(_Part):
    min_age: int = Field(default=0, ge=0, le=120)
    history_days: Days = 365
    include: tuple[Rule, ...] = ()
    exclude: tuple[Rule, ...] = ()


class Index(_Part):
    """One calendar date for everyone (chosen from the data unless given), or each patient's first of a condition."""

    date: datetime.date | None = None
    first: str | None = None
    offset_days: Days = 0

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.date and self.first:
            raise ValueError("give either date or first, not both")
        return self


class Outcome(_Part):
    name: str = Field(min_length=1)
    any: tuple[str, ...] = Field(min_length=1)


class Features(_Part):
    """Features of the `screened` blocks must pass a chi-square test, unless they are in `literature`."""

    blocks: tuple[str, ...] = Field(min_length=1)
    lookback_days: Annotated[Days, Field(gt=0)] = 365
    gap_days: Days = 0
    columns: tuple[str, ...] = ()
    screened: tuple[str, ...] = ()
    literature: tuple[str, ...] = ()


class Validation(_Part):
    calibration: Literal["nested", "subset"] = "nested"
    later_period: bool = False


class Study(_Part):
    name: str
    title: str = ""
    description: str = ""
    source: str = ""
    arm: str | None = None
    horizons: tuple[WrittenHorizon, ...] = Field(min_length=1)
    learners: tuple[str, ...] = Field(("logistic", "xgboost"), min_length=1)
    tiers: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = ()
    """The default cutoffs at the longest horizon."""
    population: Population = Population()
    index: Index = Index()
    outcome: Outcome
    features: Features
    validation: Validation = Validation()

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if list(self.horizons) != sorted(set(self.horizons)) or not self.horizons[0].months:
            raise ValueError("horizons must be months or years, shortest first, each given once")
        if list(self.tiers) != sorted(set(self.tiers)) or len(self.tiers) > 4:
            raise ValueError("tiers must be up to four rising risks")
        return self

    @property
    def conditions(self) -> tuple[str, ...]:
        """Every condition that the study names."""
        rules: tuple[Rule | Outcome, ...] = (*self.population.include, *self.population.exclude, self.outcome)
        return tuple(dict.fromkeys([*(name for rule in rules for name in rule.any), *filter(None, [self.index.first])]))

    def on(self, date: datetime.date | None) -> "Study":
        """The study at another calendar date."""
        return self.model_copy(update={"index": self.index.model_copy(update={"date": date})})

    def with_horizons(self, horizons: tuple[Horizon, ...]) -> "Study":
        """Its default cutoffs belong to its own longest horizon, so they do not carry over to another."""
        ordered = tuple(sorted(set(horizons))) or self.horizons
        return self.model_copy(update={"horizons": ordered, "tiers": self.tiers * (ordered[-1] == self.horizons[-1])})
