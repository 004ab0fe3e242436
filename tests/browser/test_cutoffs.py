"""An administrator's desk."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.dashboard import Dashboard


def needing_attention(dashboard):
    """Those with an open action in the top tier."""
    dashboard.open("Worklist")
    if "Only: High" not in dashboard.main.inner_text():
        dashboard.filter("Tier", "High")
    return int(re.search(r"([\d,]+) shown", dashboard.main.inner_text())[1].replace(",", ""))


@pytest.mark.full
def test_a_draft_fitted_to_capacity_answers_each_question_and_is_published_and_rolled_back(owner):
    at_first = needing_attention(owner)
    owner.open("Home")
    owner.click("Choose a cutoff")
    owner.type("Referrals a month", 8)
    owner.click("Fit our capacity")
    owner.shows("Seeing 8 a month")
    assert float(re.search(r"([\d.]+) months", owner.cards()[-1])[1]) <= 12
    cutoff = owner.main.get_by_role("textbox", name="High from (%)").input_value()
    assert float(cutoff) > 5
    owner.pick("Outcomes")
    owner.shows(f"Flag at {cutoff}% or more")
    owner.pick("Whom does it miss?")
    owner.shows("Missed cases on record")
    owner.pick("Is it fair?")
    owner.shows("less often than everyone's")
    owner.pick("What will it cost?")
    owner.shows(f"Draft (3%, {cutoff}%)")
    owner.open("Planning")
    owner.pick("Budget and board report")
    owner.shows(f"Draft (3%, {cutoff}%)")
    assert needing_attention(owner) == at_first

    owner.open("Cutoffs")
    owner.click("Publish")
    owner.confirm("Eight places a month")
    fewer = needing_attention(owner)
    owner.shows("policy 1")
    assert fewer < at_first

    owner.open("Cutoffs")
    owner.pick("History")
    owner.click("Roll back to default cutoffs")
    owner.confirm("A locum has joined")
    owner.server.restart()
    owner.visit()
    assert needing_attention(owner) == at_first
    owner.shows("policy 2")
    owner.open("Cutoffs")
    owner.pick("History")
    owner.shows("Eight places a month")
    owner.shows("Back to default cutoffs: A locum has joined")


@pytest.mark.full
def test_the_second_of_two_publishers_is_told_and_overwrites_nothing(owner):
    other = Dashboard(owner.page.context.new_page(), owner.server)
    for tab, cutoff in ((owner, 21), (other, 22)):
        tab.visit("cutoffs")
        tab.type("High from (%)", cutoff)
    for tab in (owner, other):
        tab.click("Publish")
        tab.confirm("Mine")
    expect(other.page.get_by_role("dialog")).to_contain_text("published by someone else")
    other.visit()
    other.shows("High: 21% or more")
