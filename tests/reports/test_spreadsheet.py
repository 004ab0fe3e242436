import csv

import pandas as pd

from ckd_core.reports.spreadsheet import csv_bytes


def test_text_that_a_spreadsheet_would_run_gets_an_apostrophe_and_nothing_else_changes():
    formulas, harmless = ["=1+1", "+A1", "-1+2", "@x", " =1", "\t1"], ["00123", "-4353160957725823366", "O'Neil", "a=b"]
    table = pd.DataFrame({"=id": [*formulas, *harmless, None], "risk": -0.5})
    header, *rows = csv.reader(csv_bytes(table).decode().splitlines())
    assert header == ["'=id", "risk"]
    assert rows == [[text, "-0.5"] for text in [*("'" + formula for formula in formulas), *harmless, ""]]
