"""One input of a model, and how to say its value in plain words."""

from dataclasses import dataclass, replace
from enum import StrEnum
from math import isnan

from ckd_core.clinical.units import MG_G_PER_MG_MMOL


class Scale(StrEnum):
    """How a feature's values are spread, which decides how linear models and charts treat it."""

    LINEAR = "linear"
    LOG = "log"
    COUNT = "count"
    FLAG = "flag"
    CHANGE = "change"
    """A recent rate less an earlier one."""
    VECTOR = "vector"
    """One coordinate of a vector, which means nothing without the rest of its group."""


@dataclass(frozen=True)
class Feature:
    name: str
    label: str
    unit: str = ""
    scale: Scale = Scale.LINEAR
    direction: int = 0
    """1 or -1 where medicine knows that risk only rises, or only falls, with the value."""
    sparse: bool = False
    """Whoever has no value has 0, as with a code that they were never given."""
    group: str = ""
    """Features of one group, a text column's levels or a vector's coordinates, are one reason in an explanation."""
    block: str = ""
    """The block that made it from dated records; empty for a column of the cohort."""
    concept: str = ""
    window_days: int | None = None
    """With `concept`, which events it was made from; None for all before the index date."""
    period: int | None = None
    """For a count that is one of a concept's series: which equal part of the window, 0 being the latest."""

    @property
    def total(self) -> "Feature":
        """The sum of its series, which the label and unit describe; or itself, if it is in none."""
        return self if self.period is None else replace(self, name=self.name.rpartition("@")[0], period=None)

    def describe(self, value: float) -> str:
        """The feature and one patient's value, as a clinician would say them."""
        if self.scale is Scale.VECTOR:
            return self.group
        if isnan(value):
            return f"{self.label}: not recorded"
        if self.name == "male":
            return "Male" if value else "Female"
        if self.scale is Scale.FLAG:
            return f"{self.label}: {'yes' if value else 'no'}"
        if self.scale is Scale.CHANGE:
            change = f"{'up' if value > 0 else 'down'} by {figure(abs(value))} {self.unit.replace('(s)', 's')}"
            return f"{self.label}: {change if value else 'no change seen'}"
        if self.sparse and self.scale is Scale.LINEAR and not value:
            return f"{self.label}: none recorded"
        unit = self.unit.replace("(s)", "" if value == 1 else "s")
        text = f"{self.label}: {'no' if not value and '(s)' in self.unit else figure(value)} {unit}".strip()
        if self.name == "acr_mg_g":
            text += f" ({figure(value / MG_G_PER_MG_MMOL)} mg/mmol)"
        return text


def figure(value: float) -> str:
    """A measurement to three significant figures, or to the unit if larger."""
    return f"{value:,.0f}" if abs(value) >= 99.5 else f"{value:.3g}"
