"""One number as a person types it. A file's column has other cells to show what a comma means; this has none."""

import math
import re

import numpy as np

from ckd_core.errors import Refused

_DECIMAL = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?P<mark>[.,' ])\d{3}((?P=mark)\d{3})*((?!(?P=mark))[.,]\d+)?", re.ASCII)
_LONGEST = 20


def read_number(text: str, low: float = -math.inf, high: float = math.inf, whole: bool = False) -> float:
    """A point or a comma may mark the decimals, so "4,5" is 4.5.

    "1,200" and "1.200" could each be 1200 or 1.2, and are refused, unless the number must be `whole`.
    """
    text = " ".join(text.replace("−", "-").replace("’", "'").split())
    readings = []
    if grouped := _GROUPED.fullmatch(text):
        readings.append(float(text.replace(grouped["mark"], "").replace(",", ".")))
    if _DECIMAL.fullmatch(text) and not (whole and grouped):
        readings.append(float(text.replace(",", ".")))
    if not readings or len(text) > _LONGEST:
        raise Refused(f"“{text[:_LONGEST]}” is not a number. Type digits only, such as {45 if whole else 4.5}.")
    value, *other = readings
    if other:
        raise Refused(f"“{text}” could be {as_typed(value)} or {as_typed(other[0])}. Type the one you mean.")
    if not low <= value <= high or (whole and not value.is_integer()):
        raise Refused(f"“{text}” cannot be used. Type {'a whole' if whole else 'a'} number{_limits(low, high)}.")
    return value


def as_typed(value: float) -> str:
    """Text that `read_number` can read in only one way."""
    text = np.format_float_positional(value, 12, fractional=False, trim="-")
    return f"{text}0" if _GROUPED.fullmatch(text) else text


def _limits(low: float, high: float) -> str:
    if math.isinf(high):
        return "" if math.isinf(low) else f" of {low:.6g} or more"
    return f" from {low:.6g} to {high:.6g}"
