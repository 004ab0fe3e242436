"""A forecast for today's patients, and the groups that it can be split by."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ckd_core.clinical.results import numbers
from ckd_core.planning.chances import Chances
from ckd_core.statistics.arrays import BoolArray
from ckd_core.studies.horizons import Horizon

AGE, CLINIC, REGION = "Age", "Clinic", "Region"
_UNKNOWN = "Not recorded"
_AGE_BANDS = {"Under 45": 0, "45 to 64": 45, "65 to 74": 65, "75 to 84": 75, "85 or over": 85}


@dataclass(frozen=True, eq=False)
class Forecast:
    """Of one outcome. Arrays follow the rows of `groups`, which has a column for each way to split the patients."""

    outcome: str
    model: str
    groups: pd.DataFrame
    scored: BoolArray
    has_it: BoolArray | None
    new: Mapping[Horizon, Chances]
    prevalent: Mapping[Horizon, Chances]
    """Only the horizons that the data support."""
    basis: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()
    no_prevalence: tuple[str, ...] = ()
    """Why, for each horizon that `prevalent` lacks."""


@dataclass(frozen=True)
class Outlook:
    """The forecasts that a dataset supports, and a sentence for each that it does not."""

    forecasts: tuple[Forecast, ...]
    lacking: tuple[str, ...]


def groups_of(patients: pd.DataFrame) -> pd.DataFrame:
    """Region and clinic where they are recorded, and age. Everyone is in one group of each."""
    groups = {
        title: patients[title.lower()].astype("string").fillna(_UNKNOWN).astype("category")
        for title in (REGION, CLINIC)
        if title.lower() in patients and patients[title.lower()].notna().any()
    }
    age = pd.Series(numbers(patients, "age"), patients.index)
    bands = pd.cut(age, [*_AGE_BANDS.values(), np.inf], right=False, labels=list(_AGE_BANDS))
    groups[AGE] = bands.cat.add_categories(_UNKNOWN).fillna(_UNKNOWN).cat.remove_unused_categories()
    return pd.DataFrame(groups)
