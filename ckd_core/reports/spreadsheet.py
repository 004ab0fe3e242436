"""Tables as files in which a spreadsheet finds no formula."""

from collections.abc import Iterator, Sequence
from io import BytesIO

import pandas as pd

from ckd_core.errors import Refused

_EXCEL_ROWS = 1_048_576
# A plain negative number, as some patient ids are, is no formula.
_FORMULA = r"^(?!-[0-9]+$)(?=\s*[=+@-]|[\t\r])"


def csv_bytes(table: pd.DataFrame) -> bytes:
    """UTF-8 CSV, with an apostrophe before any text that a spreadsheet would run."""
    safe = table.rename(columns=lambda header: _as_text(pd.Series([header], dtype=object))[0])
    for column in safe.select_dtypes(["object", "string", "category"]):
        safe[column] = _as_text(safe[column].astype(object))
    return str(safe.to_csv(index=False, lineterminator="\n")).encode()


def excel_bytes(table: pd.DataFrame, percentages: Sequence[str] = ()) -> bytes:
    """A workbook in which text is always text, never a formula or a link. Fractions can show as `percentages`."""
    if len(table) >= _EXCEL_ROWS:
        raise Refused(f"An Excel sheet holds under {_EXCEL_ROWS:,} rows. Narrow the list, or download it as CSV.")
    buffer, options = BytesIO(), {"strings_to_formulas": False, "strings_to_urls": False}
    with pd.ExcelWriter(buffer, engine="xlsxwriter", engine_kwargs={"options": options}) as workbook:
        table.to_excel(workbook, index=False, freeze_panes=(1, 1))
        sheet = next(iter(workbook.sheets.values()))
        # Without this, text in the form {=...} would still become an array formula.
        for (row, column), text in _braced(table):
            sheet.write_string(row + 1, column, text)
        as_percentage = workbook.book.add_format({"num_format": "0.0%"})
        for column in map(table.columns.get_loc, percentages):
            sheet.set_column(column, column, None, as_percentage)
        sheet.autofit(max_width=350)
    return buffer.getvalue()


def _braced(table: pd.DataFrame) -> Iterator[tuple[tuple[int, int], str]]:
    for column, (_, values) in enumerate(table.items()):
        if values.dtype == object:
            yield from (((row, column), text) for row, text in enumerate(values) if str(text).startswith("{="))


def _as_text(values: pd.Series) -> pd.Series:
    return values.astype("string[python]").str.replace(_FORMULA, "'", regex=True)
