"""The field for every number that is typed. Streamlit's own lets the browser drop a comma, so that 4,5 becomes 45."""

import math
from typing import overload

import streamlit as st

from ckd_core.errors import Refused
from ckd_core.ingest.values.typed import as_typed, read_number
from pages.widgets.text import plain


@overload
def number_field(
    label: str,
    start: float,
    low: float = ...,
    high: float = ...,
    *,
    key: str = ...,
    width: int = ...,
    whole: bool = ...,
    kept: bool = ...,
) -> float: ...


@overload
def number_field(
    label: str,
    start: float | None,
    low: float = ...,
    high: float = ...,
    *,
    key: str = ...,
    width: int = ...,
    kept: bool = ...,
    placeholder: str | None = ...,
) -> float | None: ...


def number_field(
    label: str,
    start: float | None,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    key: str = "",
    width: int = 190,
    whole: bool = False,
    kept: bool = False,
    placeholder: str | None = None,
) -> float | None:
    """The field always shows the number that is in use, which is also the session's value of `key`.

    What cannot be read is refused beside it. The field then goes back to its last number or, if it has no `start`
    or has a `placeholder`, is left empty. One that is `kept` holds its number while the user is on other pages.
    """
    state, key = st.session_state, key or f"number:{label}:{start}"
    field, fault = f"{key}:text", f"{key}:fault"

    def take() -> None:
        state.pop(fault, None)
        if start is None or placeholder:
            state[key] = None
        try:
            if state[field].strip():
                state[key] = read_number(state[field], low, high, whole)
        except Refused as refusal:
            state[fault] = state[key], str(refusal)

    if field not in state:
        state.pop(fault, None)
        if not kept:
            state[key] = start
    value: float | None = state.setdefault(key, start)
    # Writing it on every run would wipe what is being typed while the page catches up with the field before.
    if state.get(field) != (text := "" if value is None else as_typed(value)):
        state[field] = text
    st.text_input(label, key=field, on_change=take, placeholder=placeholder, autocomplete="off", width=width)
    if fault in state and state[fault][0] == value:
        st.error(f"{label}: {plain(state[fault][1])}", width=320)
    return value


def count_field(
    label: str, start: int, low: int, high: int, *, key: str = "", width: int = 190, kept: bool = False
) -> int:
    return int(number_field(label, start, low, high, key=key, width=width, whole=True, kept=kept))
