"""From a discharge file and a cohort to a figure and its methods; and the research pages on the demo."""

import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

FAMILIES = {
    "liver": ["571.5", "571.2", "572.2", "572.3", "789.59", "456.1", "070.54", "287.5"],
    "heart": ["428.0", "427.31", "414.01", "425.4", "424.0", "416.8", "426.3", "427.1"],
    "lung": ["491.21", "518.81", "492.8", "493.22", "518.0", "511.9", "507.0", "494.0"],
    "mind": ["300.00", "296.80", "298.9", "309.81", "301.9", "305.00", "295.70", "300.4"],
    "joints": ["715.90", "733.00", "724.2", "714.0", "274.9", "729.1", "724.02", "721.3"],
}


def discharges(random, count=1000):
    """Each has four codes of one family."""
    rows = [random.choice(FAMILIES[family], 4, replace=False) for family in random.choice(list(FAMILIES), count)]
    return pd.DataFrame(rows, columns=["dx1", "dx2", "dx3", "dx4"]).rename_axis("discharge_id")


def cohort(random, count=600):
    """Each may have a code of any family. Those with liver disease reach kidney failure four times as fast."""
    codes = {
        f"dx{place}": np.where(random.random(count) < 0.4, random.choice(family, count), "")
        for place, family in enumerate(FAMILIES.values(), 1)
    }
    years = random.exponential(np.where(codes["dx1"] != "", 5, 20))
    patients = {"age": random.integers(40, 90, count), "sex": random.choice(["F", "M"], count)}
    outcomes = {"followup_days": np.ceil(np.minimum(years, 6) * 365), "event": (years < 6).astype(int)}
    return pd.DataFrame(patients | outcomes | codes).rename_axis("patient_id")


def saved(dashboard, label):
    with dashboard.page.expect_download() as started:
        dashboard.click(label)
    return started.value.path().read_text(encoding="utf-8")


@pytest.mark.full
def test_two_uploads_lead_to_hazard_ratios_stability_a_figure_and_methods(owner, tmp_path):
    for name, table in (("discharges", discharges), ("cohort", cohort)):
        table(np.random.default_rng(0)).to_csv(tmp_path / f"{name}.csv")
        owner.upload(tmp_path / f"{name}.csv")
        owner.click(re.compile("^Import$"))
        owner.shows(f"Imported '{name}'")
    owner.open("Clusters")
    owner.shows("The disease map of 'discharges' has not been built")
    owner.click("Build the disease map")
    owner.shows("All 5 clusters are stable", timeout=400_000)
    owner.shows("1 cluster goes with a higher rate of kidney failure within 5 years: “Portal hypertension")
    owner.shows("this table's outcome is kidney failure")
    owner.settle()
    assert re.search(r"\d\.\d\d \(.*\), stable", saved(owner, "Figure (SVG)"))
    methods = saved(owner, "Methods (text)")
    for fact in ("1,000 records", "a separate dataset", "600 patients", "bootstrap", "Benjamini-Hochberg"):
        assert fact in methods
    assert "Synthetic" not in methods
    assert "counts of records, are those of the dataset 'discharges'" in saved(owner, "Table (CSV)")

    owner.choose("Dataset", "discharges")
    owner.click("Test these clusters in 'cohort'")
    owner.chart("with and without each cluster")
    forest = owner.main.get_by_test_id("stPlotlyChart").first
    owner.page.set_viewport_size({"width": 390, "height": 800})
    expect(forest.locator(".annotation").first).to_contain_text(re.compile(r"\d\.\d\d \("))


@pytest.mark.full
def test_shuffled_codes_have_no_clusters_and_every_page_says_so(owner, tmp_path):
    random = np.random.default_rng(0)
    patients = cohort(random)
    patients[[f"dx{place}" for place in range(1, 6)]] = [
        random.choice(np.concatenate(list(FAMILIES.values())), 5, replace=False) for _ in patients.index
    ]
    patients.rename(index="shuffled-{}".format).to_csv(tmp_path / "shuffled.csv")
    owner.upload(tmp_path / "shuffled.csv")
    owner.click(re.compile("^Import$"))
    owner.shows("Imported 'shuffled'")
    owner.open("Clusters")
    if owner.main.get_by_role("combobox", name="Map learnt from").count():
        owner.choose("Map learnt from", "shuffled")
    owner.click("Build the disease map")
    owner.shows("Codes in no cluster: 40 of 40", timeout=400_000)
    owner.shows("This map has no clusters")
    assert "Cox" not in saved(owner, "Methods (text)")
    owner.open("Disease map")
    owner.choose("Colour by", "Hazard ratio")
    owner.shows("This map has no clusters")
    owner.chart("Disease map")
    assert "<svg" in saved(owner, "Figure (SVG)")


@pytest.mark.full
def test_a_researcher_reads_and_renames_a_cluster(owner):
    owner.choose("Dataset", "demo")
    owner.open("Clusters")
    owner.pick("One cluster")
    owner.shows("Adjusted hazard ratio")
    owner.type("Name", "My <b>own</b> name")
    expect(owner.chart("with and without My <b>own</b> name")).to_contain_text("Number at risk")
    expect(owner.main.get_by_role("combobox", name="Cluster")).to_have_value(re.compile("My <b>own</b> name"))


@pytest.mark.full
def test_a_researcher_chooses_the_outcome_and_the_downloads_follow(owner):
    owner.choose("Dataset", "demo")
    owner.open("Clusters")
    owner.choose("Outcome", "New CKD")
    owner.shows("Adults without CKD")
    owner.open("Home")
    owner.open("Clusters")
    for label in ("Figure (SVG)", "Table (CSV)", "Methods (text)"):
        file = saved(owner, label)
        assert "Synthetic data" in file
        assert "ew CKD within 5 years" in file
    owner.pick("Methods")
    owner.shows("Benjamini-Hochberg")
    expect(owner.main).not_to_contain_text("Davies-Bouldin")
    owner.open("Disease map")
    owner.choose("Colour by", "Hazard ratio")
    owner.chart(re.compile("hazard ratio for new CKD within 5 years"))


@pytest.mark.full
def test_a_region_of_the_patient_map_is_set_against_the_rest(owner):
    owner.choose("Dataset", "demo")
    owner.open("Patient map")
    chart = owner.chart("Patients by their diagnoses")
    owner.pick("Outcome")
    expect(chart).to_contain_text("Died first")
    area = chart.locator(".nsewdrag")
    area.scroll_into_view_if_needed()
    box, mouse = area.bounding_box(), owner.page.mouse
    mouse.move(box["x"] + 5, box["y"] + 5)
    mouse.down()
    mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] - 5, steps=5)
    mouse.up()
    owner.shows("What sets the selection apart")
    expect(owner.main.get_by_test_id("stTable").first).to_contain_text("Observed kidney failure")
    owner.settle()
    profile = owner.main.get_by_test_id("stTable").first.text_content()
    owner.pick("Risk tier")
    expect(chart).not_to_contain_text("Died first")
    expect(chart).to_contain_text("selected")
    expect(owner.main.get_by_test_id("stTable").first).to_have_text(profile)
    owner.click("Clear the selection")
    expect(owner.main).not_to_contain_text("What sets the selection apart")
