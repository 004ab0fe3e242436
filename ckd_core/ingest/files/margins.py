"""Which of a sheet's rows are its header, its units and its footer."""

import re
from itertools import zip_longest

from ckd_core.ingest.cells import is_missing
from ckd_core.ingest.columns.headers import recognise
from ckd_core.ingest.values.unit_names import find_unit

_TOTALS = re.compile(r"((grand |sub ?-?)?totals?|sum|mean|median|average|count)( ?\(.*\))?:?", re.IGNORECASE)
_NUMBER = re.compile(r"[-+<>]?[\d.,]+")


def header_position(rows: list[list[str]]) -> int:
    """The row with the most known column names or, failing that, the first that is nearly full."""
    filled = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    known = [
        sum(recognise(cell) is not None for cell in set(row)) - sum(bool(_NUMBER.fullmatch(c)) for c in row)
        for row in filled
    ]
    if max(known) >= 2:
        return known.index(max(known))
    fullest = max(map(len, filled))
    return next(position for position, row in enumerate(filled) if len(row) > 0.6 * fullest)


def are_values(labels: list[str]) -> bool:
    return 2 * sum(bool(_NUMBER.fullmatch(label)) for label in labels) >= len(labels)


def is_units_row(cells: list[str], below: list[str]) -> bool:
    """Whether a row holds only units: known ones, or any words that stand above numbers."""
    filled = [(cell.strip(" ()[]"), under.strip()) for cell, under in zip_longest(cells, below, fillvalue="")]
    filled = [(cell, under) for cell, under in filled if not is_missing(cell)]
    others = [(cell, under) for cell, under in filled if find_unit(cell)[1].strip()]
    if any(re.search(r"\d", cell) for cell, _ in others):
        return False
    if len(others) < len(filled):
        return 2 * len(others) < len(filled)
    # One short word alone may be a patient's only value, unless dashes mark the columns that have no unit.
    enough = len(others) > 1 or (bool(others) and "-" in map(str.strip, cells))
    return enough and all(len(cell) <= 3 and _NUMBER.fullmatch(under) for cell, under in others)


def with_units(labels: list[str], units_row: list[str]) -> list[str]:
    units = [cell.strip(" ()[]") for cell in units_row] + [""] * len(labels)
    return [f"{label} ({unit})" if _adds(unit, label) else label for label, unit in zip(labels, units, strict=False)]


def _adds(unit: str, label: str) -> bool:
    return not is_missing(unit) and find_unit(label)[0] is None


def footer_reason(cells: list[str], width: int) -> str | None:
    filled = [cell.strip() for cell in cells if cell.strip()]
    words = [cell for cell in filled if not _NUMBER.fullmatch(cell)]
    if (len(words) == 1 and _TOTALS.fullmatch(words[0])) or _TOTALS.fullmatch(filled[0]):
        return "A totals row"
    if width > 2 and filled == [cells[0].strip()] and re.search(r"\s.+\s|: |^```", filled[0]):
        return "A note under the table"
    return None
