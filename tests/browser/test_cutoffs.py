"""An administrator's desk."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.dashboard import Dashboard


def needing_attention(dashboard):
    dashboard.open("Worklist")
    return int(re.search(r"([\d,]+) shown", dashboard.main.inner_text())[1].replace(",", ""))


@pytest.mark.full
def test_from_a_capacity_goal_to_a_policy_and_back_across_a_restart(owner):
    at_first = needing_attention(owner)
    owner.open("Cutoffs")
    owner.click("From a goal")
    places = owner.page.get_by_label("New patients we can see a month")
    places.fill("3")
    places.press("Enter")
    owner.settle()
    owner.page.get_by_role("button", name="Fit our capacity").click()
    owner.settle()
    owner.pick("Workload")
    owner.shows("Seeing 3 a month")
    assert float(re.search(r"([\d.]+) months", owner.cards()[-1])[1]) <= 12
    assert needing_attention(owner) == at_first

    owner.open("Cutoffs")
    owner.click("Publish")
    owner.confirm("Three places a month")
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
    owner.shows("Three places a month")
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
