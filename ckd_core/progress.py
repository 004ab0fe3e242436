"""How long work tells its caller how far it has got."""

from collections.abc import Callable

Progress = Callable[[float, str], None]
"""Called with the fraction done and the step in hand. Steps are stored, so they hold no patient data."""

_LEAST_FRACTION, _LEAST_SECONDS = 0.05, 3


def silent(fraction: float, step: str) -> None:
    """Progress that nobody watches."""


def portion(progress: Progress, start: float, end: float) -> Progress:
    """Report a step's own 0 to 1 as `start` to `end` of the whole."""
    return lambda fraction, step: progress(start + fraction * (end - start), step)


def time_left(fraction: float, seconds_spent: float) -> str:
    """At the pace so far; empty until there is enough of it to go by."""
    if not _LEAST_FRACTION <= fraction < 1 or seconds_spent < _LEAST_SECONDS:
        return ""
    seconds = seconds_spent * (1 - fraction) / fraction
    if seconds < 90:
        return f"about {max(round(seconds / 10), 1) * 10} seconds left"
    return f"about {round(seconds / 60)} minutes left"
