"""How soon patients die, by a national life table or by local deaths, and what that does to a risk that ignores it."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import pairwise

import numpy as np
import pandas as pd

from ckd_core.clinical.results import numbers
from ckd_core.statistics.arrays import FloatArray
from ckd_core.statistics.follow_up import FollowUp, Status
from ckd_core.studies.horizons import DAYS_PER_YEAR, Horizon

LEAST_DEATHS = 20
_LEAST_YEARS = 1 / DAYS_PER_YEAR
_SLOPE_SD = 0.3
"""Before local deaths are seen, of the log rate ratio for ten years of age, for sex, or for 15 of eGFR."""


@dataclass(frozen=True, eq=False)
class LifeTable:
    name: str
    terms: str
    hazards: FloatArray
    """For each year of age from 0, with women in the first row and men in the second."""

    def hazard(self, age: FloatArray, male: FloatArray, years: FloatArray | float) -> FloatArray:
        """The cumulative hazard of death over the next `years`, so that the chance of surviving them is exp(−hazard).

        The table's last rate holds at all greater ages.
        """
        oldest, row = self.hazards.shape[1] - 1, (male == 1).astype(np.intp)
        before = np.cumsum(self.hazards, axis=1) - self.hazards

        def from_birth(until: FloatArray) -> FloatArray:
            year = np.nan_to_num(until).clip(0, oldest).astype(np.intp)
            return np.asarray(before[row, year] + self.hazards[row, year] * (until - year))

        return from_birth(age + years) - from_birth(age)


@cache
def life_table(region: str | None) -> LifeTable:
    """The UK's life table for the UK, and that of the United States elsewhere. A year's hazard is −ln(1 − q)."""
    tables = tomllib.loads((files("ckd_core.planning") / "data/life_tables.toml").read_text(encoding="utf-8"))
    table = tables["uk" if region == "uk" else "us"]
    return LifeTable(table["name"], table["terms"], -np.log1p(-np.array([table["female"], table["male"]])))


@dataclass(frozen=True)
class LocalDeaths:
    """Past patients' rate of death as a multiple of the life table's."""

    ratio: float
    """Deaths seen over deaths expected, in all."""
    intercept: float
    slopes: tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Mortality:
    table: LifeTable
    local: LocalDeaths | None = None

    def before_death(self, risks: Mapping[Horizon, FloatArray], patients: pd.DataFrame) -> dict[Horizon, FloatArray]:
        """Turn risks that ignore death into risks of the outcome before death. Horizons come shortest first.

        The outcome's hazard is constant from one horizon to the next, and that of death for a year at a time. In
        a step with hazards a and b, those still free of both have the outcome with chance a (1 − e^(−a − b)) / (a + b).
        """
        age, male, multiple = numbers(patients, "age"), numbers(patients, "male"), np.ones(len(patients))
        if self.local:
            multiple = np.exp(self.local.intercept + _traits(patients) @ np.array(self.local.slopes))
        free, incidence, so_far = np.ones(len(age)), np.zeros(len(age)), np.zeros(len(age))
        lowered, since = {}, 0.0
        for horizon, risk in risks.items():
            until, cumulative = horizon.days / DAYS_PER_YEAR, -np.log1p(-np.minimum(risk, np.nextafter(1, 0)))
            steps = int(np.ceil(round(until - since, 6)))
            outcome = (cumulative - so_far) / steps
            for start, end in pairwise(np.linspace(since, until, steps + 1)):
                either = outcome + multiple * self.table.hazard(age + start, male, end - start)
                ended = free * -np.expm1(-either)
                incidence, free = incidence + ended * outcome / either, free - ended
            lowered[horizon], so_far, since = incidence, cumulative, until
        return lowered


def local_deaths(table: LifeTable, patients: pd.DataFrame, follow_up: FollowUp, horizon: Horizon) -> LocalDeaths | None:
    """How much faster these patients died than the life table expects, by age, sex and eGFR. None with too few deaths.

    It is a Poisson regression of deaths before the outcome, with the table's expected deaths as its offset. Its slopes
    are shrunk towards 0, so a few deaths give little more than one multiple of the table.
    """
    from sklearn.linear_model import PoissonRegressor

    died = (follow_up.status == Status.DEATH) & (follow_up.days <= horizon.days)
    if died.sum() < LEAST_DEATHS:
        return None
    years = np.maximum(np.minimum(follow_up.days, horizon.days) / DAYS_PER_YEAR, _LEAST_YEARS)
    expected = table.hazard(numbers(patients, "age"), numbers(patients, "male"), years)
    fit = PoissonRegressor(alpha=1 / (_SLOPE_SD**2 * expected.sum()), solver="newton-cholesky")
    fit.fit(_traits(patients), died / expected, sample_weight=expected)
    return LocalDeaths(float(died.sum() / expected.sum()), float(fit.intercept_), tuple(fit.coef_.tolist()))


def _traits(patients: pd.DataFrame) -> FloatArray:
    age, male, egfr = (numbers(patients, name) for name in ("age", "male", "egfr"))
    return np.nan_to_num(np.column_stack([(age - 75) / 10, male - 0.5, (egfr - 45) / 15]))
