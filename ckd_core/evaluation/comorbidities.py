"""Which diagnoses and disease clusters go with the outcome."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ckd_core.cohorts.cohort import Cohort
from ckd_core.evaluation.hazard_ratios import hazard_ratios
from ckd_core.records.events import System
from ckd_core.statistics.arrays import BoolArray, FloatArray
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.studies.horizons import Horizon
from ckd_core.terminology.codes import describe
from ckd_core.terminology.groups import to_icd9

# Below what assays report, and a result of 0 has no logarithm.
_LEAST_ACR_MG_G = 1.0


@dataclass(frozen=True, eq=False)
class Comorbidity:
    code: str
    description: str
    members: BoolArray
    """The patients who have it, of those whose outcome is known."""


@dataclass(frozen=True, eq=False)
class Comorbidities:
    """The commonest diseases, and who `had` the outcome or was `free` of it. A patient who was lost is neither."""

    commonest: tuple[Comorbidity, ...]
    had: BoolArray
    free: BoolArray
    distinct: int


def commonest_comorbidities(
    codes: pd.DataFrame, follow_up: FollowUp, horizon_days: float, count: int = 15
) -> Comorbidities:
    """The `count` commonest diseases of each group, from `place`, `system` and `code`. A patient counts once."""
    event = follow_up.event_by(horizon_days)
    free = ~event & ~np.isnan(follow_up.days) & ~follow_up.lost_before(horizon_days)
    held = _by_disease(codes[(event | free)[codes.place]])
    table = (
        held.assign(with_outcome=event[held.place], without_outcome=free[held.place])
        .groupby(["system", "code"], as_index=False)[["with_outcome", "without_outcome"]]
        .sum()
    )
    tops = [table[table[group] > 0].nlargest(count, group) for group in ("with_outcome", "without_outcome")]
    top = pd.concat(tops).drop_duplicates().sort_values(["with_outcome", "without_outcome"], ascending=False)
    rows, places = held.groupby(["system", "code"]).indices, held.place.to_numpy()
    commonest = tuple(
        Comorbidity(key[1], describe(*key), np.isin(np.arange(len(event)), places[rows[key]]))
        for key in zip(top.system, top.code, strict=True)
    )
    return Comorbidities(commonest, event, free, len(table))


def _by_disease(codes: pd.DataFrame) -> pd.DataFrame:
    """Where both ICD versions occur, the finer one is folded into the coarser, so that no disease is split."""
    codes = codes[["place", "system", "code"]].astype({"system": str, "code": str}).reset_index(drop=True)
    if (codes.system == System.ICD9).any():
        older = codes.code[codes.system == System.ICD10].map(to_icd9).dropna()
        codes.loc[older.index, "code"] = older
        codes.loc[older.index, "system"] = System.ICD9.value
    return codes.drop_duplicates()


def cluster_hazard_ratios(cohort: Cohort, present: BoolArray, horizon: Horizon) -> pd.DataFrame:
    """How much faster patients with a code of each cluster have the outcome: a row for each cluster, from 1.

    Each has its own Cox model, adjusted for `covariates_of` and for the number of other clusters that the patient has.
    `present` has a row for each patient whose follow-up is known, and a column for each cluster.
    """
    assert cohort.follow_up is not None
    k, columns, follow_up = present.shape[1], list(covariates_of(cohort).values()), cohort.follow_up[cohort.followed]
    # A test that was not done says something too, so its absence is a term of its own.
    adjust = np.column_stack([*columns, *map(np.isnan, columns)]) if columns else None
    table = hazard_ratios(present, [""] * k, follow_up, horizon.days, adjust, jointly=False, count_others=True)
    return table.assign(prevalence=present.mean(axis=0)).set_axis(pd.RangeIndex(1, k + 1, name="cluster"))


def covariates_of(cohort: Cohort) -> dict[str, FloatArray]:
    columns = {
        "age": cohort.column("age"),
        "sex": cohort.column("male"),
        "eGFR": cohort.column("egfr"),
        "log ACR": np.log(np.maximum(cohort.column("acr_mg_g"), _LEAST_ACR_MG_G)),
    }
    followed = {name: values[cohort.followed] for name, values in columns.items()}
    return {name: values for name, values in followed.items() if not np.isnan(values).all()}
