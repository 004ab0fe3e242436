"""Which counts an aggregate may not show when it leaves the product: those of 1 to 10, and any that reveal them."""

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


def any_small(*counts: ArrayLike) -> bool:
    return any(_small(np.asarray(each)).any() for each in counts)


def count_text(count: int) -> str:
    """For a count that stands alone. One that is part of a total needs `hidden` or `hidden_parts`."""
    return f"{SMALL} or fewer" if any_small(count) else f"{count:,}"


def hidden_parts(counts: ArrayLike) -> BoolArray:
    """Which parts of one shown total to hide. Together they exceed `SMALL`, unless the total itself does not."""
    values = np.asarray(counts, dtype=np.int64)
    hide = _small(values)
    while (place := _one_more(values, hide)) is not None:
        hide[place] = True
    return hide


def hidden(counts: pd.DataFrame, *, row_totals: bool = True, column_totals: bool = True) -> pd.DataFrame:
    """Which cells to hide in a table of counts, given without its totals, so that none follows by subtraction.

    Totals are counts too: show only those that `hidden_parts(totals)` allows. The lines of the others are hidden whole.
    """
    values = counts.to_numpy(dtype=np.int64)
    hide = _small(values)
    views = [(values, hide)] * row_totals + [(values.T, hide.T)] * column_totals
    for lines, marks in views:
        marks[hidden_parts(lines.sum(axis=1))] = True
    before = 0
    while before < hide.sum():
        before = hide.sum()
        for lines, marks in views:
            for line, marked in zip(lines, marks, strict=True):
                if (place := _one_more(line, marked)) is not None:
                    marked[place] = True
        if row_totals and column_totals:
            for row, column in np.argwhere(hide & (values > 0)):
                _hide_a_circuit(values, hide, row, column)
    return pd.DataFrame(hide, index=counts.index, columns=counts.columns)


def hidden_rows(counts: ArrayLike, in_order: bool = False) -> BoolArray:
    """Which groups to hide whole, where any figure of a group, such as a rate, could give away its counts.

    A row divides one group's patients into kinds. What the hidden groups hold together is not small either.
    A small group is protected by the smallest other or, `in_order`, by the first, which spares the highest tier.
    """
    values = np.asarray(counts, dtype=np.int64)
    sizes = values.sum(axis=1)
    hide = np.asarray(_small(values).any(axis=1) | hidden_parts(sizes))
    while (short := _small(values[hide].sum(axis=0))).any() or hide.sum() == 1:
        others = np.flatnonzero(~hide & (sizes > 0))
        if not len(others):
            break
        hide[min(others, key=lambda row: (not values[row, short].any(), row if in_order else sizes[row]))] = True
    return hide


def screened(cells: list[str], counts: IntArray) -> list[str]:
    """One cell for each row of `counts`, under `hidden_rows`."""
    return [HIDDEN if hide else cell for cell, hide in zip(cells, hidden_rows(counts), strict=True)]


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


def _one_more(line: IntArray, hide: BoolArray) -> int | None:
    """The next cell to hide while those hidden in a line are alone or add up to a small count. Zeros come last."""
    total = line[hide].sum()
    if hide.all() or not total or (hide.sum() > 1 and total > SMALL):
        return None
    return int(min(np.flatnonzero(~hide), key=lambda place: (line[place] == 0, line[place])))


def _hide_a_circuit(values: IntArray, hide: BoolArray, row: int, column: int) -> None:
    """Hide the cheapest ring of cells that can rise and fall in turn with this one, leaving every total as it is.

    Two hidden cells in each line are not enough: a cell that alone joins two such blocks can still be solved for.
    """
    from scipy.sparse.csgraph import dijkstra

    rows, columns = values.shape
    cost = np.where(hide, 1e-6, 1 + values / (values.sum() + 1))
    cost[row, column] = 0
    # Rows and columns are nodes. A step from a row raises a cell; one from a column lowers it, which a zero forbids.
    graph = np.block([[np.zeros((rows, rows)), cost], [(cost * (values > 0)).T, np.zeros((columns, columns))]])
    distances, previous = dijkstra(graph, indices=[row, rows + column], return_predecessors=True)
    ends = (rows + column, row)
    way = int(np.argmin([distances[0, ends[0]], distances[1, ends[1]]]))
    node = ends[way]
    while (step := previous[way, node]) >= 0:
        hide[min(node, step), max(node, step) - rows] = True
        node = step
