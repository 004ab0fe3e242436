"""The commonest diagnoses of patients with and without the outcome."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ckd_core.records.events import System
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.terminology.codes import describe
from ckd_core.terminology.groups import to_icd9


@dataclass(frozen=True, eq=False)
class Comorbidities:
    table: pd.DataFrame
    """code, description, and the patients who have it `with_outcome` and `without_outcome`."""
    with_outcome: int
    without_outcome: int
    unknown: int
    """Lost before the horizon, and so in neither group."""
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
    top.insert(2, "description", list(map(describe, top.system, top.code)))
    return Comorbidities(
        top.drop(columns="system"), int(event.sum()), int(free.sum()), int((~event & ~free).sum()), len(table)
    )


def _by_disease(codes: pd.DataFrame) -> pd.DataFrame:
    """Where both ICD versions occur, the finer one is folded into the coarser, so that no disease is split."""
    codes = codes[["place", "system", "code"]].astype({"system": str, "code": str}).reset_index(drop=True)
    if (codes.system == System.ICD9).any():
        older = codes.code[codes.system == System.ICD10].map(to_icd9).dropna()
        codes.loc[older.index, "code"] = older
        codes.loc[older.index, "system"] = System.ICD9.value
    return codes.drop_duplicates()
