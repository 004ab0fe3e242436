"""Who changes tier, and whose work that is."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ckd_core.statistics.arrays import BoolArray, IntArray

NOT_SCORED = "Not scored"
UNASSIGNED = "Unassigned"


def moves(before: IntArray, before_names: Sequence[str], after: IntArray, after_names: Sequence[str]) -> pd.DataFrame:
    """Patients by their tier before (rows) and after (columns). Tier −1, not scored, is last if anyone has it."""
    rows, columns = len(before_names) + 1, len(after_names) + 1
    counts = np.bincount(before % rows * columns + after % columns, minlength=rows * columns).reshape(rows, columns)
    table = pd.DataFrame(counts, [*before_names, NOT_SCORED], [*after_names, NOT_SCORED])
    return table if (before < 0).any() or (after < 0).any() else table.iloc[:-1, :-1]


def workload(providers: pd.Series, before: BoolArray, after: BoolArray) -> pd.DataFrame:
    """`patients`, and how many are flagged `before` and `after`, for each provider; the busiest first."""
    flags = pd.DataFrame({"patients": 1, "before": before, "after": after})
    return (
        flags.groupby(providers.fillna(UNASSIGNED).to_numpy())
        .sum()
        .sort_values("after", ascending=False, kind="stable")
    )
