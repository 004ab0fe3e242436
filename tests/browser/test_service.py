"""An administrator changes the model in service, and changes it back."""

from playwright.sync_api import expect


def test_a_model_goes_into_service_with_a_reason_and_is_rolled_back(owner, guest):
    owner.open("Models in service")
    owner.shows("Nobody has chosen yet")
    owner.shows("No new shift in inputs")
    owner.choose("Model", "Logistic")
    owner.pick("Put in service")
    owner.shows("Who would change tier")
    owner.type("Reason", "Easier to *audit*")
    owner.click("Put this model in service")
    owner.shows("Easier to *audit*")

    guest.visit("models")
    guest.shows("Below: Logistic")
    guest.pick("Retire or roll back")
    expect(guest.main.get_by_role("button", name="Roll back").first).to_be_disabled()

    owner.pick("Retire or roll back")
    owner.type("Reason", "Too many moved")
    owner.click("Roll back")
    owner.pick("History")
    owner.shows("Rolled back: ")
