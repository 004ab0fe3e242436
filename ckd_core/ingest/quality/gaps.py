"""Months from which records seem to be missing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import groupby
from math import sqrt
from statistics import median

_THIN_SHARE = 0.5
_USUAL_MONTHS = 12
_CHANCE_DEVIATIONS = 3
_SD_PER_MAD = 1.4826


@dataclass(frozen=True)
class Gap:
    """A run of thin months, each given by its first day."""

    kind: str | None
    """The one kind of event that is thin; None where the records as a whole are."""
    first_month: date
    last_month: date
    events: int
    expected: int


def find_gaps(monthly: Sequence[tuple[date, int]], by_kind: Mapping[str, Mapping[date, int]]) -> tuple[Gap, ...]:
    """A month is thin with under half the usual volume of both the months before it and those after.

    So growth, a lasting fall and the late end of an extract are no gaps. One feed can stop while the total holds up,
    so each kind is checked too.
    """
    months = [month for month, _ in monthly]
    whole = _gaps(None, months, [count for _, count in monthly])
    single = [
        gap
        for kind, counts in by_kind.items()
        for gap in _gaps(kind, months, [counts.get(month, 0) for month in months])
        if not any(each.first_month <= gap.first_month and gap.last_month <= each.last_month for each in whole)
    ]
    return tuple(sorted([*whole, *single], key=lambda gap: gap.first_month))


def _gaps(kind: str | None, months: list[date], counts: list[int]) -> list[Gap]:
    expected = list(map(min, _usual_where_thin(counts), _usual_where_thin(counts[::-1])[::-1]))
    runs = (list(run) for thin, run in groupby(range(len(months)), lambda at: expected[at] > 0) if thin)
    return [
        Gap(
            kind, months[run[0]], months[run[-1]], sum(counts[at] for at in run), round(sum(expected[at] for at in run))
        )
        for run in runs
    ]


def _usual_where_thin(counts: list[int]) -> list[float]:
    """The usual volume so far for each month that falls far short of it, and 0 for the others."""
    sound: list[int] = []
    found = []
    for count in counts:
        # Thin months stay out of the standard, or a long gap would become its own.
        recent = sound[-_USUAL_MONTHS:] or [count]
        usual = median(recent)
        spread = max(sqrt(usual), _SD_PER_MAD * median(abs(each - usual) for each in recent))
        thin = count < min(_THIN_SHARE * usual, usual - _CHANCE_DEVIATIONS * spread)
        found.append(usual if thin else 0.0)
        if not thin:
            sound.append(count)
    return found
