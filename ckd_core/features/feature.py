"""One input of a model, and how to say its value in plain words."""

from dataclasses import dataclass
from enum import StrEnum
from math import isnan

from ckd_core.clinical.units import MG_G_PER_MG_MMOL


class Scale(StrEnum):
    """How a feature's values are spread, which decides how linear models and charts treat it."""

    LINEAR = "linear"
    LOG = "log"
    COUNT = "count"
    FLAG = "flag"


@dataclass(frozen=True)
class Feature:
    name: str
    label: str
    unit: str = ""
    scale: Scale = Scale.LINEAR
    direction: int = 0
    """1 or -1 where medicine knows that risk only rises, or only falls, with the value."""
    sparse: bool = False
    """A cohort that lacks the feature altogether has 0 of it, as with a code that nobody was given."""
    group: str = ""
    """Features of one group, such as a text column's levels, are one reason in an explanation."""

    def describe(self, value: float) -> str:
        """The feature and one patient's value, as a clinician would say them."""
        if isnan(value):
            return f"{self.label}: not recorded"
        if self.name == "male":
            return "Male" if value else "Female"
        if self.scale is Scale.FLAG:
            return f"{self.label}: {'yes' if value else 'no'}"
        text = f"{self.label}: {figure(value)} {self.unit}".strip()
        if self.name == "acr_mg_g":
            text += f" ({figure(value / MG_G_PER_MG_MMOL)} mg/mmol)"
        return text


def figure(value: float) -> str:
    """A measurement to three significant figures, or to the unit if larger."""
    return f"{value:,.0f}" if abs(value) >= 99.5 else f"{value:.3g}"
