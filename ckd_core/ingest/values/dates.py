"""Dates as people write them, each read as the calendar day on the page, whatever time or zone follows."""

import re
from collections.abc import Collection
from datetime import date, timedelta
from functools import lru_cache

from ckd_core.ingest.cells import SAS_ZERO, is_missing, plain
from ckd_core.ingest.columns.precedents import note_shown, shown_before
from ckd_core.ingest.ledger import Column, ImportLog, place_of
from ckd_core.ingest.values import stand_ins

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAME = r"(?P<m>[a-z]{3})[a-z]*\.?"
_YEAR = r"(?P<y>\d{4}|\d\d)"
_TIME = r"([t ,:]+\d{1,2}:?\d\d.*)?"
_SETTLED = [
    re.compile(form + _TIME, re.ASCII)
    for form in (
        r"(?P<y>\d{4})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)",
        r"(?P<y>\d{4})(?P<m>\d\d)(?P<d>\d\d)(\.0)?",
        rf"(?P<d>\d\d?)(st|nd|rd|th|\.)?[-/ ]?{_NAME}[-/, ]*{_YEAR}",
        rf"{_NAME}[-/ ](?P<d>\d\d?)(st|nd|rd|th)?[-/, ]+{_YEAR}",
    )
]
_EITHER_ORDER = re.compile(rf"(\d\d?)[-/.](\d\d?)[-/.]{_YEAR}{_TIME}", re.ASCII)
_SERIAL = re.compile(r"(\d{5})([.,]\d+)?", re.ASCII)
_NO_DATE = re.compile(
    r"(0001|1753|1800|1899|1900|2[3-9]\d\d|[3-9]\d{3})([-/.]\d\d?[-/.]\d\d?|0101|123[01])"
    r"|\w{1,3}[-/. ]?\w{1,3}[-/., ]+(0001|1753|1800|1899|1900|2[3-9]\d\d|[3-9]\d{3})|\d\d[a-z]{3}(1899|1900|9999)"
    r"|[-0/.: ]+|99/99/99|9{5,8}|2958465|-[19]|-?99+",
    re.ASCII,
)
_SERIAL_ZERO = date(1899, 12, 30)
_COUNT = re.compile(r"-?\d{1,5}", re.ASCII)
# 1975 to a spreadsheet, and 2035 to SAS and Stata.
_LATEST_COUNT_FROM_1960 = 27_400
ORIGINS = {"1900": "From 1900, as spreadsheets do", "1960": "From 1960, as SAS and Stata do"}
ORDERS = {"dmy": "Day first: 03/04 is 3 April", "mdy": "Month first: 03/04 is 4 March"}


# Each table of a set of records has much the same days.
@lru_cache(maxsize=16_384)
def readings(text: str) -> dict[str, date]:
    """The day that a text names under each order, `dmy` and `mdy`, that it could be written in."""
    text = plain(text)
    days: dict[str, date | None] = {}
    if found := _EITHER_ORDER.fullmatch(text):
        days = {"dmy": _day(found["y"], found[2], found[1]), "mdy": _day(found["y"], found[1], found[2])}
    elif found := _SERIAL.fullmatch(text):
        days = dict.fromkeys(ORDERS, _believable(_SERIAL_ZERO + timedelta(int(found[1]))))
    elif found := next(filter(None, (form.fullmatch(text) for form in _SETTLED)), None):
        days = dict.fromkeys(ORDERS, _day(found["y"], found["m"], found["d"]))
    return {order: day for order, day in days.items() if day}


def _day(year: str, month: str, day: str) -> date | None:
    try:
        full_year = int(year)
        if len(year) == 2:
            full_year += 2000 if 2000 + full_year <= date.today().year else 1900
        return _believable(date(full_year, int(month) if month.isdigit() else _MONTHS.index(month) + 1, int(day)))
    except ValueError:
        return None


def _believable(day: date) -> date | None:
    # Databases write "no date" as 1900-01-01 or 9999-12-31. De-identified dates may be shifted to the 2200s.
    return day if date(1900, 1, 1) < day < date(2260, 1, 1) else None


def is_no_date(text: str) -> bool:
    """Whether a cell is how some program writes "no date": 0, 1899-12-30, 1900-01-01, 9999-12-31."""
    bare = re.sub(r"(?<=\d)[t ,:]+\d\d?:\d\d.*", "", plain(text))
    return bool(_NO_DATE.fullmatch(bare) or SAS_ZERO.fullmatch(text)) and not readings(text)


def are_dates(texts: Collection[str]) -> bool:
    """Whether all are dates or stand for none, and some are more than bare numbers."""
    is_written = any(re.search(r"\d\W\w+\W+\d|\d[a-z]{3}\d", text.lower()) for text in texts)
    return is_written and all(readings(text) or is_no_date(text) for text in texts)


def meaning_none(column: Column, ledger: ImportLog) -> set[str]:
    """The texts that stand for no date. One that could be a real day is asked about."""
    texts = [text for text in ledger.texts(column) if not is_missing(text)]
    none = set(filter(is_no_date, texts))
    days = {text: min(either.values()) for text in texts if (either := readings(text))}
    far_off = stand_ins.far_off(set(days.values()))
    if doubtful := [text for text, day in days.items() if day in far_off]:
        text = (
            f'Column "{column.header}" has a far-off date, as on {place_of(column, doubtful[0], ledger)}. '
            "Is that real, or does it mean none?"
        )
        if ledger.ask(f"{column.role}_far_off", text, stand_ins.OPTIONS, column.header) == "missing":
            none.update(doubtful)
    if none:
        ledger.note("Read as no date", column, quoting=sorted(none))
    return none


def holds_dates(column: Column, ledger: ImportLog) -> bool:
    sample = [text for text in ledger.sample(column) if not is_missing(text)]
    return 2 * sum(bool(readings(text)) for text in sample) > len(sample)


def read_dates(column: Column, ledger: ImportLog) -> dict[str, date]:
    """The day in each of a column's texts. Others are missing, or are set aside as unreadable."""
    none = meaning_none(column, ledger) if column.role in ("death_date", "event_date") else set()
    days = {text: readings(text) for text in ledger.texts(column) if not is_missing(text) and text not in none}
    if _counts_from_1960(column, list(days), ledger):
        days = {text: _since_1960(text) if _COUNT.fullmatch(text) else either for text, either in days.items()}
    elif any(_SERIAL.fullmatch(text) for text in days):
        ledger.note("Read five-digit numbers as spreadsheet dates (44197 is 1 January 2021).", column)
    order = _order(column, days, ledger)
    ledger.set_aside_texts(column, [text for text in days if order not in days[text]], "Not a date")
    return {text: either[order] for text, either in days.items() if order in either}


def _order(column: Column, days: dict[str, dict[str, date]], ledger: ImportLog) -> str:
    """The order that the rows show; else the user's; else the one that the column's earlier rows all showed."""
    key, header = f"{column.role}_order", column.header
    shown = {order for either in days.values() if len(either) == 1 for order in either}
    unclear = [text for text, either in days.items() if len(set(either.values())) == 2]
    note_shown("order", header, shown, ledger)
    if (given := ledger.answers.choices.get(key)) in ORDERS and shown <= {given}:
        ledger.keep(key, header, given)
    whose = "its"
    if unclear and not shown and not ledger.answers.choice(key, header):
        earlier = shown_before("order", header, ledger)
        shown, whose = earlier if len(earlier) == 1 else set(), "the earlier extracts'"
    order = min(shown, default="dmy")
    if len(shown) == 2:
        doubt = "has dates in both orders"
    elif unclear and not shown:
        doubt = f"has dates that can be read in two ways, as on {place_of(column, unclear[0], ledger)}"
    else:
        if unclear:
            ledger.note(f"Read with the {'day' if order == 'dmy' else 'month'} first, as {whose} rows show.", column)
        return order
    return ledger.ask(key, f'Column "{header}" {doubt}. Does the day or the month come first?', ORDERS, header) or order


def _counts_from_1960(column: Column, texts: list[str], ledger: ImportLog) -> bool:
    """A date without its format is a count of days. Small ones are asked about, unless they are plausible births."""
    counts = [int(text) for text in texts if _COUNT.fullmatch(text)]
    if not counts or max(counts) >= _LATEST_COUNT_FROM_1960:
        return False
    in_doubt = min(counts) < -999 if column.role == "birth_date" else max(counts) >= 10_000
    if not in_doubt and not ledger.answers.choice("day_count"):
        return False
    place = place_of(column, next(filter(_COUNT.fullmatch, texts)), ledger)
    text = f'Column "{column.header}" holds counts of days, as on {place}. From when do they count?'
    return ledger.ask("day_count", text, ORIGINS, column.header) == "1960"


def _since_1960(text: str) -> dict[str, date]:
    day = _believable(date(1960, 1, 1) + timedelta(int(text)))
    return dict.fromkeys(ORDERS, day) if day else {}
