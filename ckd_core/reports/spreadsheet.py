"""Tables as files in which a spreadsheet finds no formula."""

import pandas as pd

# A plain negative number, as some patient ids are, is no formula.
_FORMULA = r"^(?!-[0-9]+$)(?=\s*[=+@-]|[\t\r])"


def csv_bytes(table: pd.DataFrame) -> bytes:
    """UTF-8 CSV, with an apostrophe before any text that a spreadsheet would run."""
    safe = table.rename(columns=lambda header: _as_text(pd.Series([header], dtype=object))[0])
    for column in safe.select_dtypes(["object", "string", "category"]):
        safe[column] = _as_text(safe[column].astype(object))
    return str(safe.to_csv(index=False, lineterminator="\n")).encode()


def _as_text(values: pd.Series) -> pd.Series:
    return values.astype("string[python]").str.replace(_FORMULA, "'", regex=True)
