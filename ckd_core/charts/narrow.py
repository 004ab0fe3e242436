"""A chart laid out again for a phone. Plotly never wraps text, and gives long labels the room that the data need."""

import html
import re
import textwrap

import plotly.graph_objects as go

from ckd_core.charts.theme import SUBTITLE, TRANSPARENT, plain

NARROW_PX = 320
"""What a screen 390 pixels wide leaves for a chart."""
_TITLE_CHARACTERS, _LINE_CHARACTERS, _AXIS_CHARACTERS, _SIDE_CHARACTERS = 36, 54, 44, 18
_LEGEND_CHARACTERS = 68
_LINE_PX, _HEADING_LINE_PX, _LEGEND_LINE_PX = 15, 21, 19
_MARK_PX, _BAR_PX = 26, 13
_TAG = re.compile(r"<[^>]*>")


def narrowed(wide: go.Figure) -> go.Figure:
    """A copy whose every word fits `NARROW_PX`. It grows taller instead."""
    figure = go.Figure(wide)
    if figure.layout.height is None:
        return figure
    _fit_rows(figure)
    _legend_below(figure)
    for axis in figure.select_xaxes():
        if axis.title.text:
            start, end = axis.domain or (0, 1)
            lines = _lines(axis.title.text, round(_AXIS_CHARACTERS * (end - start)))
            axis.title.update(text="<br>".join(lines), font_size=12)
    figure.update_traces(textfont_size=10, selector={"mode": "text"})
    if _is_heat_map(figure):
        figure.update_traces(textfont_size=10).update_xaxes(tickfont_size=10)
    _wrap_heading(figure)
    return figure


def _is_heat_map(figure: go.Figure) -> bool:
    return any(trace.type == "heatmap" for trace in figure.data)


def _lines(markup: str, characters: int) -> list[str]:
    """Its words, escaped as before, in lines of that length. What was all bold stays so."""
    words = html.unescape(_TAG.sub("", markup.replace("<br>", " ")))
    lines = list(map(plain, textwrap.wrap(words, characters)))
    return [f"<b>{line}</b>" for line in lines] if markup.startswith("<b>") and markup.endswith("</b>") else lines


def _wrap_heading(figure: go.Figure) -> None:
    layout = figure.layout
    title, *subtitles = before = (layout.title.text or "").split("<br>")
    after = _lines(title, _TITLE_CHARACTERS)
    after += [SUBTITLE.format(line) for each in subtitles for line in _lines(each, _LINE_CHARACTERS) or [""]]
    more_px = _HEADING_LINE_PX * (len(after) - len(before))
    layout.height += more_px
    layout.margin.t += more_px
    layout.title.update(text="<br>".join(after), y=1 - 22 / layout.height)


def _fit_rows(figure: go.Figure) -> None:
    """A long label goes above its row, with any that stood to the right. In a heat map or a tree it wraps."""
    layout, rows = figure.layout, figure.layout.yaxis
    labels = list(rows.ticktext or ())
    if all(len(_lines(label, _SIDE_CHARACTERS)) < 2 for label in labels):
        return
    if _is_heat_map(figure) or list(figure.select_traces({"mode": "lines"})):
        beside = [_lines(label, _SIDE_CHARACTERS) for label in labels]
        rows.update(ticktext=["<br>".join(lines) for lines in beside], tickfont_size=11)
        layout.height += len(labels) * _LINE_PX * (max(map(len, beside)) - 1)
        return
    for right in figure.select_yaxes({"side": "right"}):
        labels = [f"{label.strip()}: {more}" for label, more in zip(labels, right.ticktext, strict=True)]
        right.showticklabels = False
    above = [_lines(label, _LINE_CHARACTERS) for label in labels]
    bars = [trace for trace in figure.data if trace.type == "bar"]
    side_by_side = 1 if layout.barmode in ("stack", "overlay") else max(len(bars), 1)
    marks_px = _BAR_PX * (side_by_side - 1)
    row_px = _MARK_PX + marks_px + _LINE_PX * max(map(len, above))
    place = {"x": 0, "xref": "paper", "xanchor": "left", "yanchor": "bottom", "yshift": (_BAR_PX + marks_px) / 2}
    layout.annotations += tuple(
        {"text": "<br>".join(lines), "y": row, "align": "left", "font": {"size": 12}, "showarrow": False, **place}
        for row, lines in enumerate(above)
    )
    for bar in bars:
        bar.width = _BAR_PX / row_px
    for band in figure.select_shapes({"type": "rect"}):  # It must take in its rows' labels.
        band.update(y0=band.y0 - 0.25, y1=band.y1 - 0.25)
    rows.update(showticklabels=False, range=[len(labels) - 0.6, -0.9])
    layout.height = layout.margin.t + 70 + row_px * (len(labels) + 0.3)


def _legend_below(figure: go.Figure) -> None:
    named = [trace for trace in figure.data if trace.name and trace.showlegend is not False]
    if figure.layout.showlegend is False or not named:
        return
    for trace in named:
        trace.update(legend="legend", name="<br>".join(_lines(trace.name, _AXIS_CHARACTERS)))
    # Plotly sets a legend in columns as wide as its longest entry.
    columns = max(_LEGEND_CHARACTERS // (max(len(trace.name) for trace in named) + 8), 1)
    lines = -(-len(named) // columns) + sum(trace.name.count("<br>") for trace in named)
    below = {"orientation": "h", "x": 0, "xref": "container", "xanchor": "left", "y": 0, "yref": "container"}
    figure.layout.legend.update(below, yanchor="bottom", bgcolor=TRANSPARENT, font_size=11, maxheight=1)
    figure.layout.height += _LEGEND_LINE_PX * lines + 10
