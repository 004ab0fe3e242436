"""Numbers as people type them: `12,5`, `1 234.5`, `>60`, `45 mg/g`, `6.8 H`."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ckd_core.ingest.cells import SAS_ZERO, is_missing, plain
from ckd_core.ingest.columns.precedents import note_shown, shown_before
from ckd_core.ingest.ledger import Column, ImportLog, place_of
from ckd_core.ingest.values.units import find_unit
from ckd_core.statistics.arrays import BoolArray

NO_RESULT = (-9999, -999, -99, 9999, 99999)
_TYPED = re.compile(
    r"(?P<bound>[<>]=?|[≤≥])? ?(?P<sign>[-+−])?(?P<digits>\d[\d.,]*|[.,]\d+|\d{1,3}([ '’]\d{3})+([.,]\d+)?)"
    r"(?P<exponent>e[-+]?\d+)?(?P<or_more>\+)? ?(?P<unit>[(\[]?[a-zμ%].*)?",
    re.ASCII,
)
# A laboratory marks the very results that matter most.
_MARK = r"(?:HH?|LL?|(?i:hi|lo|(?:critical(?:ly)? )?(?:high|low)|crit(?:ical)?|abn(?:ormal)?)|[*!↑↓]+)"
_FLAG = re.compile(
    rf"^[*!↑↓]+ ?|(?:(?<=\d)| )(?:{_MARK}|\({_MARK}\)|\[{_MARK}\])(?: ?[*!]+)?$|(?<=\d) ?(?:HH?|[*!]+)(?= )"
)
_WRITTEN_WITH = {
    ".": re.compile(r"\d*\.?\d+|\d+\.|[1-9]\d{0,2}(,\d{3})+(\.\d+)?"),
    ",": re.compile(r"\d*,?\d+|[1-9]\d{0,2}(\.\d{3})+(,\d+)?"),
}
# A postcode's leading zero, or more digits than a float holds.
_IDENTIFIER = r"0\p{Nd}+|\p{Nd}{16,}"
# These need no `parse`, unless a comma is the decimal mark and they could be thousands.
_BARE = r"-?\d{1,99}(\.\d+)?"
_MAYBE_THOUSANDS = r"-?[1-9]\d{0,2}\.\d{3}"
# One slip of the keyboard should not turn a lab into text.
_NUMERIC_SHARE = 0.95


class Typed(NamedTuple):
    """A cell that holds a number."""

    values: dict[str, float]
    """Its value under each decimal mark that it could have been written with."""
    bound: int
    """1 for `>60`, -1 for `<3`, else 0."""
    unit: str | None

    def value(self, decimal_mark: str) -> float:
        return self.values.get(decimal_mark, next(iter(self.values.values())))


def parse(text: str) -> Typed | None:
    text = "0" if SAS_ZERO.fullmatch(text) else _FLAG.sub("", text)
    found = _TYPED.fullmatch(text) or _TYPED.fullmatch(plain(text))
    if not found:
        return None
    unit, rest = _typed_unit(found["unit"]) if found["unit"] else (None, "")
    digits = re.sub("[ '’]", "", found["digits"])
    sign = -1 if found["sign"] in ("-", "−") else 1
    values = {
        mark: sign * float(digits.replace(other, "").replace(mark, ".") + (found["exponent"] or ""))
        for mark, other in (".,", ",.")
        if _WRITTEN_WITH[mark].fullmatch(digits)
    }
    if rest.strip() or not values or not all(map(math.isfinite, values.values())):
        return None
    bound = -1 if found["bound"] in ("<", "<=", "≤") else int(bool(found["bound"] or found["or_more"]))
    return Typed(values, bound, unit)


def _typed_unit(text: str) -> tuple[str | None, str]:
    """After a number, a unit may be in brackets, and `y` is years."""
    bare = text[1:-1] if text[0] + text[-1] in ("()", "[]") else text
    return find_unit("years" if bare == "y" else bare)


def with_unit(text: str, unit: str) -> str:
    """A cell with this unit after its number, unless it has a unit or no number."""
    cell = parse(text)
    return f"{_FLAG.sub('', text)} {unit}" if cell and not cell.unit else text


def marks_shown(cells: Iterable[Typed | None]) -> set[str]:
    """The decimal marks that some cells can only have been written with."""
    return {mark for cell in cells if cell and len(cell.values) == 1 for mark in cell.values}


def telling_cells(texts: pa.Array) -> dict[str, Typed | None]:
    """Parse all that say anything of the decimal mark. Of the bare numbers, the first of each form speaks for it."""
    is_bare, in_doubt = _matches(texts, _BARE), _matches(texts, _MAYBE_THOUSANDS)
    is_pointed = is_bare & ~in_doubt & np.asarray(pc.match_substring(texts, "."))
    telling = ~is_bare
    for form in (in_doubt, is_pointed):
        telling[np.flatnonzero(form)[:1]] = True
    return {text: parse(text) for text in texts.filter(telling).to_pylist()}


def _matches(texts: pa.Array, pattern: str) -> BoolArray:
    return np.asarray(pc.match_substring_regex(texts, f"^({pattern})$"))


def read_numbers(column: Column, table_marks: set[str], ledger: ImportLog) -> pd.DataFrame:
    """The `value`, `is_bound` and `unit` of each of a column's texts. Others are missing, or are set aside."""
    texts = ledger.text_array(column)
    typed = telling_cells(texts)
    unreadable = [text for text, cell in typed.items() if cell is None and not is_missing(text)]
    ledger.set_aside_texts(column, unreadable, "Not a number")
    mark = decimal_mark(column, typed, table_marks, ledger)
    if mark == ",":
        typed |= {text: parse(text) for text in texts.filter(_matches(texts, _MAYBE_THOUSANDS)).to_pylist()}
    cells = {text: cell for text, cell in typed.items() if cell}
    values = np.array(pc.if_else(_matches(texts, _BARE), texts, None).cast(pa.float64()))
    is_bound, units = np.zeros(len(texts), bool), np.full(len(texts), None)
    places = pc.index_in(pa.array(list(cells), pa.string()), texts).to_pylist() if cells else []
    for at, cell in zip(places, cells.values(), strict=True):
        values[at], is_bound[at], units[at] = cell.value(mark), cell.bound, cell.unit
    numbers = pd.DataFrame({"value": values, "is_bound": is_bound, "unit": units}, pd.Index(np.asarray(texts), object))
    if (is_filler := np.isin(values, NO_RESULT)).any():
        ledger.note(f"Read {' and '.join(numbers.index[is_filler])} as missing.", column)
    return numbers[~is_filler & ~np.isnan(values)]


def decimal_mark(column: Column, typed: dict[str, Typed | None], table_marks: set[str], ledger: ImportLog) -> str:
    """Only a cell such as 1,234 needs one: the column settles it, else its earlier rows, the table or the user."""
    unclear = [text for text, cell in typed.items() if cell and len(set(cell.values.values())) == 2]
    marks = marks_shown(typed.values())
    note_shown("decimal_mark", column.header, marks, ledger)
    if not marks and len(table_marks) != 1 and not ledger.answers.choice("decimal_mark"):
        marks = shown_before("decimal_mark", column.header, ledger)
    marks = marks or table_marks
    if not (unclear and "decimal_mark" in ledger.answers.choices):
        if len(marks) == 1:
            return next(iter(marks))
        if not unclear or not (marks or any("," in text for text in unclear)):
            return "."
    place = place_of(column, unclear[0], ledger)
    answer = ledger.ask(
        "decimal_mark",
        f'Column "{column.header}" has a number that can be read in two ways, on {place}. '
        "Which mark comes before the decimals in this file?",
        {"point": "A point: 1,234.5", "comma": "A comma: 1.234,5"},
        column.header,
    )
    return "," if answer == "comma" else "."


def is_numeric(counts: Mapping[str, int] | pd.Series) -> bool:
    """Whether a column that has each text so many times holds numbers. Cells that say "missing" do not count."""
    counts = pd.Series(counts, dtype=int)
    texts = pa.array(counts.index, pa.string())
    others = {text: count for text, count in counts[~_matches(texts, _BARE)].items() if not parse(str(text))}
    numeric = counts.sum() - sum(others.values())
    worded = sum(count for text, count in others.items() if not is_missing(str(text)))
    return bool(numeric >= _NUMERIC_SHARE * (numeric + worded)) and not _matches(texts, _IDENTIFIER).any()
