"""A clinic's spreadsheet, month after month."""

import re

import pytest
from playwright.sync_api import expect

from ckd_core.access import actors, site
from ckd_core.workflows.data.importing import import_dataset
from tests.browser.dashboard import Dashboard, Server
from tests.clinic_lists import clinic_list
from tests.record_tables import egfr, written

pytestmark = pytest.mark.full


def month(path, acr_times=1.0, **changes):
    """Fifty more patients, whose ACRs differ."""
    acrs = {f"P{number:02}": {"egfr": 44, "acr_mg_g": round((20 + 3 * number) * acr_times, 1)} for number in range(50)}
    return clinic_list(path, **acrs, **changes)


@pytest.fixture
def alone(browser, tmp_path):
    """The owner of an empty workspace."""
    site.set_region(actors.owner(tmp_path / "served"), "north-america")
    with Server(tmp_path / "served") as server, browser.new_context(viewport={"width": 1280, "height": 720}) as context:
        dashboard = Dashboard(context.new_page(), server)
        dashboard.sign_in()
        yield dashboard


def find(owner, text, whom):
    owner.open("Patient")
    if owner.main.get_by_role("button", name="Find").count():
        owner.click("Find")
    field = owner.page.get_by_label("Find a patient by id or name", exact=True)
    field.fill(text)
    field.press("Enter")
    owner.page.get_by_role("button", name=re.compile(whom)).click()
    owner.shows(f"Id {text}")
    owner.settle()


def alerted(owner):
    owner.open("Worklist")
    if not owner.main.get_by_text("Inbox of").count():
        owner.main.get_by_text(re.compile(r"^Alerts \(")).click()
    owner.shows("Inbox of")
    owner.settle()
    return [row["Id"] for row in owner.rows()]


def go_back(owner, version):
    owner.choose("Return to", f"Version {version}")
    owner.main.get_by_label("Reason for returning").fill("The wrong file")
    owner.click("Return to this version")
    owner.shows(f"back as it was at version {version}")


def test_three_months_with_one_bad_upload_undone(alone, tmp_path):
    owner = alone
    owner.upload(month(tmp_path / "clinic.csv", ann={}, bob={}, cat={}))
    owner.click("Import")
    owner.shows("Imported 'clinic', version 1")
    find(owner, "ann", "Pat ann")
    owner.click("Mark")
    owner.save_mark(None, "Moving to Leeds")

    later = {"bob": {"potassium": 6.6}, "cat": {"acr_mg_g": None}, "dan": {}}
    owner.upload(february := month(tmp_path / "february.csv", **later))
    owner.shows("It becomes version 2")
    assert [re.search(r"\d+", card)[0] for card in owner.cards()] == ["1"] * 4
    assert [(row["Id"], row["When"]) for row in owner.rows(1)] == [("bob", "Today")]
    for tab, patient in (("Left the list (1)", "ann"), ("Lost their score (1)", "cat"), ("New (1)", "dan")):
        owner.pick(tab)
        assert [row["Id"] for row in owner.rows(1)] == [patient]
    owner.click("Import")
    owner.shows("Imported 'clinic', version 2")
    owner.upload(february)
    owner.shows("Nothing has changed")
    expect(owner.main.get_by_role("button", name="Import", exact=True)).to_be_disabled()

    owner.visit()
    owner.upload(month(tmp_path / "march.csv", acr_times=8.84, **later))
    expect(owner.main.get_by_role("alert").filter(has_text="Check these files")).to_contain_text("ACR")
    expect(owner.main.get_by_role("button", name="Import", exact=True)).to_have_count(0)
    owner.click("Take it all the same")
    owner.shows("Imported 'clinic', version 3")
    assert len(alerted(owner)) > 5
    owner.open("Datasets")
    owner.pick("Versions (3)")
    go_back(owner, 2)
    owner.shows(re.compile(r"Alerts: \d\d withdrawn"))
    assert alerted(owner) == ["bob"]

    owner.upload(month(tmp_path / "march, corrected.csv", **later | {"dan": {"egfr": 30}}))
    owner.click("Import")
    owner.shows("Imported 'clinic', version 5")
    assert alerted(owner) == ["dan", "bob"]
    owner.open("Datasets")
    owner.pick("Versions (5)")
    expect(owner.main.get_by_role("row").filter(has_text="Restores version 2")).to_be_visible()
    expect(owner.main.get_by_role("row").filter(has_text="Undone")).to_contain_text("withdrawn")
    find(owner, "bob", "Pat bob")
    find(owner, "ann", "Left: last listed")
    owner.shows(re.compile("Last listed on .* in version 1.*Moving to Leeds", re.S))


def test_new_results_alone_are_offered_as_an_addition_to_their_patients_records(alone, tmp_path):
    owner, first = alone, written(tmp_path / "1", [egfr(each, offset, 50) for each in "ab" for offset in (-200, 0)])
    import_dataset(actors.owner(tmp_path / "served"), [first], "records")
    owner.upload(written(tmp_path / "2", [egfr("a", 20, 9)]) / "labs.csv")
    expect(owner.main.get_by_role("radio", name="Add to them")).to_be_checked()
    owner.shows("Worse (1)")
    owner.click("Import")
    owner.shows("Imported 'records', version 2")
    assert alerted(owner) == ["a"]


def test_a_damaged_dataset_is_named_and_reverted_and_a_deletion_is_told(alone, tmp_path):
    owner, actor = alone, actors.owner(tmp_path / "served")
    for name, value in (("east", 50), ("west", 50), ("west", 40)):
        dataset = import_dataset(actor, [clinic_list(tmp_path / "list.csv", a={"egfr": value})], name)
    (dataset.folder / "artefact.json").write_text("{")
    owner.visit("datasets")
    owner.shows("of the dataset 'west' is damaged")
    owner.choose("Dataset", "west")
    go_back(owner, 1)
    owner.shows("What these data support")
    owner.pick("Check for damage")
    owner.click("Check the workspace")
    owner.shows("Version 2 of the dataset 'west' is damaged")
    owner.pick("Delete 'west'")
    owner.pick("I understand that this cannot be undone")
    owner.main.get_by_role("button", name="Delete", exact=True).click()
    owner.shows("Deleted 'west': 3 versions")
    expect(owner.main.get_by_text("Delete 'east'")).to_be_visible()
    expect(owner.main.get_by_text("I understand that this cannot be undone")).to_be_hidden()


def test_a_reload_keeps_each_tabs_dataset_on_any_page_and_a_new_visit_opens_the_default(alone, tmp_path):
    for name in ("east", "west", "newest"):
        import_dataset(actors.owner(tmp_path / "served"), [clinic_list(tmp_path / "list.csv")], name)
    other = Dashboard(alone.page.context.new_page(), alone.server)
    alone.visit()
    alone.choose("Dataset", "west")
    other.visit()
    for page in ("Home", "Quality", "Cutoffs", "Datasets"):
        for tab, name in ((alone, "west"), (other, "east")):
            tab.open(page)
            tab.reload()
            expect(tab.main.get_by_role("combobox", name=re.compile("Dataset$"))).to_have_value(name)
