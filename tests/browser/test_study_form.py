import re

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.full


def box(owner, label):
    return owner.main.get_by_test_id("stMultiSelect").filter(has_text=label)


def clear(owner, label):
    box(owner, label).get_by_role("button", name="Clear all").click()
    owner.page.keyboard.press("Escape")
    owner.settle()


def add(owner, label, option):
    box(owner, label).get_by_role("combobox").fill(option)
    exact = owner.page.get_by_role("option", name=option, exact=True)
    expect(exact).to_have_count(1)
    exact.click()
    owner.page.keyboard.press("Escape")
    owner.settle()


def test_an_edited_study_asks_its_own_question_and_waits_while_its_page_is_left_or_reloaded(owner):
    owner.open("Studies")
    if not owner.main.get_by_text("Horizons", exact=True).count():
        owner.pick("Train new models")
    owner.pick("Change the population, outcome, features or models")
    clear(owner, "The outcome is the first of")
    owner.shows("Choose at least one condition as the outcome.")
    add(owner, "The outcome is the first of", "Heart failure")
    clear(owner, "Must have all of")
    add(owner, "Must have all of", "Diabetes")
    owner.type("Youngest age", 50)
    owner.type("Name for the models", "hearts")
    asked = re.compile(r"Among patients aged 50 or more with diabetes.*, who will have heart failure")
    owner.shows(asked)

    owner.open("Datasets")
    owner.open("Studies")
    owner.shows(asked)
    expect(owner.main.get_by_label("Name for the models")).to_have_value("hearts")
    owner.page.reload()
    owner.settle()
    owner.shows(asked)
    expect(owner.main.get_by_label("Name for the models")).to_have_value("hearts")
    clear(owner, "Horizons")
    owner.shows("Choose at least one horizon.")
    expect(owner.main.get_by_role("button", name=re.compile("^Train$"))).to_have_count(0)
    add(owner, "Horizons", "5 years")
    owner.click(re.compile("^Train$"))
    owner.shows("Heart failure within 5 years, on held-out patients. Synthetic data", timeout=400_000)
    owner.settle()

    for label in ("Full report", "Model card"):
        with owner.page.expect_download() as started:
            owner.click(label)
        page = started.value.path().read_text(encoding="utf-8")
        assert "Required: an age of 50 or more" in page and "will reach kidney failure" not in page
        assert page.count("<figure>") == len(re.findall(r"Synthetic data</figcaption>|\(synthetic data\)", page))
