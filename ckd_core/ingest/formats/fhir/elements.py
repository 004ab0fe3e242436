"""FHIR's elements, read from JSON that may have any shape: texts, references and dates."""

import math
import re
import unicodedata
from calendar import monthrange
from datetime import date
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import unquote

from ckd_core.ingest.values.dates import readings

_DATE = re.compile(r"(\d{4})(?:-(\d\d)(?:-(\d\d))?)?", re.ASCII)
_UNIT_DAYS = {"h": 1 / 24, "d": 1, "day": 1, "wk": 7, "week": 7, "mo": 30, "month": 30, "a": 365, "year": 365}


def at(element: Any, *path: str) -> Any:
    """What lies at a path, taking the first of each list on the way."""
    for step in path:
        if isinstance(element, list) and element:
            element = element[0]
        if not isinstance(element, dict):
            return None
        element = element.get(step)
    return element


def every(element: Any, *path: str) -> list[Any]:
    found = at(element, *path)
    return found if isinstance(found, list) else [] if found is None else [found]


def text(element: Any, *path: str) -> str | None:
    found = at(element, *path)
    if not isinstance(found, str):
        return None
    if not found.isascii():
        # JSON can escape half a character, which cannot be stored.
        found = unicodedata.normalize("NFC", found.encode(errors="replace").decode())
    return found.strip() or None


def number(element: Any, *path: str) -> float | None:
    try:
        value = float(text(element, *path) or "nan")
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def codes(concept: Any) -> list[str]:
    """Of a status, whether it is a bare code or a concept."""
    found = [text(concept), *(text(coding, "code") for coding in every(concept, "coding"))]
    return [code for code in found if code]


def extension(element: Any, url_end: str) -> Any:
    return next((each for each in every(element, "extension") if (text(each, "url") or "").endswith(url_end)), None)


def reference(element: Any, target: str) -> str | None:
    """A reference without its version. One by identifier is written as a conditional reference would be."""
    if written := text(element, "reference"):
        return unquote(written) if "?" in written else written.partition("/_history/")[0]
    return next(iter(identifier_references(at(element, "identifier"), target)), None)


def identifier_references(identifier: Any, target: str) -> list[str]:
    """The conditional references that find an identifier, the more exact first."""
    system, value = text(identifier, "system"), text(identifier, "value")
    tokens = [] if not value else [f"{system}|{value}", value] if system else [value]
    return [f"{target}?identifier={token}" for token in tokens]


class DaySpan(NamedTuple):
    """The days that a date may mean: one, or those of a month or a year."""

    first: date
    last: date


def days(written: str | None) -> DaySpan | None:
    """The calendar day is the one written, whatever time and zone follow."""
    return _days(written[:10]) if written else None


@lru_cache(maxsize=65_536)
def _days(written: str) -> DaySpan | None:
    if not (found := _DATE.fullmatch(written)):
        return None
    year, month, day = found.groups()
    if not (known := readings(f"{year}-{month or 12}-{day or 28}").get("dmy")):
        return None
    if day:
        return DaySpan(known, known)
    return DaySpan(date(known.year, int(month or 1), 1), known.replace(day=monthrange(known.year, known.month)[1]))


def duration_days(duration: Any) -> float | None:
    value, unit = number(duration, "value"), text(duration, "code") or text(duration, "unit") or "d"
    length = _UNIT_DAYS.get(unit.lower().removesuffix("s"))
    return value * length if value and value > 0 and length else None


def period_days(period: Any) -> float | None:
    """Both ends count."""
    start, end = days(text(period, "start")), days(text(period, "end"))
    return (end.last - start.first).days + 1 if start and end and end.last >= start.first else None
