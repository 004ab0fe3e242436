"""What every feature block is given."""

from collections.abc import Callable
from dataclasses import dataclass

from ckd_core.cohorts.cohort import Cohort
from ckd_core.cohorts.source import Source
from ckd_core.features.matrix import FeatureMatrix
from ckd_core.studies.study import Features


@dataclass(frozen=True)
class Context:
    """The source has the cohort loaded as `cohort(place, person, cutoff)`; no query may look past `cutoff`."""

    source: Source
    cohort: Cohort
    settings: Features

    @property
    def window(self) -> str:
        """The look-back, as it ends a label: "in the past year"."""
        days = self.settings.lookback_days
        years = round(days / 365)
        if years and abs(days - 365.25 * years) < 2:
            return "in the past year" if years == 1 else f"in the past {years} years"
        return f"in the past {days} days"


@dataclass(frozen=True)
class Block:
    name: str
    label: str
    build: Callable[[Context], FeatureMatrix]
    kinds: tuple[str, ...] = ()
    """The kinds of event that it reads."""
