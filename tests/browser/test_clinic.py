"""A clinician's morning."""

import re

import pandas as pd
import pytest
from playwright.sync_api import expect

from ckd_core.access import actors, site
from tests import made_up
from tests.browser.dashboard import Dashboard


def heading(dashboard):
    return dashboard.main.get_by_role("heading", level=1).inner_text()


def test_from_the_start_page_to_a_printed_summary_in_four_clicks(owner):
    owner.click("Open the worklist")
    owner.click_row()
    name, first = heading(owner), owner.main.locator(".to-do li").first.inner_text()
    owner.click("Print summary")
    summary = owner.page.get_by_role("dialog").locator("iframe").element_handle().content_frame()
    expect(summary.locator("body")).to_contain_text(name)
    expect(summary.locator("tr").first).to_contain_text(re.sub("^(Today|Soon|Routine)", "", first))
    summary.evaluate("window.addEventListener('beforeprint', () => { window.printed = true })")
    summary.get_by_role("button", name="Print").click()
    summary.wait_for_function("window.printed")


@pytest.mark.full
def test_the_chosen_model_and_horizon_outlast_other_pages_and_never_reach_the_clinic(owner):
    owner.open("Risk tiers")
    owner.choose("Model", "KFRE 4-variable, UK")
    owner.choose("Horizon", "2 years")
    for page in ("Clusters", "Audit log", "Home"):
        owner.open(page)
    owner.shows("Kidney failure within 5 years · ")
    expect(owner.main).not_to_contain_text("KFRE 4-variable, UK")
    owner.open("Risk tiers")
    owner.shows("Kidney failure within 2 years · KFRE 4-variable, UK")
    owner.open("Worklist")
    expect(owner.main.get_by_role("combobox", name=re.compile("(Model|Horizon)$"))).to_have_count(0)


@pytest.mark.full
def test_two_tabs_on_two_patients_never_mix(owner):
    other = Dashboard(owner.page.context.new_page(), owner.server)
    other.visit()
    names = []
    for row, tab in enumerate((owner, other)):
        tab.open("Worklist")
        tab.click_row(row)
        names.append(heading(tab))
    for tab, part in ((owner, "Results"), (other, "Timeline"), (owner, "Action plan")):
        tab.pick(part)
    assert [heading(owner), heading(other)] == names
    assert names[0] != names[1]
    for tab, name in zip((owner, other), names, strict=True):
        assert re.fullmatch(r"/patient\?at=[\w-]{12}", tab.page.url.removeprefix(tab.server.url))
        tab.page.reload()
        tab.settle()
        assert heading(tab) == name


def test_the_calculator_gives_the_same_view_to_a_guest(guest):
    guest.visit("calculator")
    guest.choose("Calculate with", "KFRE 4-variable, North America")
    guest.type("Age (years)", 65)
    guest.pick("Male")
    guest.type("Kidney function result", "25,000")
    guest.shows("could be 25000 or 25")
    guest.type("Kidney function result", "25,0")
    guest.choose("Urine test", "Urine ACR, mg/g")
    guest.type("Urine test result", 300)
    guest.shows("Kidney failure within 5 years: 36%, High tier")
    guest.shows("Refer to nephrology")
    expect(guest.chart("Why this risk")).to_contain_text("36%")
    guest.pick("What if")
    guest.type("eGFR (mL/min/1.73 m²)", 45)
    guest.shows(re.compile(r"the model would say.*4\.6%", re.S))


def clinic_list(path):
    """300 patients under everyday headers, of whom the first is the gravest and the next three cannot be scored."""
    table = made_up.registry(300).iloc[:, :5].astype(object)
    table.columns = ["Hospital No", "Age", "Gender", "Latest eGFR", "Urine ACR"]
    table["Gender"], table["Urine ACR"] = table["Gender"].map({0: "F", 1: "M"}), table["Urine ACR"] / 8.84
    table.iloc[:5, 1:] = [
        [30, "M", 10, 900],
        [70, "F", ">90", 2],
        [70, "F", 50, None],
        [70, "F", None, 5],
        [85, "F", 25, "<3"],
    ]
    table.to_excel(path, index=False)
    return path


@pytest.mark.full
def test_from_a_spreadsheet_to_whom_to_refer_why_and_whether_to_trust_it(owner, tmp_path):
    owner.upload(clinic_list(tmp_path / "clinic list.xlsx"))
    owner.pick("mg/mmol")
    owner.pick("UK")
    owner.click("Import")
    owner.click("Open the worklist")
    owner.shows(re.compile(r"Refer \d+.*Needs an ACR \d+.*Everyone 300"))
    owner.click("Can I trust it?")
    for words in ("have not been checked on your patients", "35,539", "ignores death", "eGFR is 60 or more (1)"):
        expect(owner.page.get_by_role("dialog")).to_contain_text(words)
    owner.page.keyboard.press("Escape")
    owner.settle()

    owner.click_row()
    expect(owner.main.locator(".to-do")).to_contain_text(re.compile("Refer.*eGFR 10"))
    expect(owner.chart("Why this risk")).to_contain_text("eGFR: 10")
    owner.pick("Action plan")
    expect(owner.main.locator(".plan").first).to_contain_text(re.compile("Refer.*ACR 900 mg/mmol.*Source: ", re.S))
    owner.click("Mark")
    owner.save_mark("Referred", "**Letter** sent")
    owner.click("Mark")
    owner.save_mark(None, "Rang her")
    expect(owner.main.locator(".flag")).to_have_text("Referred")
    owner.pick("History")
    owner.shows(re.compile(r"Rang her.*Referred.*\*\*Letter\*\* sent", re.S))
    owner.click("Print summary")
    summary = owner.page.get_by_role("dialog").frame_locator("iframe").locator("body")
    expect(summary).to_contain_text(re.compile(r"Patient P00000.*in 100 people like this patient", re.S))
    expect(summary).not_to_contain_text(re.compile("Rang her|Letter.. sent"))
    owner.page.keyboard.press("Escape")
    owner.click("Next")
    expect(owner.main.get_by_role("heading", level=1)).not_to_contain_text("P00000")
    second = heading(owner)

    owner.open("Worklist")
    owner.click("Everyone 300")
    with owner.page.expect_download() as download:
        owner.click("Excel")
    exported = pd.read_excel(download.value.path()).set_index("Id")
    assert second == f"Patient {exported.index.drop('P00000')[0]}"
    assert exported["Mark"]["P00000"] == "Referred"
    assert "Rang her" in exported["Notes"]["P00000"]
    assert exported["ACR (mg/mmol)"]["P00004"] == "<3"


@pytest.mark.full
def test_the_next_extract_raises_an_alert_that_opens_its_patient(owner, tmp_path):
    site.set_region(actors.owner(owner.server.workspace), "north-america")
    for version, egfr in enumerate((55, 25), 1):
        rows = f"patient_id,provider,age,sex,egfr,acr_mg_g\nA1,North,65,M,{egfr},100\nA2,North,70,F,55,10\n"
        (tmp_path / "monthly.csv").write_text(rows)
        owner.upload(tmp_path / "monthly.csv")
        owner.click("Import")
        owner.shows(f"Imported 'monthly', version {version}")
    owner.open("Worklist")
    owner.pick("Alerts (1)")
    owner.click_row(x=16)
    owner.click("Mark as seen")
    expect(owner.main.get_by_test_id("stDataFrame")).to_contain_text("Seen")
    owner.click_row(x=120)
    owner.shows("Patient A1")
    owner.pick("Why this risk")
    owner.shows("eGFR: 55")
