"""A clinic's monthly spreadsheet."""

import pandas as pd

USUAL = {"age": 69, "sex": "F", "egfr": 55, "acr_mg_g": 100, "potassium": 4.0, "under_nephrology": 1}
USUAL |= {"on_krt": 0, "clinic": "North"}


def clinic_list(path, without=(), others="S", **changes):
    """Twelve steady patients whose ids begin with `others`, and the named ones as they differ from the usual."""
    steady = {f"{others}{number}": {"egfr": 50 + number % 5} for number in range(12)}
    rows = [{"patient_id": each, "name": f"Pat {each}", **USUAL, **own} for each, own in (steady | changes).items()]
    pd.DataFrame(rows).drop(columns=list(without)).to_csv(path, index=False)
    return path
