from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from ckd_core.charts.svg import forest_svg
from ckd_core.reports.downloads import codes_file
from ckd_core.reports.research.cluster_findings import (
    ClusterCohort,
    ClusterFindings,
    answer,
    methods,
    not_offered,
    verdict,
)
from ckd_core.studies.horizons import TWO_YEARS

SETTING = ClusterCohort("Adults.", "adults", 900, 80, "kidney failure", TWO_YEARS, "age", False, deaths_known=True)
TABLE = pd.DataFrame(
    {
        "name": ["Liver <b>$x^$", "Skin", "Heart", "Rare"],
        "hazard_ratio": [3.0, 0.5, 1.6, np.nan],
        "low": [2.0, 0.3, 1.1, np.nan],
        "high": [4.5, 0.8, 2.4, np.nan],
        "p": [0.0001, 0.01, 0.04, np.nan],
        "q": [0.0004, 0.02, 0.053, np.nan],
        "note": ["", "", "", "Not estimable: no patient has it"],
        "why_not": ["", "", "", "no patient has it"],
        "stability": [0.75, 0.5, 0.6, 0.1],
    },
    index=[7, 2, 5, 1],
)


def test_the_answer_names_only_clusters_that_survive_the_correction_with_their_stability():
    assert answer(ClusterFindings(TABLE, SETTING)) == (
        "1 cluster goes with a higher rate of kidney failure within 2 years: "
        "“Liver <b>$x^$”, hazard ratio 3.00 (2.00 to 4.50), stable. "
        "1 cluster goes with a lower rate of kidney failure within 2 years: "
        "“Skin”, hazard ratio 0.50 (0.30 to 0.80), unstable. "
        "No ratio could be estimated for 1 of the 4, usually because events were too few. "
        "Of all 4 clusters: 1 stable, 1 partly stable, 2 unstable."
    )


def test_an_interval_that_leaves_out_1_is_no_finding_after_the_correction():
    found = ClusterFindings(TABLE.loc[[5, 1]].assign(stability=np.nan), SETTING)
    assert answer(found).startswith("No cluster goes with kidney failure")
    assert answer(found).endswith("Choose the consensus method for clusters that have one.")
    assert "Not a finding" in verdict(found, 5)
    assert "no evidence for or against" in verdict(found, 1)


def test_clusters_of_one_stability_are_said_so():
    assert answer(ClusterFindings(TABLE.assign(stability=0.9), None)) == "All 4 clusters are stable."
    assert answer(ClusterFindings(TABLE.loc[[1]], None)) == "The one cluster is unstable."


def test_with_no_estimate_the_answer_gives_the_reason():
    assert "Usual reason: no patient has it." in answer(ClusterFindings(TABLE.loc[[1]], SETTING))


def test_small_counts_of_events_stay_inside():
    assert [replace(SETTING, events=count).counts_may_leave for count in (10, 11, 895)] == [False, True, False]


def test_the_forest_plot_for_a_paper_has_each_estimable_cluster_as_text():
    table = ClusterFindings(TABLE, SETTING).for_forest_plot()
    texts = set(ElementTree.fromstring(forest_svg(table, "Title", "", "age and sex")).itertext())
    assert "Adjusted for age and sex" in texts
    assert {"Liver <b>$x^$", "3.00 (2.00 to 4.50), stable", "1.60 (1.10 to 2.40), partly stable"} <= texts
    assert "Rare" not in texts


def test_a_map_with_no_clusters_says_so_and_its_methods_claim_no_test():
    found = ClusterFindings(TABLE.head(0), SETTING)
    assert answer(found).startswith("This map has no clusters")
    assert methods("Mapped.", found, ckd_only=False, borrowed_share=None) == "Mapped."


def test_outcomes_that_are_not_offered_are_grouped_by_their_reason():
    reasons = {"Kidney failure": "", "A fall": "no results", "New CKD": "no results", "Death": "no deaths"}
    assert not_offered(reasons) == "Not offered: a fall, new CKD (no results); death (no deaths)."
    assert not not_offered({"Death": ""})


def test_a_clusters_codes_leave_with_no_small_count_or_order_that_bounds_one():
    codes = pd.DataFrame({"system": "ICD9CM", "code": list("cba"), "records": 999, "patients": [895, 40, 3]})
    left = ClusterFindings(TABLE, SETTING).exported_codes(codes)
    assert left[["code", "patients"]].to_numpy().tolist() == [["a", "*"], ["b", 40], ["c", "*"]]
    assert "data" not in left


def test_a_download_has_headers_in_words_and_dotted_codes():
    codes = pd.DataFrame({"system": ["ICD9CM"], "code": ["5853"], "cluster_name": ["Kidney"]})
    assert codes_file(codes).rows.to_dict("records") == [
        {"Code system": "ICD9CM", "Code": "585.3", "Cluster name": "Kidney"}
    ]
