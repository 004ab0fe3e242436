"""The span of the records, and the date through which they look complete, from their volume by month."""

from dataclasses import dataclass
from datetime import date, timedelta

import pandas as pd

FULL_SHARE = 0.8
"""A complete month has at least this share of the median daily volume of the twelve months before it."""

# A trickle that goes on for a year would otherwise become its own standard.
_LEAST_SHARE_OF_USUAL = 1 / 3
_OUTER_SHARE = 0.02
_STRAY_SHARE_OF_USUAL = 0.01
_STRAY_GAP_MONTHS = 12
_LONG_WEEKEND = timedelta(days=3)


@dataclass(frozen=True)
class Volume:
    first_date: date
    last_date: date
    complete_through: date
    monthly: tuple[tuple[date, int], ...]
    strays: int
    """How many events lie outside the span."""


def measure_volume(events_by_day: dict[date, int]) -> Volume:
    daily = pd.Series(list(events_by_day.values()), pd.PeriodIndex(list(events_by_day), freq="D")).sort_index()
    months = pd.PeriodIndex(daily.index).asfreq("M")
    monthly = _without_strays(daily.groupby(months).sum())
    days = daily.index[months.isin(monthly.index)]
    first, last = days[0].start_time.date(), days[-1].start_time.date()
    rate = monthly / pd.PeriodIndex(monthly.index).days_in_month
    before = rate.rolling(12, min_periods=1).median().shift().fillna(0)
    full = rate[(rate >= FULL_SHARE * before) & (rate >= _LEAST_SHARE_OF_USUAL * rate.median())]
    month_end = full.index[-1].end_time.date()
    return Volume(
        first_date=first,
        last_date=last,
        complete_through=month_end if month_end <= last + _LONG_WEEKEND else last,
        monthly=tuple((month.start_time.date(), int(monthly[month])) for month in monthly.index),
        strays=int(daily.sum() - monthly.sum()),
    )


def are_shifted(events_by_day: dict[date, int]) -> bool:
    """Whether most events lie over a year ahead, as when each patient's dates were moved to hide who they are."""
    horizon = date.today() + timedelta(days=366)
    return 2 * sum(count for day, count in events_by_day.items() if day > horizon) > sum(events_by_day.values())


def without_calendar(events_by_day: dict[date, int]) -> Volume:
    return Volume(min(events_by_day), max(events_by_day), max(events_by_day), (), 0)


def _without_strays(monthly: pd.Series) -> pd.Series:
    """From the months that hold the bulk of the events, go outwards while months are near and not almost empty."""
    share = monthly.cumsum() / monthly.sum()
    bulk = monthly[share.index[share >= _OUTER_SHARE][0] : share.index[share >= 1 - _OUTER_SHARE][0]]
    busy = monthly.index[monthly >= _STRAY_SHARE_OF_USUAL * bulk.median()]
    first, last = bulk.index[0], bulk.index[-1]
    for month in busy[busy < first][::-1]:
        first = month if (first - month).n <= _STRAY_GAP_MONTHS else first
    for month in busy[busy > last]:
        last = month if (month - last).n <= _STRAY_GAP_MONTHS else last
    return monthly.reindex(pd.period_range(first, last), fill_value=0)


def volume_notes(volume: Volume) -> list[str]:
    if not volume.monthly:
        return ["These dates compare only within a patient, so each patient's last contact stands in for today."]
    through = _day(volume.complete_through)
    notes = [f"The records run from {_day(volume.first_date)} to {_day(volume.last_date)}."]
    if volume.strays:
        notes[0] += f" Stray events outside that span ({volume.strays:,}) were kept."
    if volume.complete_through >= volume.last_date:
        return [*notes, f"The records look complete through {through}: their volume holds up to the end."]
    full = [count for month, count in volume.monthly if month <= volume.complete_through][-1]
    month, count = volume.monthly[-1]
    return [
        *notes,
        f"The records look complete through {through}, the last month with {FULL_SHARE:.0%} or more of the usual "
        f"volume of the year before. They then thin out, from {full:,} events in that month to {count:,} in "
        f"{month:%B %Y}, so later events are undercounted.",
    ]


def _day(day: date) -> str:
    return f"{day.day} {day:%B %Y}"
