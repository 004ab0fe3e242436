"""An administrator changes the model in service and the site's settings, and nothing else moves the clinic."""

import re

import pytest
from playwright.sync_api import expect

from ckd_core.access import actors, site
from ckd_core.workflows.data.importing import import_dataset
from ckd_core.workflows.models.training import TrainingRequest, train_model
from tests import made_up
from tests.browser.dashboard import Dashboard, Server
from tests.team import with_roles
from tests.workspace.stored.make import publish

pytestmark = pytest.mark.full


def test_a_model_goes_into_service_with_a_reason_and_is_rolled_back(owner, guest):
    owner.open("Models in service")
    owner.shows("The demo shows the models that were trained")
    owner.shows("No new shift in inputs")
    owner.choose("Model", "KFRE 4-variable, UK")
    owner.pick("Put in service")
    owner.shows("Who would change tier")
    owner.type("Reason", "Easier to *audit*")
    owner.click("Put this model in service")
    owner.shows("Easier to *audit*")

    guest.visit("models")
    guest.shows("Below: KFRE 4-variable, UK")
    guest.pick("Retire or roll back")
    expect(guest.main.get_by_role("button", name="Roll back").first).to_be_disabled()

    owner.pick("Retire or roll back")
    owner.type("Reason", "Too many moved")
    owner.click("Roll back")
    owner.pick("History")
    owner.shows("Rolled back: ")


def test_the_clinic_follows_decisions_and_nothing_else(browser, workspace_folder, tmp_path):
    admin, table = actors.owner(), tmp_path / "table.csv"
    made_up.registry(400, frailty_effect=3).assign(provider=["East", "West"] * 200).to_csv(table, index=False)
    site.set_region(admin, "north-america")
    import_dataset(admin, [table], "live")
    import_dataset(with_roles("researcher", "researcher"), [table], "theirs")
    publish(admin, "live", "kfre-4-north-america", [0.04, 0.2], "Fits our places")
    publish(admin, "live", "kfre-4-north-america", [0.02, 0.1], "East has more places", "East")
    request = TrainingRequest("live", "ours", "logistic")
    train_model(admin, request)
    with Server(workspace_folder) as server, browser.new_context(viewport={"width": 1280, "height": 720}) as context:
        owner = Dashboard(context.new_page(), server)
        dataset, model = (owner.main.get_by_role("combobox", name=re.compile(f"{n}$")) for n in ("Dataset", "Model"))
        owner.sign_in()
        expect(dataset).to_have_value("live")
        owner.open("Studies")
        owner.click("See its risk tiers")
        owner.shows("Not in service")
        owner.open("Worklist")
        expect(model).to_have_count(0)
        owner.open("Home")
        owner.shows("KFRE 4-variable, North America")

        owner.open("Studies")
        owner.put_in_service("Beats KFRE")
        train_model(admin, request)
        owner.pick("Cohort")
        expect(model).to_have_value("Logistic regression (ours, version 1) · in service")
        owner.open("Home")
        owner.shows("Logistic regression (ours, version 1)")
        owner.shows("High: 20% or more")

        owner.open("Models in service")
        owner.pick("Retire or roll back")
        owner.type("Reason", "Under review")
        owner.click(re.compile("^Retire$"))
        owner.open("Worklist")
        owner.shows("No model is in service for kidney failure")
        owner.shows("Under review")

        owner.open("Datasets")
        owner.choose("Dataset", "theirs")
        owner.pick("The site's default dataset: live")
        owner.type("Reason for the new default", "The new feed")
        owner.click("Make 'theirs' the default")
        owner.pick("The site's KFRE region: North America")
        owner.pick("UK")
        owner.type("Reason for the new region", "We are in Leeds")
        owner.click("Change the region")
        owner.visit()
        expect(dataset).to_have_value("theirs")
        owner.shows("KFRE 4-variable, UK")
