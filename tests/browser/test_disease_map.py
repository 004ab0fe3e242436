"""Searching, pointing at and setting the demo's disease map."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.test_research import saved

pytestmark = pytest.mark.full
SEARCH = "Search by code or words"


@pytest.fixture
def researcher(owner):
    owner.open("Disease map")
    owner.chart("clusters")
    return owner


def test_a_search_names_the_cluster_and_a_miss_leaves_no_old_result(researcher):
    researcher.type(SEARCH, "ckd 4")
    researcher.shows(re.compile(r"(585|N18)\.4 .* is in (no )?cluster"))
    researcher.type(SEARCH, "no such disease")
    researcher.shows("No code on the map matches")
    expect(researcher.main).not_to_contain_text(re.compile(r"Nearest to|\.4 Chronic"))


def test_the_pointer_anywhere_on_the_star_names_its_code(researcher):
    researcher.type(SEARCH, "N18.4")
    chart = researcher.chart("clusters")
    star = chart.locator(".annotation").last.locator("rect.bg")
    star.scroll_into_view_if_needed()
    box = star.bounding_box()
    for across, down in ((0.2, 0.2), (0.8, 0.3), (0.5, 0.8)):
        researcher.page.mouse.move(0, 0)
        researcher.page.mouse.move(box["x"] + across * box["width"], box["y"] + down * box["height"], steps=4)
        expect(chart.locator(".hovertext")).to_contain_text(re.compile(r"^(585|N18)\.4 "))


def test_the_settings_outlast_another_page_and_a_reload(researcher):
    level = researcher.main.get_by_role("slider")
    researcher.pick("CKD comorbidities only")
    researcher.choose("Colour by", "ICD chapter")
    default = level.input_value()
    level.press("ArrowLeft")
    researcher.settle()
    moved = level.input_value()
    assert moved != default
    researcher.open("Clusters")
    expect(level).to_have_value(moved)
    researcher.open("Home")
    researcher.reload()
    researcher.open("Disease map")
    expect(level).to_have_value(moved)
    researcher.reload()
    expect(level).to_have_value(moved)
    expect(researcher.main.get_by_label("CKD comorbidities only", exact=True)).to_be_checked()
    researcher.chart("Colour and shape show the ICD chapter")


def test_the_papers_method_is_offered_and_the_consensus_is_still_there(researcher):
    researcher.shows("Stability is 1 for")
    researcher.choose("Method", "The paper's method")
    researcher.shows("has not been built by this method")
    researcher.choose("Method", "Consensus")
    researcher.chart("clusters")


def test_the_demos_downloads_say_that_they_are_synthetic(researcher):
    assert "synthetic data" in saved(researcher, "Figure (SVG)")
    assert "Synthetic data" in saved(researcher, "Codes by cluster (CSV)")
