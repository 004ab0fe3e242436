import io

import pandas as pd
import pytest

from ckd_core.reports.downloads import TableFile, cohort_file, quality_file, selection_file
from ckd_core.studies.horizons import FIVE_YEARS


@pytest.mark.parametrize(("rows", "about"), [(0, []), (1, ["One. Two."]), (3, ["One.", "Two.", ""])])
def test_a_csv_is_one_table_with_a_byte_order_mark_and_every_note(rows, about):
    content = TableFile(pd.DataFrame({"Name": ["Zoë"] * rows}), ["One.", "Two."]).csv()
    assert content.startswith(b"\xef\xbb\xbfName,About this file\n")
    read = pd.read_csv(io.BytesIO(content), keep_default_na=False)
    assert read.to_dict("list") == {"Name": ["Zoë"] * rows, "About this file": about}


def test_a_share_is_in_per_cent_and_never_rounded_up_and_a_hidden_one_stays_hidden():
    shares = pd.DataFrame({"label": ["Gout", "Asthma"], "inside": [0.07, "*"], "outside": [0.04999999, 0.29]})
    assert selection_file(shares, "Diagnosis").rows.to_dict("list") == {
        "Diagnosis": ["Gout", "Asthma"],
        "Selected (%)": [7, "*"],
        "The rest (%)": [4.999, 29],
    }


def test_a_measure_has_its_label_and_no_share_where_its_counts_are_hidden():
    counts = {"numerator": [30, "*"], "denominator": [120, "*"]}
    rows = quality_file(pd.DataFrame({"measure": "late-referral", "clinic": ["A", "B"], **counts}), "Today.").rows
    assert list(rows) == ["Measure", "Practice", "Share (%)", "Patients", "Of"]
    assert rows["Measure"][0].endswith("(lower is better)")
    assert rows["Share (%)"][0] == 25 and pd.isna(rows["Share (%)"][1])


def test_a_cohorts_results_are_in_the_sites_units():
    stored = {"pseudonym": ["x"], "age": 70.0, "male": 1.0, "acr_mg_g": 88.4, "event": 0.0, "risk_5y": 0.125}
    file = cohort_file(pd.DataFrame(stored), "kidney failure", "KFRE", [FIVE_YEARS], si=True)
    assert file.rows.iloc[0].to_dict() == {
        "Pseudonym": "x",
        "Age (years)": 70,
        "Urine ACR (mg/mmol)": 10,
        "Sex (1 male, 0 female)": 1,
        "Kidney failure": 0,
        "Risk within 5 years (%)": 12.5,
    }
