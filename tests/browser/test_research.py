"""The Clusters and Patient map pages, on the demo."""

import re

import pytest
from playwright.sync_api import expect


@pytest.mark.full
def test_a_researcher_reads_and_renames_a_cluster(owner):
    owner.open("Clusters")
    owner.shows("This page is exploratory")
    owner.shows("Benjamini-Hochberg")
    owner.pick("One cluster")
    owner.shows("Adjusted hazard ratio")
    owner.type("Name", "My <b>own</b> name")
    expect(owner.chart("with and without My <b>own</b> name")).to_contain_text("Number at risk")
    expect(owner.main.get_by_role("combobox", name="Cluster")).to_have_value(re.compile("My <b>own</b> name"))


@pytest.mark.full
def test_a_region_of_the_patient_map_is_set_against_the_rest(owner):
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
