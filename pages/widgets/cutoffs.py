"""A slider and a typed value for each cutoff, kept in step."""

import streamlit as st

from ckd_core.tiers.policy import Cutoffs, from_percent, to_percent
from pages.widgets.text import plain

# Fine steps where most cutoffs lie, and coarse ones above.
_STEPS = [tenths / 10 for tenths in (*range(1, 20), *range(20, 100, 5), *range(100, 300, 10), *range(300, 1000, 50))]


def cutoff_inputs(start: Cutoffs, key: str) -> tuple[float, ...]:
    """The cutoffs as they now stand. A new `key` starts again from `start`."""
    values = []
    for place, column in enumerate(st.columns(len(start.values), gap="large")):
        typed, slid = f"{key}:typed:{place}", f"{key}:slid:{place}"
        value = st.session_state.setdefault(typed, to_percent(start.values[place]))
        st.session_state[slid] = value
        label = plain(f"{start.names[place + 1]} from")
        with column, st.container(horizontal=True, vertical_alignment="center", gap="medium"):
            st.select_slider(
                label,
                sorted({*_STEPS, value}),
                format_func="{:g}%".format,
                key=slid,
                on_change=_copy,
                args=(slid, typed),
            )
            values.append(
                st.number_input(f"{label} (%)", step=0.5, format="%g", key=typed, width=150, persist_state="session")
            )
    return tuple(map(from_percent, values))


def _copy(source: str, target: str) -> None:
    st.session_state[target] = st.session_state[source]
