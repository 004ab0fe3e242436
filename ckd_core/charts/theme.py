"""The look that every chart shares. Text takes the page's colour, so charts suit light and dark themes."""

import re
import textwrap

import plotly.graph_objects as go

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE = "#0072B2"
SKY = "#56B4E9"
GREEN = "#009E73"
ORANGE = "#E69F00"
VERMILLION = "#D55E00"
GREY = "#8A8F98"
# Apart from the tiers' colours, so that a bar is never taken for a tier.
RAISES = "#B5367A"
LOWERS = "#2A9D8F"
TRANSPARENT = "rgba(0,0,0,0)"
SERIES_COLOURS = (BLUE, ORANGE, GREEN, RAISES, SKY, VERMILLION)
SUBTITLE = '<span style="font-size:13px;font-weight:400">{}</span>'

_MIDDLE_TIERS = {2: (), 3: (ORANGE,), 4: (GREEN, ORANGE), 5: (SKY, GREEN, ORANGE)}
# Besides tags, Plotly reads $...$ as a formula and %{...} as a field of a template.
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "$": "&#36;", "{": "&#123;"}
_MARKUP = re.compile(r"[<>${]|&(?!(?:amp|lt|gt|#36|#123);)")


def tier_colours(count: int) -> tuple[str, ...]:
    """From the lowest tier to the highest."""
    return (BLUE, *_MIDDLE_TIERS[count], VERMILLION)


def translucent(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def plain(text: str) -> str:
    """Make text show as typed, never as markup. Escaping twice does no harm."""
    return _MARKUP.sub(lambda match: _ENTITIES[match[0]], text)


def sentence(text: str) -> str:
    """Start with a capital, unless the first word has capitals of its own, as "eGFR" has."""
    return text[:1].upper() + text[1:] if text.split(" ")[0].islower() else text


def patient_count(count: int) -> str:
    return f"{count:,} patient{'' if count == 1 else 's'}"


def titled(figure: go.Figure, title: str, subtitle: str = "", height: int = 420) -> go.Figure:
    """Apply the shared layout. Both texts are escaped here; a newline in the subtitle starts a new line."""
    lines = [SUBTITLE.format(plain(line)) for line in subtitle.splitlines()]
    figure.update_layout(
        title={
            "text": "<br>".join([plain(title), *lines]),
            "font": {"size": 16},
            "x": 0,
            "xref": "container",
            "xanchor": "left",
            "y": 1 - 22 / height,
            "yref": "container",
            "yanchor": "top",
            "pad": {"l": 4},
        },
        height=height,
        margin={"l": 10, "r": 20, "t": 48 + 21 * len(lines), "b": 10},
        paper_bgcolor=TRANSPARENT,
        plot_bgcolor=TRANSPARENT,
        modebar={"bgcolor": TRANSPARENT, "color": GREY, "activecolor": BLUE},
    )
    figure.update_xaxes(automargin=True)
    figure.update_yaxes(automargin=True)
    return figure


def wrapped(text: str, characters: int, max_lines: int | None = None) -> str:
    """Escaped, and broken into lines for an axis."""
    return "<br>".join(map(plain, textwrap.wrap(text, characters, max_lines=max_lines)))


def shortened(text: str, characters: int) -> str:
    """Escaped, and cut at a word to fit one line."""
    return plain(textwrap.shorten(text, characters, placeholder="…"))
