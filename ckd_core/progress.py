"""How long work tells its caller how far it has got."""

from collections.abc import Callable

Progress = Callable[[float, str], None]
"""Called with the fraction done and the step in hand. Steps are stored, so they hold no patient data."""


def silent(fraction: float, step: str) -> None:
    """Progress that nobody watches."""


def portion(progress: Progress, start: float, end: float) -> Progress:
    """Report a step's own 0 to 1 as `start` to `end` of the whole."""
    return lambda fraction, step: progress(start + fraction * (end - start), step)
