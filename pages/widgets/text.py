"""Put text, tables and charts on a page so that users' words stay as they were typed."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from html import escape

import pandas as pd
import plotly.graph_objects as go
import streamlit as st
from streamlit.delta_generator import DeltaGenerator
from streamlit.errors import StreamlitDuplicateElementKey

from ckd_core.charts.narrow import narrowed
from ckd_core.errors import Refused
from ckd_core.reports.document import Chart, Note, Section, Table

CHART_CONFIG = {
    "displaylogo": False,
    "modeBarButtons": [["toImage", "resetScale2d"]],
    "toImageButtonOptions": {"format": "svg", "filename": "figure"},
}
# Streamlit does not tell a page how wide its window is. This speaks only when the page has it wrong.
_WATCH_WIDTH = """
export default function ({ data, setTriggerValue }) {
  const narrow = (window.narrowWindow ??= window.matchMedia("(max-width: 900px)"));
  const report = () => narrow.matches !== data.narrow && setTriggerValue(narrow.matches ? "narrow" : "wide", true);
  narrow.onchange = report;
  report();
  return () => { if (narrow.onchange === report) narrow.onchange = null; };
}
"""
_watch_width = st.components.v2.component("window_width", js=_WATCH_WIDTH)


@dataclass(frozen=True)
class Card:
    title: str
    figure: str
    unit: str = ""
    lines: Sequence[str] = ()
    colour: str | None = None
    picture: str = ""
    """The product's own HTML, never a user's text."""


def plain(text: object) -> str:
    """Escape Markdown. Emoji codes and bare links are found after unescaping, so a word joiner breaks them."""
    unlinked = re.sub(r"(:(?=[\w/+-]+:|//)|www(?=\.)|@)", "\\1\u2060", str(text))
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", unlinked)


def inform(text: object, icon: str = "info") -> None:
    st.info(plain(text), icon=f":material/{icon}:")


def warn(text: object) -> None:
    st.warning(plain(text), icon=":material/warning:")


def show_error(text: object) -> None:
    st.error(plain(text), icon=":material/error:")


@contextmanager
def refusal_as_toast() -> Iterator[None]:
    """A callback runs before the page does, where nothing else would put a refusal into words."""
    try:
        yield
    except Refused as refusal:
        st.toast(plain(refusal), icon=":material/error:")


def titled(title: str) -> DeltaGenerator:
    """A page's title, in a row that has room for its buttons."""
    heading = st.container(horizontal=True, vertical_alignment="center")
    heading.title(title)
    return heading


def cards(row: Sequence[Card]) -> None:
    def drawn(card: Card) -> str:
        style = f' style="--colour:{card.colour}"' if card.colour else ""
        lines = "".join(f'<div class="card-line">{escape(line)}</div>' for line in card.lines)
        figure = (
            card.figure and f'<div class="card-figure">{escape(card.figure)} <small>{escape(card.unit)}</small></div>'
        )
        title = f'<div class="card-title">{escape(card.title)}</div>'
        return f'<div class="card"{style}>{card.picture}{title}{figure}{lines}</div>'

    if row:
        st.html(f'<div class="cards">{"".join(map(drawn, row))}</div>')


def table(rows: pd.DataFrame) -> None:
    """A short table, as text that a screen reader can follow."""
    st.table(rows.map(plain).rename(columns=plain), border="horizontal", hide_index=True)


def is_narrow() -> bool:
    """Whether charts must fit a phone. The page runs again when that changes."""
    narrow: bool = st.session_state.get("narrow", False)
    with suppress(StreamlitDuplicateElementKey):  # A page's first chart watches for them all.
        _watch_width(
            key="window-width",
            data={"narrow": narrow},
            on_narrow_change=lambda: st.session_state.update(narrow=True),
            on_wide_change=lambda: st.session_state.update(narrow=False),
        )
    return narrow


def fitted(figure: go.Figure) -> go.Figure:
    return narrowed(figure) if is_narrow() else figure


def show(figure: go.Figure, how_to_read: str) -> None:
    st.plotly_chart(fitted(figure), config=CHART_CONFIG, alt=how_to_read)
    st.caption(plain(how_to_read))


def section(drawn: Section, skip: int = 0) -> None:
    """A report's section, without its title or its first `skip` parts."""
    for part in drawn.parts[skip:]:
        if isinstance(part, Chart):
            show(part.figure, part.how_to_read)
        elif isinstance(part, Table):
            if part.caption:
                st.write(plain(part.caption))
            table(part.rows)
        elif isinstance(part, Note):
            warn(part.text)
        else:
            st.write(plain(part.text))


def open_tab(labels: Sequence[str], key: str, turn_to: str | None = None) -> str:
    """A row of tabs, of which the caller draws only the one that is open."""
    key = f"tab:{key}:{len(labels)}"
    if turn_to:
        st.session_state[key] = turn_to
    tabs = st.tabs(labels, key=key, on_change="rerun")
    return next((label for label, tab in zip(labels, tabs, strict=True) if tab.open), labels[0])
