import numpy as np
import pandas as pd

from ckd_core.cohorts.cohort import Cohort
from ckd_core.evaluation.hazard_ratios import hazard_ratios
from ckd_core.replication.associations import comorbidities, hazard_ratio_parts
from ckd_core.reports.disclosure import EXACT, LEFT_OUT, Disclosure
from ckd_core.reports.document import Note
from ckd_core.reports.models.runs import cohort_in_brief
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.studies.horizons import TWO_YEARS


def test_a_disease_counts_once_across_icd_versions_and_the_lost_are_reported():
    follow_up = FollowUp(np.array([100.0, 200, 900, 50]), np.array([1, 1, 1, 0]))
    cohort = Cohort(pd.DataFrame(index=range(4)), "kidney failure", follow_up)
    old, new = ("ICD9CM", "4280"), ("ICD10CM", "I509")
    diabetes = [(0, "ICD9CM", "25000"), (0, "ICD10CM", "E119"), (1, "ICD10CM", "E119")]
    codes = pd.DataFrame([*diabetes, (2, *old), (3, *new)], columns=["place", "system", "code"])
    table, lost = comorbidities(cohort, codes, TWO_YEARS, EXACT)[0].parts
    assert table.rows.iloc[:, 1:].to_numpy().tolist() == [
        ["25000", "2 (100.0%)", "0 (0.0%)"],
        ["4280", "0 (0.0%)", "1 (100.0%)"],
    ]
    assert "1 patient." in lost.text


def test_an_inestimable_row_is_in_the_table_but_not_the_plot():
    place = np.arange(200)
    follow_up = FollowUp(place + 1.0, (place % 3 == 0).astype(int))
    table = hazard_ratios(np.column_stack([place % 2, place % 3 == 1]), ["<b>Odd", "Spared"], follow_up, 365)
    _, chart, rows = hazard_ratio_parts("Hazard ratios", table, EXACT)
    assert chart.figure.layout.yaxis.ticktext == ("&lt;b&gt;Odd ",)
    assert rows.rows["Hazard ratio (95% interval)"].iloc[1] == "Not estimable"
    assert "no events" in hazard_ratio_parts("Hazard ratios", table[1:], EXACT)[0].text


def test_the_few_who_were_lost_do_not_follow_from_the_comorbidities_and_the_cohort():
    follow_up = FollowUp(np.repeat([100.0, 900, 50], [40, 157, 3]), np.repeat([1, 0, 0], [40, 157, 3]))
    cohort = Cohort(pd.DataFrame({"patient_id": range(200)}), "kidney failure", follow_up)
    codes = pd.DataFrame({"place": range(0, 200, 2), "system": "ICD10CM", "code": "E119"})
    alone = comorbidities(cohort, codes, TWO_YEARS, Disclosure())[0].parts[0].rows
    assert list(alone)[2:] == ["With the outcome (n = 40)", "Without the outcome (n = 157)"]
    brief = cohort_in_brief(cohort, [TWO_YEARS], disclosure := Disclosure())
    assert brief == "200 patients are eligible. Kidney failure: 40 within 2 years."
    assert comorbidities(cohort, codes, TWO_YEARS, disclosure)[0].parts == [Note(LEFT_OUT)]
