"""From each patient's chance of something to how many will have it, in all and by group."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from ckd_core.clinical.results import numbers
from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray
from ckd_core.statistics.follow_up import FollowUp, censoring_weights
from ckd_core.statistics.significance import Z_95
from ckd_core.studies.horizons import Horizon

ASSUMED_ERROR = float(np.log(2) / Z_95)
"""Where no outcomes can check a model: its odds are taken to be right within a factor of two."""
LEAST_CASES = 11
_EDGE = 1e-9
AGE, CLINIC, REGION = "Age", "Clinic", "Region"
_UNKNOWN = "Not recorded"
_AGE_BANDS = {"Under 45": 0, "45 to 64": 45, "65 to 74": 65, "75 to 84": 75, "85 or over": 85}


@dataclass(frozen=True)
class Expected:
    """A count to come, and its 95% prediction interval."""

    count: float
    low: int
    high: int


@dataclass(frozen=True, eq=False)
class Chances:
    """Each patient's chance of something, and how uncertain it is. 0 for a patient who is not covered.

    `errors` has a column for each independent source of error: how far one standard error moves each chance. Such
    errors move all patients together, so unlike chance they do not average out in a large group.
    """

    values: FloatArray
    errors: FloatArray

    @classmethod
    def of(cls, risk: FloatArray, log_odds_error: float) -> "Chances":
        """Risks whose log odds share one standard error. It moves each chance p by error × p × (1 − p)."""
        values = np.nan_to_num(risk)
        return cls(values, (log_odds_error * values * (1 - values))[:, None])

    def less_sure_of(self, rows: BoolArray, log_odds_error: float) -> "Chances":
        """The same chances with one more source of error, which moves only these patients."""
        own = Chances.of(self.values * rows, log_odds_error)
        return Chances(self.values, np.hstack([self.errors, own.errors]))

    def then(self, other: "Chances") -> "Chances":
        """The chance that both happen, where `other` is the chance of the second given the first."""
        errors = np.hstack([self.errors * other.values[:, None], other.errors * self.values[:, None]])
        return Chances(self.values * other.values, errors)

    def where(self, rows: BoolArray, otherwise: "Chances") -> "Chances":
        errors = np.hstack([self.errors * rows[:, None], otherwise.errors * ~rows[:, None]])
        return Chances(np.where(rows, self.values, otherwise.values), errors)

    def among(self, rows: BoolArray) -> Expected:
        return self.by_group(rows.astype(np.intp), 2)[1]

    @property
    def total(self) -> Expected:
        return self.by_group(np.zeros(len(self.values), dtype=np.intp), 1)[0]

    def by_group(self, group: IntArray, groups: int) -> list[Expected]:
        """Each group's expected count and its interval. `group` numbers the patients from 0.

        The mean is Σ p. The variance is Σ p × (1 − p) from chance, plus (Σ error)² for each source of error.
        """

        def totals(values: FloatArray | BoolArray) -> FloatArray:
            return np.asarray(np.bincount(group, values, groups), dtype=float)

        means = totals(self.values)
        variances = means - totals(self.values**2) + sum(totals(error) ** 2 for error in self.errors.T)
        return list(map(_expected, means.tolist(), variances.tolist(), totals(self.values > 0).tolist()))


def _expected(mean: float, variance: float, most: float) -> Expected:
    """A count with its 95% prediction interval, which never goes above `most`.

    The interval is that of the binomial or negative binomial distribution with this mean and variance.
    """
    from scipy.stats import binom, nbinom

    if mean == 0:
        return Expected(0.0, 0, 0)
    size = mean**2 / max(abs(variance - mean), mean * 1e-6)
    if variance > mean:
        bounds = nbinom.ppf([0.025, 0.975], size, size / (size + mean))
    else:
        bounds = binom.ppf([0.025, 0.975], np.ceil(size), min(mean / np.ceil(size), 1))
    low, high = np.minimum(bounds, most)
    return Expected(mean, int(low), int(high))


@dataclass(frozen=True)
class Level:
    """How a model's risks, taken together, compared with what happened to past patients."""

    observed_to_expected: float
    log_odds_error: float


def measured_level(risk: FloatArray, follow_up: FollowUp, horizon_days: float) -> Level | None:
    """How far a model's risks were off for past patients, as an error to allow for in its forecasts.

    The shift is the change in everyone's log odds that would make expected cases equal observed ones. The error is
    √(shift² + its standard error²).

    The shift is not applied, so that a forecast stays the sum of the risks shown elsewhere. None where the past has too
    few cases, or does not reach the horizon.
    """
    from scipy.optimize import brentq

    event = follow_up.event_by(horizon_days)
    if event.sum() < LEAST_CASES or not (follow_up.followed_to(horizon_days) & ~event).any():
        return None
    weights = censoring_weights(follow_up, horizon_days)
    linear, observed = logit(risk.clip(_EDGE, 1 - _EDGE)), float(weights @ event)
    shift = brentq(lambda by: expit(linear + by).sum() - observed, -50, 50)
    fitted = expit(linear + shift)
    standard_error = np.linalg.norm(weights * (event - fitted)) / (fitted @ (1 - fitted))
    return Level(observed / float(risk.sum()), float(np.hypot(shift, standard_error)))


@dataclass(frozen=True)
class Tally:
    """One count: in all, and for each way to split the patients, by group."""

    total: Expected
    groups: dict[str, dict[str, Expected]]

    @classmethod
    def of(cls, chances: Chances, groups: pd.DataFrame) -> "Tally":
        def by_name(split: pd.Categorical) -> dict[str, Expected]:
            found = chances.by_group(split.codes.astype(np.intp), len(split.categories))
            return dict(zip(split.categories, found, strict=True))

        return cls(chances.total, {name: by_name(groups[name].array) for name in groups})


@dataclass(frozen=True)
class Forecast:
    """The expected counts of one outcome, in all and by group. It holds no patient's own figures."""

    outcome: str
    model: str
    patients: int
    counted: Tally
    estimated: int
    """Those of `counted` who lack an input, and so count at their mean risk over its plausible values."""
    left_out: int
    """Neither counted, nor known to have it."""
    has_it: Tally | None
    new: tuple[tuple[Horizon, Tally], ...]
    prevalent: tuple[tuple[Horizon, Tally], ...]
    """Only the horizons that the data support."""
    clinics_of: dict[str, list[str]]
    """By region, where both are recorded."""
    basis: tuple[str, ...]
    cautions: tuple[str, ...]
    no_prevalence: tuple[str, ...]
    """Why, for each horizon that `prevalent` lacks."""

    @property
    def splits(self) -> list[str]:
        return list(self.counted.groups)


@dataclass(frozen=True, eq=False)
class Prospects:
    """A `Forecast`, patient by patient. Arrays follow the rows of `groups`, which has a column for each split."""

    outcome: str
    model: str
    groups: pd.DataFrame
    counted: BoolArray
    has_it: BoolArray | None
    new: Mapping[Horizon, Chances]
    prevalent: Mapping[Horizon, Chances]
    basis: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()
    no_prevalence: tuple[str, ...] = ()
    estimated: BoolArray | None = None

    def added_up(self) -> Forecast:
        def heads(rows: BoolArray) -> Tally:
            return Tally.of(Chances.of(rows.astype(float), 0), self.groups)

        placed = self.groups.reindex(columns=[REGION, CLINIC]).drop_duplicates().dropna()
        return Forecast(
            self.outcome,
            self.model,
            patients=len(self.counted),
            counted=heads(self.counted),
            estimated=0 if self.estimated is None else int(self.estimated.sum()),
            left_out=int(np.sum(~self.counted if self.has_it is None else ~self.counted & ~self.has_it)),
            has_it=None if self.has_it is None else heads(self.has_it),
            new=tuple((horizon, Tally.of(each, self.groups)) for horizon, each in self.new.items()),
            prevalent=tuple((horizon, Tally.of(each, self.groups)) for horizon, each in self.prevalent.items()),
            clinics_of={region: sorted(each) for region, each in placed.groupby(REGION, observed=True)[CLINIC]},
            basis=self.basis,
            cautions=self.cautions,
            no_prevalence=self.no_prevalence,
        )


@dataclass(frozen=True)
class Outlook:
    """The forecasts that a dataset supports, and a sentence for each that it does not."""

    forecasts: tuple[Forecast, ...]
    lacking: tuple[str, ...]


def groups_of(patients: pd.DataFrame) -> pd.DataFrame:
    """Region and clinic where they are recorded, and age. Everyone is in one group of each."""
    groups = {}
    for title in (REGION, CLINIC):
        codes, names = pd.factorize(patients.get(title.lower(), pd.Series()))
        if len(names):
            named = pd.Categorical(pd.array([*names, _UNKNOWN], "string"))
            groups[title] = pd.Series(named[codes].remove_unused_categories(), patients.index)
    age = pd.Series(numbers(patients, "age"), patients.index)
    bands = pd.cut(age, [*_AGE_BANDS.values(), np.inf], right=False, labels=list(_AGE_BANDS))
    groups[AGE] = bands.cat.add_categories(_UNKNOWN).fillna(_UNKNOWN).cat.remove_unused_categories()
    return pd.DataFrame(groups)
