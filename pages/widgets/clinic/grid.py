"""Fit a list of patients to the page: every column at 1280 pixels, and on a phone who it is and what to do."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
import streamlit as st

TICKS_PX = 36
_PAGE_PX, _PADDING_PX = 975, 17
_SPACE_PX, _LETTER_PX, _DIGIT_PX, _CAPITAL_PX = 2.7, 6.0, 6.6, 7.6
# Streamlit wraps a cell's text only in a row that is over four times the font's height.
_WRAPPING_ROW_PX = 61
_NARROW_PX = 125
_PHONE_PX, _PHONE_NAME_PX, _PHONE_ROW_PX = 356, 96, 84
_MAY_BE_CUT = ["Name", "Provider", "State"]
_SHADES = {"Today": "background-color: #B3261E; color: #FFF", "Soon": "background-color: #F5B94E; color: #111"}


@dataclass(frozen=True)
class Grid:
    columns: dict[str, Any]
    row_height: int | None
    order: list[str] | None = None


def fit(table: pd.DataFrame, main: str, taken_px: int = 0, narrow: bool = False) -> Grid:
    """Each column is as wide as its text, and `main` takes the rest.

    Where that is too little, names and remarks give way first. Rows wrap rather than cut any other text.
    """
    room, wanted = _PAGE_PX - taken_px, {name: max(map(_width, [name, *table[name]])) for name in table}
    if narrow:
        return _for_a_phone(wanted, main, _PHONE_PX - taken_px)
    widths = {name: min(px, _NARROW_PX) if name in _MAY_BE_CUT else px for name, px in wanted.items()}
    if wraps := sum(widths.values()) > room:
        widths = {name: min(px, _NARROW_PX) for name, px in wanted.items()}
        if "Risk" in widths:
            # A tier's name may be long, and has two lines.
            widths["Risk"] = max(widths["Risk"], wanted["Risk"] // 2 + _PADDING_PX)
    else:
        for name in table.columns.intersection(_MAY_BE_CUT):
            widths[name] = min(wanted[name], widths[name] + room - sum(widths.values()))
    widths[main] += room - sum(widths.values())
    columns = {name: st.column_config.TextColumn(width=px) for name, px in widths.items()}
    return Grid(columns, _WRAPPING_ROW_PX if wraps else None)


def _for_a_phone(wanted: dict[str, int], main: str, room: int) -> Grid:
    """The other columns are a swipe to the right."""
    who = "Name" if "Name" in wanted else "Id"
    first = {"When": wanted["When"], who: min(wanted[who], _PHONE_NAME_PX)}
    first[main] = room - sum(first.values())
    widths = first | {name: px for name, px in wanted.items() if name not in first}
    columns = {name: st.column_config.TextColumn(width=px) for name, px in widths.items()}
    return Grid(columns, _PHONE_ROW_PX, list(widths))


def urgency_shade(when: object) -> str:
    return _SHADES.get(str(when), "")


def _width(text: object) -> int:
    """An estimate, from the mean widths of the theme's font."""
    return round(sum(map(_character_width, str(text)))) + _PADDING_PX


def _character_width(character: str) -> float:
    if character in " .,:":
        return _SPACE_PX
    if character.isdigit():
        return _DIGIT_PX
    return _CAPITAL_PX if character.isupper() else _LETTER_PX
