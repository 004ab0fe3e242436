"""Which counts one table may not show when it leaves the product. For figures that share patients, see `disclosure`."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ckd_core.statistics.arrays import BoolArray, IntArray

SMALL = 10
HIDDEN = "*"
"""One mark for small cells and for those hidden to protect them, since telling them apart would narrow both."""
WHAT_IS_HIDDEN = (
    f"To protect patients, counts of 1 to {SMALL} are not shown, nor are figures from which they would follow. "
    f"{HIDDEN} marks such a figure, which may itself be large."
)
LEFT_OUT = "Left out of this file, as it would reveal a small count. It can be seen inside the product."
NO_CHART = "A chart whose steps or bars could show single patients is left out of this file."


def any_small(*counts: ArrayLike) -> bool:
    return any(_small(np.asarray(each)).any() for each in counts)


def count_text(count: int) -> str:
    """For a count that stands alone. One that is part of a total needs `hidden_parts`."""
    return f"{SMALL} or fewer" if any_small(count) else f"{count:,}"


def hidden_parts(counts: ArrayLike) -> BoolArray:
    """Which parts of one shown total to hide. Together they exceed `SMALL`, unless the total itself does not."""
    values = np.asarray(counts, dtype=np.int64)
    hide = _small(values)
    for place in np.lexsort((values, values == 0)):
        if not (total := values[hide].sum()) or (hide.sum() > 1 and total > SMALL):
            break
        hide[place] = True
    return hide


def masked(table: pd.DataFrame, rows: ArrayLike, columns: Iterable[str]) -> pd.DataFrame:
    """A copy with the mark in these rows of whichever of these columns it has."""
    return table.assign(
        **{name: table[name].astype(object).mask(np.asarray(rows), HIDDEN) for name in columns if name in table}
    )


def small_in_any(*counts: ArrayLike) -> BoolArray:
    """Row for row, for groups that overlap and so have no total."""
    return np.asarray(_small(np.column_stack([np.asarray(each) for each in counts])).any(axis=1))


def _small(values: IntArray) -> BoolArray:
    return (values > 0) & (values <= SMALL)
