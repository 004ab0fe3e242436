"""How long work tells its caller how far it has got."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Progress = Callable[[float, str], None]
"""Called with the fraction done and the step in hand. Steps are stored, so they hold no patient data."""

_LEAST_FRACTION, _LEAST_SECONDS = 0.05, 3


def silent(fraction: float, step: str) -> None:
    """Progress that nobody watches."""


def portion(progress: Progress, start: float, end: float) -> Progress:
    """Report a step's own 0 to 1 as `start` to `end` of the whole."""
    return lambda fraction, step: progress(start + fraction * (end - start), step)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar with the time left, on standard error, and only where a person is watching: a terminal or a notebook."""
    from tqdm import tqdm

    layout = "{percentage:3.0f}%|{bar:20}| {remaining} left  {desc}"
    hidden = False if "ipykernel" in sys.modules else None
    with tqdm(total=1.0, file=sys.stderr, disable=hidden, leave=False, bar_format=layout, smoothing=0) as bar:

        def progress(fraction: float, step: str) -> None:
            bar.set_description_str(step, refresh=False)
            bar.update(min(fraction, 1.0) - bar.n)

        yield progress


def time_left(fraction: float, seconds_spent: float) -> str:
    """At the pace so far; empty until there is enough of it to go by."""
    if not _LEAST_FRACTION <= fraction < 1 or seconds_spent < _LEAST_SECONDS:
        return ""
    seconds = seconds_spent * (1 - fraction) / fraction
    if seconds < 90:
        return f"about {max(round(seconds / 10), 1) * 10} seconds left"
    return f"about {round(seconds / 60)} minutes left"
