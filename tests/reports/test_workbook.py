from datetime import date, datetime
from io import BytesIO

import numpy as np
import openpyxl
import pandas as pd
import pytest
from python_calamine import CalamineWorkbook

from ckd_core.errors import Refused
from ckd_core.reports.workbook import excel_bytes


def read(content):
    return CalamineWorkbook.from_filelike(BytesIO(content)).get_sheet_by_index(0, load_merged_cells=False).to_python()


def test_text_stays_the_same_text():
    texts = [
        "=1+1",
        "{=A1}",
        "@x",
        "007",
        "http://a.example",
        " pad ",
        "<b>&amp;</b>",
        "é\n肾",
        "a\x01b",
        "_x0041_",
        "id",
    ]
    content = excel_bytes(pd.DataFrame({"id": texts, "=id": texts[::-1]}))
    rows = read(content)
    assert rows == [["id", "=id"], *map(list, zip(texts, texts[::-1], strict=True))]
    cells = [cell for row in openpyxl.load_workbook(BytesIO(content)).active for cell in row]
    assert {(cell.data_type, cell.hyperlink) for cell in cells} == {("s", None)}


def test_numbers_days_and_flags_keep_their_types_and_gaps_are_empty():
    table = pd.DataFrame(
        {
            "risk": [0.125, np.nan, 1e-7],
            "age": [70, 0, -3],
            "day": [date(2024, 2, 29), pd.NaT, date(1950, 1, 1)],
            "sure": [True, False, True],
            "note": ["", None, "x" * 40_000],
        }
    )
    sheet, about = openpyxl.load_workbook(BytesIO(excel_bytes(table, ["=A note", "age"])))
    assert [(cell.value, cell.data_type) for cell in about["A"]] == [("=A note", "s"), ("age", "s")]
    assert list(sheet.values)[1:] == [
        (0.125, 70, datetime(2024, 2, 29), True, None),
        (None, 0, None, False, None),
        (1e-7, -3, datetime(1950, 1, 1), True, "x" * 32_767),
    ]
    assert [cell.number_format for cell in sheet[2][:3]] == ["General", "General", "YYYY-MM-DD"]
    assert sheet["D2"].data_type == "b"
    assert sheet.freeze_panes == "B2"


@pytest.mark.parametrize("rows", [0, 20_001])
def test_every_row_is_written_in_order(rows):
    table = pd.DataFrame({"id": [f"p{row}" for row in range(rows)], "row": range(rows)})
    content = BytesIO(excel_bytes(table))
    assert openpyxl.load_workbook(content, read_only=True).active.max_row == rows + 1
    assert read(content.getvalue()) == [["id", "row"], *table.to_numpy().tolist()]


def test_more_rows_than_a_sheet_holds_are_refused():
    with pytest.raises(Refused, match="download it as CSV"):
        excel_bytes(pd.DataFrame({"row": range(1_048_576)}))
