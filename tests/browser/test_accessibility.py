"""axe finds nothing in what this project puts on a page."""

import pytest
from axe_playwright_python.sync_playwright import Axe

from tests.browser.dashboard import Dashboard

# Streamlit's own markup, which an app cannot change: each rule, and the elements that it is excused on.
STREAMLITS = {
    "list": '[data-testid="stSidebarNavItems"]',
    "listitem": '[data-testid="stSidebarNavItems"] li',
    "presentation-role-conflict": '[data-testid="stFileUploaderDropzone"]',
}


def violations(dashboard):
    found = Axe().run(dashboard.page, options={"resultTypes": ["violations"]}).response["violations"]
    return [
        f"{each['id']}: {node['html'][:200]} {node['failureSummary']}"
        for each in found
        for node in each["nodes"]
        if not is_streamlits(dashboard.page, each["id"], node)
    ]


def is_streamlits(page, rule, node):
    matches = "([target, excused]) => document.querySelector(target)?.matches(excused) ?? false"
    return rule in STREAMLITS and page.evaluate(matches, [node["target"][0], STREAMLITS[rule]])


def test_the_way_to_a_patient_passes(owner):
    assert violations(owner) == []
    owner.open("Worklist")
    assert violations(owner) == []
    owner.click_row()
    assert violations(owner) == []
    owner.page.evaluate("document.querySelector('.to-do').append(new Image(9, 9))")
    assert [each.partition(":")[0] for each in violations(owner)] == ["image-alt"]


@pytest.mark.full
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_page_and_tab_passes(browser, server, scheme):
    with browser.new_context(viewport={"width": 1280, "height": 720}, color_scheme=scheme) as context:
        owner, found = Dashboard(context.new_page(), server), {}
        owner.sign_in()
        owner.open("Worklist")
        owner.click_row()
        links = owner.page.get_by_test_id("stSidebarNav").get_by_role("link")
        assert links.count() >= 18
        for link in links.all():
            link.click()
            owner.settle()
            title = link.inner_text().split("\n")[-1]
            found[title] = violations(owner)
            for tab in owner.main.get_by_role("tab").all()[1:]:
                tab.click()
                owner.settle()
                found[f"{title}, {tab.inner_text()}"] = violations(owner)
    assert {where: what for where, what in found.items() if what} == {}
