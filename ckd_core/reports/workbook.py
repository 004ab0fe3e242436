"""A table as an Excel workbook, in which text is always text, never a formula or a link.

XlsxWriter makes all but the rows under the header, as it would spend microseconds on each of millions of cells. Each
distinct value of a column is put into XML once, and Arrow joins those into rows.
"""

import heapq
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from html import escape
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from xlsxwriter import Workbook
from xlsxwriter.utility import cell_autofit_width, xl_col_to_name

from ckd_core.errors import Refused

ABOUT = "About this file"
_MOST_ROWS = 1_048_576
_MOST_CHARACTERS = 32_767
_WIDEST_PX, _NOTES_PX = 350, 800
_MEASURED = 20
_ROWS_AT_ONCE = 10_000
_DAY_0 = date(1899, 12, 30)
_PLAIN, _DAY = "General", "YYYY-MM-DD"
_HEADER = {"bold": True, "border": 1, "align": "center", "valign": "top"}
_SHEET, _TEXTS = "xl/worksheets/sheet1.xml", "xl/sharedStrings.xml"
# What XML cannot hold is written as _x0001_, and so is the start of any text that looks like such a code.
_CODED = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9a-fA-F]{4}_)")


@dataclass(frozen=True, eq=False)
class _Column:
    name: str
    distinct: list[object]
    places: pa.Array
    """Each row's among the distinct values; null for an empty cell."""
    number_format: str

    @classmethod
    def of(cls, name: str, values: pd.Series) -> "_Column":
        places, found = pd.factorize(values)
        distinct = found.tolist()
        shown_as = _DAY if distinct and isinstance(distinct[0], date) else _PLAIN
        return cls(name, distinct, pa.array(places, mask=places < 0), shown_as)

    @property
    def width_px(self) -> int:
        longest = heapq.nlargest(_MEASURED, map(str, self.distinct), key=len)
        return int(min(max(map(cell_autofit_width, [self.name, *longest])), _WIDEST_PX))


def excel_bytes(table: pd.DataFrame, notes: Sequence[str] = ()) -> bytes:
    """Its cells are text, numbers, truth values and days. Any `notes` have a second sheet."""
    if len(table) >= _MOST_ROWS:
        raise Refused(f"An Excel sheet holds under {_MOST_ROWS:,} rows. Narrow the list, or download it as CSV.")
    columns = [_Column.of(str(name), values) for name, values in table.items()]
    headed, styles = _with_header_only(columns, notes)
    texts = {name: at for at, name in enumerate(dict.fromkeys([*(each.name for each in columns), *notes]))}
    in_header = len(texts)
    cells = [
        pa.DictionaryArray.from_arrays(each.places, pa.array([_cell(v, style, texts) for v in each.distinct], "string"))
        for each, style in zip(columns, styles, strict=True)
    ]
    buffer = BytesIO()
    with ZipFile(headed) as parts, ZipFile(buffer, "w", ZIP_DEFLATED, compresslevel=1) as workbook:
        for name in parts.namelist():
            with workbook.open(name, "w") as part:
                if name == _SHEET:
                    part.writelines(_with_rows(parts.read(name), cells, len(table)))
                elif name == _TEXTS:
                    part.writelines(_with_texts(parts.read(name), list(texts)[in_header:]))
                else:
                    part.write(parts.read(name))
    return buffer.getvalue()


def _with_header_only(columns: Sequence[_Column], notes: Sequence[str]) -> tuple[BytesIO, list[int]]:
    """The workbook, and the number that it gave to each column's style."""
    buffer = BytesIO()
    with Workbook(buffer, {"in_memory": True}) as workbook:
        sheet, header = workbook.add_worksheet(), workbook.add_format(_HEADER)
        styles = {each: workbook.add_format({"num_format": each}) for each in (_PLAIN, _DAY)}
        sheet.freeze_panes(1, 1)
        for at, column in enumerate(columns):
            sheet.write_string(0, at, column.name, header)
            sheet.set_column_pixels(at, at, column.width_px, styles[column.number_format])
        if notes:
            about = workbook.add_worksheet(ABOUT)
            about.set_column_pixels(0, 0, _NOTES_PX, workbook.add_format({"text_wrap": True}))
            for at, note in enumerate(notes):
                about.write_string(at, 0, note)
    return buffer, [styles[each.number_format].xf_index or 0 for each in columns]


def _cell(value: object, style: int, texts: dict[str, int]) -> str | None:
    """Its XML after its address. Text is given a number in `texts`."""
    if isinstance(value, bool | np.bool_):
        return f'" t="b"><v>{value:d}</v></c>'
    if isinstance(value, date):
        value = (date.fromordinal(value.toordinal()) - _DAY_0) / timedelta(days=1)
    if isinstance(value, int | float | np.number) and math.isfinite(value):
        return f'" s="{style}"><v>{value:.16G}</v></c>'
    return f'" t="s"><v>{texts.setdefault(text, len(texts))}</v></c>' if (text := str(value)) else None


def _with_rows(sheet: bytes, cells: Sequence[pa.DictionaryArray], rows: int) -> Iterator[bytes]:
    before, end, after = sheet.partition(b"</sheetData>")
    letters = [xl_col_to_name(at) for at in range(len(cells))]
    yield re.sub(rb'(?<=<dimension ref=")[^"]*', f"A1:{letters[-1]}{rows + 1}".encode(), before)
    for start in range(0, rows, _ROWS_AT_ONCE):
        numbers = pa.array(np.arange(start, min(start + _ROWS_AT_ONCE, rows)) + 2).cast(pa.string())
        addressed = (
            pc.binary_join_element_wise(
                f'<c r="{letter}', numbers, column.slice(start, _ROWS_AT_ONCE).dictionary_decode(), ""
            )
            for letter, column in zip(letters, cells, strict=True)
        )
        joined = pc.binary_join_element_wise('<row r="', numbers, '">', *addressed, "</row>", "", null_handling="skip")
        yield b"".join(joined.cast(pa.binary()).to_pylist())
    yield end + after


def _with_texts(shared: bytes, texts: Sequence[str]) -> Iterator[bytes]:
    before, end, after = shared.partition(b"</sst>")
    yield re.sub(rb' count="\d+" uniqueCount="\d+"', b"", before, count=1)
    for start in range(0, len(texts), _ROWS_AT_ONCE):
        some = (escape(text[:_MOST_CHARACTERS], quote=False) for text in texts[start : start + _ROWS_AT_ONCE])
        xml = "".join(f'<si><t xml:space="preserve">{text}</t></si>' for text in some)
        yield _CODED.sub(lambda found: f"_x{ord(found[0]):04X}_", xml).encode(errors="replace")
    yield end + after
