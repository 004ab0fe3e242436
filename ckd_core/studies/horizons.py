"""How far ahead a risk looks."""

import re
from dataclasses import dataclass

from ckd_core.errors import Refused
from ckd_core.statistics.follow_up import YES_NO_DAYS

DAYS_PER_YEAR = 365.25
DAYS_PER_MONTH = DAYS_PER_YEAR / 12


@dataclass(frozen=True, order=True)
class Horizon:
    """A whole number of months; 0 stands for a yes/no outcome, which has no times."""

    months: int

    @classmethod
    def parse(cls, text: str) -> "Horizon":
        if text == OVERALL.key:
            return OVERALL
        match = re.fullmatch(r"([1-9][0-9]{0,2})([my])", text.strip().lower())
        if not match:
            raise Refused(f"'{text}' is not a horizon. Write whole months or years, such as 6m or 2y.")
        return cls(int(match[1]) * (12 if match[2] == "y" else 1))

    @property
    def days(self) -> float:
        return self.months * DAYS_PER_YEAR / 12 if self.months else YES_NO_DAYS

    @property
    def key(self) -> str:
        """As written in commands and column names: `6m`, `2y`."""
        if not self.months:
            return "overall"
        return f"{self.months}m" if self.months % 12 else f"{self.months // 12}y"

    @property
    def label(self) -> str:
        if not self.months:
            return "whole follow-up"
        count, unit = (self.months, "month") if self.months % 12 else (self.months // 12, "year")
        return f"{count} {unit}{'' if count == 1 else 's'}"

    @property
    def within(self) -> str:
        """Ends a sentence such as "kidney failure within 5 years"."""
        return f"within {self.label}" if self.months else "during follow-up"


OVERALL = Horizon(0)
TWO_YEARS = Horizon(24)
FIVE_YEARS = Horizon(60)
