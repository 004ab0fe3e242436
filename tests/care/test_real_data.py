"""The figures of docs/care-rules.md, on public data."""

import numpy as np
import pandas as pd
import pytest

from ckd_core import api
from ckd_core.access.actors import owner
from ckd_core.care.state.unsettled import injury_warnings
from ckd_core.cohorts.source import day_numbers
from ckd_core.cohorts.tallies import load_cohort
from ckd_core.scoring.sources import source_of
from ckd_core.workflows.data.importing import import_dataset


def test_warnings_by_creatinine_against_coded_injury_in_mimic(shared):
    folder = shared("data/mimic-iv-demo")
    with source_of(owner(), import_dataset(owner(), [folder], "mimic")).open() as source:
        load_cohort(source, np.arange(100), source.last_days)
        warnings = injury_warnings(source)
        warnings["subject_id"] = source.patients["patient_id"].astype(int).to_numpy()[warnings["place"]]
    stays, codes = (pd.read_csv(folder / f"hosp/{name}.csv.gz") for name in ("admissions", "diagnoses_icd"))
    stays["from"], stays["to"] = (day_numbers(stays[name].str[:10]) for name in ("admittime", "dischtime"))
    # The result that brings a patient in is often of the day before.
    during = stays.merge(warnings, on="subject_id").query("`from` - 1 <= day <= to")
    warned = stays["hadm_id"].isin(during["hadm_id"])
    coded = stays["hadm_id"].isin(codes["hadm_id"][codes["icd_code"].str.match("584|N17")])
    dialysed = stays["hadm_id"].isin(codes["hadm_id"][codes["icd_code"].str.match("5856|N186")])
    assert pd.crosstab(coded[~dialysed], warned[~dialysed]).to_numpy().tolist() == [[154, 37], [23, 47]]


@pytest.mark.parametrize(("region", "referred", "caught"), [("uk", 1256, 180), ("international", 2282, 192)])
def test_referrals_made_and_failures_caught_in_the_uk_cohort(shared, region, referred, caught):
    cohort = pd.read_csv(shared("data/uk-primary-care/cohort.csv"))
    names = {
        "id": "patient_id",
        "age": "age",
        "male": "male",
        "epi": "egfr",
        "acr_mgmmol": "acr_mg_mmol",
        "dm": "diabetes",
    }
    api.site(region=region)
    api.import_data(cohort[list(names)].rename(columns=names), "baseline")
    listed = api.worklist("baseline")
    to_refer = cohort["id"].astype(str).isin(listed["patient_id"][listed["kinds"].str.contains("refer")])
    failed = (cohort["rrt"] == 1) & (cohort["time"] <= 5)
    assert (to_refer.sum(), (to_refer & failed).sum(), failed.sum()) == (referred, caught, 218)
    # By hand: KFRE over the guideline's limit, heavy albuminuria, or a low eGFR.
    risk = api.kfre(cohort.rename(columns=names).assign(sex=cohort["male"].map({0: "F", 1: "M"})), region)["risk_5y"]
    by_risk, low = (risk > 0.05, 15) if region == "uk" else (risk >= 0.03, 30)
    assert to_refer.equals(by_risk | (cohort["acr_mgmmol"] >= 70) | (cohort["epi"] < low))
