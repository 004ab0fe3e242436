"""The commonest diagnoses of patients with and without the outcome."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ckd_core.records.events import System
from ckd_core.statistics.arrays import BoolArray
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.terminology.codes import describe
from ckd_core.terminology.groups import to_icd9


@dataclass(frozen=True, eq=False)
class Comorbidity:
    code: str
    description: str
    members: BoolArray
    """The patients who have it, of those whose outcome is known."""


@dataclass(frozen=True, eq=False)
class Comorbidities:
    """A patient who was lost before the horizon neither `had` the outcome nor was `free` of it."""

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
