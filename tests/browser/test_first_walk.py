"""The manual's first walk, step by step."""

import docx
import pytest

from tests.docs.manual import PAGES

pytestmark = pytest.mark.full


def test_the_first_walk_leads_from_the_demo_to_a_letter(owner, tmp_path):
    owner.click("Explain the highest risk")
    owner.chart("Why this risk (SHAP)")
    for shortcut, chart in (("See curves by tier", "by risk tier"), ("Explore the disease map", "clusters")):
        owner.open("Home")
        owner.click(shortcut)
        owner.chart(chart)

    (results,) = PAGES["docs/first-walk.md"].blocks("text")
    (tmp_path / "results.csv").write_text(results)
    owner.upload(tmp_path / "results.csv")
    owner.pick("UK")
    owner.click("Import")
    owner.click("Open the worklist")
    assert [row["Name"] for row in owner.rows()[:2]] == ["Test patient two", "Test patient one"]
    owner.click("Refer")
    owner.click("Letters")
    with owner.page.expect_download() as started:
        owner.page.get_by_role("link", name="Download 1 letter").click()
    letter = docx.Document(str(started.value.path()))
    assert "Test patient one" in letter.element.xml

    owner.visit()
    owner.click("Test patient two")
    owner.shows("potassium 6.7")
