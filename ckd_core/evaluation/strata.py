"""Ways to divide patients. Each puts a patient in one category, or in none if the value is not recorded."""

import numpy as np
import pandas as pd

from ckd_core.clinical.results import numbers
from ckd_core.clinical.staging import G_CATEGORIES, kdigo_categories
from ckd_core.statistics.arrays import FloatArray

OLDER_YEARS = 65
NOT_RECORDED = "Not recorded"
AGE, CHRONIC_DISEASE, G_STAGE = "Age", "Chronic disease", "G stage"
_MOST_CATEGORIES = 12


def strata(patients: pd.DataFrame) -> dict[str, pd.Categorical]:
    """Every division that the columns allow, by name."""
    found = {
        AGE: _either(numbers(patients, "age"), OLDER_YEARS, f"Under {OLDER_YEARS}", f"{OLDER_YEARS} or more"),
        CHRONIC_DISEASE: _either(numbers(patients, "chronic_conditions"), 1, "None recorded", "One or more"),
        "Sex": _either(numbers(patients, "male"), 1, "Female", "Male"),
        "Race": by_text(patients, "race"),
        "Diabetes": _either(numbers(patients, "diabetes"), 1, "No", "Yes"),
        G_STAGE: by_g_stage(patients),
        "CKD stage": by_ckd_stage(patients),
        "Clinic": by_text(patients, "clinic"),
    }
    return {name: categories for name, categories in found.items() if categories.notna().any()}


def by_g_stage(patients: pd.DataFrame) -> pd.Categorical:
    return pd.Categorical(kdigo_categories(patients)["g"], G_CATEGORIES).remove_unused_categories()


def by_ckd_stage(patients: pd.DataFrame) -> pd.Categorical:
    """From records, where having no stage is a finding and not a gap."""
    stage = np.nan_to_num(numbers(patients, "ckd_stage")).astype(int)
    labels = ["None recorded", *(f"Stage {number}" for number in range(1, 6))]
    return pd.Categorical.from_codes(stage if stage.any() else stage - 1, labels).remove_unused_categories()


def by_text(patients: pd.DataFrame, column: str) -> pd.Categorical:
    """Largest first. Past a dozen categories, the smallest are pooled."""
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
