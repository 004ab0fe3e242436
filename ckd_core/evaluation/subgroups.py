"""Ways to divide patients, and whether a model ranks and sizes risks as well in each.

A division puts a patient in one category, or in none if the value is not recorded.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ckd_core.clinical.results import numbers
from ckd_core.clinical.staging import G_CATEGORIES, kdigo_categories
from ckd_core.evaluation.accuracy import TOO_FEW, TOO_SHORT, Interval, observed_over_expected, why_unmeasurable
from ckd_core.records.deprivation import DEPRIVATION, deprivation_groups
from ckd_core.statistics.arrays import BoolArray, FloatArray
from ckd_core.statistics.discrimination import Roc, auc_interval, roc_curve
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.statistics.significance import LEAST_EVENTS
from ckd_core.studies.horizons import Horizon

OLDER_YEARS = 65
_YOUNG_YEARS, _OLD_YEARS = 50, 85
EXTREME_AGES = {f"Under {_YOUNG_YEARS}": f"age < {_YOUNG_YEARS}", f"Over {_OLD_YEARS}": f"age > {_OLD_YEARS}"}
"""Each group's label, and its rule as a query of a table."""
EVERYONE = "Everyone"
NOT_RECORDED = "Not recorded"
AGE, CHRONIC_DISEASE, G_STAGE = "Age", "Chronic disease", "G stage"
_MOST_CATEGORIES = 12


def strata(patients: pd.DataFrame) -> dict[str, pd.Categorical]:
    """Every way of dividing the patients that their columns allow, such as by age or sex, by name."""
    found = {
        AGE: _either(numbers(patients, "age"), OLDER_YEARS, f"Under {OLDER_YEARS}", f"{OLDER_YEARS} or more"),
        CHRONIC_DISEASE: _either(numbers(patients, "chronic_conditions"), 1, "None recorded", "One or more"),
        "Sex": _either(numbers(patients, "male"), 1, "Female", "Male"),
        "Race": by_text(patients, "race"),
        "Deprivation": deprivation_groups(patients.reindex(columns=[DEPRIVATION])[DEPRIVATION]),
        "Diabetes": _either(numbers(patients, "diabetes"), 1, "No", "Yes"),
        G_STAGE: by_g_stage(patients),
        "CKD stage": by_ckd_stage(patients),
        "Clinic": by_text(patients, "clinic"),
    }
    return {name: categories for name, categories in found.items() if categories.notna().any()}


def by_g_stage(patients: pd.DataFrame) -> pd.Categorical:
    return pd.Categorical(kdigo_categories(patients)["g"], G_CATEGORIES).remove_unused_categories()


def by_ckd_stage(patients: pd.DataFrame) -> pd.Categorical:
    """Each patient's CKD stage from their records. Having no stage is a category, and not a missing value."""
    stage = np.nan_to_num(numbers(patients, "ckd_stage")).astype(int)
    labels = ["None recorded", *(f"Stage {number}" for number in range(1, 6))]
    return pd.Categorical.from_codes(stage if stage.any() else stage - 1, labels).remove_unused_categories()


def by_text(patients: pd.DataFrame, column: str) -> pd.Categorical:
    """A category for each text in the column, largest first. Past a dozen, the smallest are pooled."""
    if column not in patients:
        return pd.Categorical.from_codes(np.full(len(patients), -1), [])
    codes, names = pd.factorize(patients[column], sort=True)
    order = np.argsort(-np.bincount(codes[codes >= 0], minlength=len(names)), kind="stable")
    labels = [str(names[code]) for code in order]
    if len(labels) > _MOST_CATEGORIES:
        labels[_MOST_CATEGORIES - 1 :] = [f"{len(labels) - _MOST_CATEGORIES + 1:,} smaller ones together"]
    # The appended -1 is where the code for a missing value, itself -1, leads.
    places = np.append(np.minimum(np.argsort(order), _MOST_CATEGORIES - 1), -1)
    return pd.Categorical.from_codes(places[codes], labels)


def _either(values: FloatArray, limit: float, below: str, at_or_above: str) -> pd.Categorical:
    return pd.Categorical.from_codes(np.where(np.isnan(values), -1, values >= limit), [below, at_or_above])


@dataclass(frozen=True)
class SubgroupResult:
    """A model's accuracy in one subgroup. `why_not` says why a figure is None, and is empty where none is."""

    family: str
    label: str
    n: int
    events: int
    auc: Interval | None
    observed_over_expected: Interval | None
    roc: Roc | None
    why_not: str

    @property
    def name(self) -> str:
        return EVERYONE if self.family == EVERYONE else f"{self.family}: {self.label}"


def by_subgroup(
    patients: pd.DataFrame, risk: FloatArray, follow_up: FollowUp, horizon: Horizon
) -> tuple[SubgroupResult, ...]:
    """Everyone, then each family of subgroups, whose sizes add up to everyone's.

    Censoring is estimated within each subgroup. A family that does not divide these patients is left out.
    """
    # Sorted once, so that ranking each subgroup reads memory in order.
    order = np.argsort(risk)
    risk, follow_up = risk[order], follow_up[order]
    return tuple(
        _measure(family, label, risk[rows], follow_up[rows], horizon)
        for (family, label), members in subgroups_of(patients).items()
        for rows in [np.flatnonzero(members[order])]
    )


def subgroups_of(patients: pd.DataFrame) -> dict[tuple[str, str], BoolArray]:
    """The members of each subgroup, by its family and label."""
    found = {(EVERYONE, EVERYONE): np.ones(len(patients), dtype=bool)}
    families = strata(patients)
    age = numbers(patients, "age")
    if (age < _YOUNG_YEARS).any() or (age > _OLD_YEARS).any():
        places = np.select([age < _YOUNG_YEARS, age <= _OLD_YEARS, age > _OLD_YEARS], range(3), -1)
        young, old = EXTREME_AGES
        labels = [young, f"{_YOUNG_YEARS} to {_OLD_YEARS}", old]
        families["Age, at the extremes"] = pd.Categorical.from_codes(places, labels)
    for family, categories in families.items():
        unknown = "No category" if family == G_STAGE else NOT_RECORDED
        for code, label in (*enumerate(categories.categories), (-1, unknown)):
            members = (categories.codes == code) | found.get((family, label), False)
            if 0 < members.sum() < len(patients):
                found[family, label] = members
    return found


def expected_outcomes(risk: FloatArray, follow_up: FollowUp, horizon: Horizon) -> float:
    """The number of outcomes that the risks predict: their sum, over the patients whose outcome is known."""
    return float(risk[~follow_up.lost_before(horizon.days)].sum())


def has_enough_outcomes(risk: FloatArray, follow_up: FollowUp, horizon: Horizon) -> bool:
    """Whether there are enough outcomes to judge observed / expected.

    Few outcomes where many were expected is a finding, so it is enough that many were expected.
    """
    return bool(
        max(follow_up.event_by(horizon.days).sum(), expected_outcomes(risk, follow_up, horizon)) >= LEAST_EVENTS
    )


def _measure(family: str, label: str, risk: FloatArray, follow_up: FollowUp, horizon: Horizon) -> SubgroupResult:
    days = horizon.days
    events = int(follow_up.event_by(days).sum())
    why_not = why_unmeasurable(follow_up, horizon)
    if why_not == TOO_SHORT:
        return SubgroupResult(family, label, len(risk), events, None, None, None, TOO_SHORT)
    auc = ratio = roc = None
    if not why_not:
        auc, roc = Interval(*auc_interval(risk, follow_up, days)), roc_curve(risk, follow_up, days)
    if has_enough_outcomes(risk, follow_up, horizon):
        found = observed_over_expected(risk, follow_up, horizon)
        ratio = None if math.isnan(found.value) else found
    return SubgroupResult(family, label, len(risk), events, auc, ratio, roc, "" if auc and ratio else TOO_FEW)
