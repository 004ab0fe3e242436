"""Signing in and out, granting and removing roles, and the doors that bypass the pages."""

import os
import re
import subprocess

import pytest
from playwright.sync_api import expect

from ckd_core.access import actors, site
from ckd_core.access.actors import Action, Role
from ckd_core.workflows.data import datasets, importing
from ckd_core.workflows.site import audit, people
from ckd_core.workflows.site.people import Roles
from tests.browser.canaries import clinics_in, write_table
from tests.browser.dashboard import CKD
from tests.browser.team import ADMINISTRATOR, CLINICIAN, MARKUP, NORTH, RESEARCHER, Team, Visitor, saved


def with_patients(team):
    importing.import_dataset(team.operator, [write_table(team.workspace.with_name("table.csv"))], "clinics")
    site.set_region(team.operator, "uk")
    return team


@pytest.fixture(scope="module")
def team(tmp_path_factory, demo_workspace, provider):
    with with_patients(Team(tmp_path_factory.mktemp("team"), demo_workspace, provider)) as running:
        yield running
        assert not clinics_in(running.log.read_text())
        assert "Traceback" not in running.log.read_text()


def title(person):
    return person.main.get_by_role("heading", level=1)


def pick_option(person, label, option):
    """A box that takes several options stays open."""
    person.main.get_by_role("combobox", name=label).fill(option)
    person.page.get_by_role("option", name=option, exact=True).click()
    person.page.keyboard.press("Escape")
    person.settle()


def test_a_newcomer_is_given_a_clinic_sees_its_patients_and_is_audited(team, visitor):
    newcomer = visitor(team)
    newcomer.page.goto(f"{team.url}/worklist")
    expect(title(newcomer)).to_have_text("Sign in")
    newcomer.sign_in_as("newcomer")
    newcomer.shows(f"You are signed in as {MARKUP}")
    assert not clinics_in(newcomer.received())

    administrator = visitor(team, "administrator", ADMINISTRATOR)
    administrator.go("people")
    administrator.choose("Person", "newcomer@example.org")
    administrator.pick("Clinician")
    pick_option(administrator, "A clinician's clinics", "North")
    administrator.click("Save roles")

    newcomer.go("worklist")
    expect(newcomer.page.get_by_test_id("stSidebar")).to_contain_text(MARKUP)
    with newcomer.page.expect_download() as started:
        newcomer.click("CSV")
    assert set(clinics_in(started.value.path().read_text())) == set(clinics_in(newcomer.received())) == {"North"}
    assert administrator.page.request.get(started.value.url).status == 403
    newcomer.sign_out()

    administrator.go("audit")
    administrator.shows("newest first")
    _, log = saved(administrator.fetch(administrator.link_to("CSV")))
    for entry in ("Tried to open Worklist", "to clinician (North only)", "worklist.csv", "download link", "Signed out"):
        assert entry in log
    assert not clinics_in(log + administrator.received())


@pytest.mark.full
def test_a_download_address_serves_one_sign_in_with_the_roles_that_it_had(team, visitor):
    both = Roles((Role.CLINICIAN, Role.RESEARCHER))
    leaver, other, nobody = visitor(team, "leaver", both), visitor(team, "clinician", CLINICIAN), visitor(team)
    leaver.go("worklist")
    address = leaver.link_to("CSV")
    assert set(clinics_in(saved(leaver.fetch(address))[1])) == {"North", "South"}
    assert (nobody.fetch(address).status, other.fetch(address).status) == (403, 403)
    for less in (NORTH, RESEARCHER, Roles()):
        team.grant("leaver", less)
        assert leaver.fetch(address).status == 403
    team.grant("leaver", both)

    # A second tab keeps the link alive, and a copy of the cookies outlasts the first tab's sign-out.
    second = Visitor(leaver.page.context.new_page(), team)
    second.visit("worklist")
    address = second.link_to("CSV")
    nobody.page.context.add_cookies(leaver.page.context.cookies())
    assert nobody.fetch(address).status == 200
    leaver.sign_out()
    assert (nobody.fetch(address).status, leaver.fetch(address).status) == (403, 403)
    nobody.visit("worklist")
    expect(title(nobody)).to_have_text("Sign in")
    assert not clinics_in(nobody.received())


@pytest.mark.full
def test_an_upload_needs_a_role_and_its_downloads_go_with_the_dataset(team, visitor, tmp_path):
    researcher, nobody = visitor(team, "researcher", RESEARCHER), visitor(team)
    with researcher.page.expect_request("**/upload_file/**") as sent:
        researcher.upload(write_table(tmp_path / "mine.csv"))
    researcher.click(re.compile("^Import$"))
    researcher.shows("Imported 'mine', version 1")
    researcher.go("studies")
    card = researcher.link_to("Card of")
    datasets.delete_dataset(team.operator, "mine")
    assert "no dataset called 'mine'" in researcher.fetch(card).text()

    refused = nobody.page.request.put(sent.value.url, data="a,b")
    assert (refused.status, refused.text()[:21]) == (403, "You are not signed in")
    team.grant("researcher", Roles())
    refused = researcher.page.request.put(sent.value.url, data="a,b")
    assert (refused.status, refused.text()[:22]) == (403, "You cannot upload data")


@pytest.mark.full
def test_two_people_keep_their_own_selection_and_a_removed_role_ends_at_the_next_click(team, visitor):
    north, other = visitor(team, "north", NORTH), visitor(team, "clinician", CLINICIAN)
    other.go("worklist")
    other.choose("Sort by", "Highest risk")
    other.type("Search by id or name", "SOUTHCANARY13")
    other.click_row()
    north.go("patient")
    north.shows("No patient is open")
    north.go("worklist")
    expect(north.main.get_by_label("Search by id or name", exact=True)).to_have_value("")
    expect(north.main.get_by_role("combobox", name=re.compile("Sort by$"))).not_to_have_value("Highest risk")
    north.type("Search by id or name", "SOUTH")
    north.shows("No living patient has that id or name")
    north.type("Search by id or name", "NORTHCANARY12")
    north.click_row()
    north.pick("Results")
    assert [title(each).inner_text() for each in (north, other)] == ["Northcanary 12", "Southcanary 13"]
    assert set(clinics_in(north.received())) == {"North"}

    other.main.get_by_role("button", name="Mark").click()
    save = other.page.get_by_role("button", name="Save the mark")
    expect(save).to_be_visible()
    team.grant("clinician", RESEARCHER)
    other.messages.clear()
    other.run(save.click)
    other.shows("that needs the role clinician")
    assert not clinics_in(other.received() + other.page.content())
    assert audit.search_log(team.operator, audit.Search(actions=(Action.REVIEW,)))[0] == 0


@pytest.mark.full
def test_an_administrator_maps_a_group_suspends_a_member_and_finds_who_saw_a_patient(team, visitor):
    administrator, grouped = visitor(team, "administrator", ADMINISTRATOR), visitor(team, "grouped")
    grouped.shows("You have no role here")
    administrator.go("people")
    administrator.pick("Groups")
    administrator.choose("Group", "renal-south")
    administrator.pick("Clinician")
    people.set_roles(team.operator, "renal-south", RESEARCHER)
    administrator.click("Save roles")
    administrator.shows("Someone else has just changed these roles, to: researcher")
    administrator.pick("Clinician")
    administrator.click("Save roles")
    grouped.click("Check again")
    grouped.go("worklist")
    grouped.type("Search by id or name", "SOUTHCANARY21")
    grouped.click_row()
    expect(title(grouped)).to_have_text("Southcanary 21")

    administrator.main.get_by_role("tab", name="People").click()
    administrator.choose("Person", "grouped@example.org")
    administrator.click("Suspend")
    grouped.pick("Results")
    expect(title(grouped)).to_have_text("You have no role here")

    administrator.go("audit")
    administrator.type("Patient id", "SOUTHCANARY21")
    administrator.shows("that named this patient")
    found = saved(administrator.fetch(administrator.link_to("CSV")))[1]
    for action in ("Viewed a patient", "Listed patients"):
        assert f"Grouped (grouped@example.org),browser,{action}" in found
    assert "Signed in" not in found
    pick_option(administrator, "Action", "Signed in")
    administrator.shows("No entry matches")


@pytest.mark.full
def test_an_idle_sign_in_expires_and_takes_its_patients_off_the_screen(tmp_path, demo_workspace, provider, visitor):
    with with_patients(Team(tmp_path, demo_workspace, provider, "idle_minutes = 0.25")) as team:
        people.set_roles(team.operator, "staff", CLINICIAN)
        idler = visitor(team, "grouped")
        idler.go("worklist")
        address = idler.link_to("CSV")
        idler.shows(re.compile("canary", re.I))
        idler.shows("Your sign-in has ended")
        expect(idler.main.get_by_test_id("stDataFrame")).to_have_count(0)
        assert not clinics_in(idler.page.content())
        assert idler.fetch(address).status == 403
        idler.visit("worklist")
        idler.shows("Your sign-in has ended")
        idler.sign_in_as("grouped")
        expect(title(idler)).to_have_text("Kidney risk today")


@pytest.mark.full
def test_the_secret_link_is_dead_on_a_teams_server(team, visitor):
    secret, holder = actors.owners_secret(team.operator), visitor(team)
    assert secret not in team.log.read_text()
    holder.visit(f"enter?secret={secret}")
    expect(title(holder)).to_have_text("Sign in")
    assert secret not in {cookie["value"] for cookie in holder.page.context.cookies()}


@pytest.mark.full
@pytest.mark.parametrize(
    ("settings", "why"),
    [(None, "127.0.0.1 only"), ("[team]", "no [auth] table"), ("[auth", "not valid TOML"), ("[auth]", "lack")],
)
def test_another_address_is_refused_without_a_whole_sign_in_file(tmp_path, settings, why):
    command = [CKD, "serve", "--no-browser", "--address", "127.0.0.2"]
    if settings:
        (tmp_path / "sign-in.toml").write_text(settings)
        command += ["--sign-in", str(tmp_path / "sign-in.toml")]
    ended = subprocess.run(command, capture_output=True, text=True, env=os.environ, timeout=120)
    assert ended.returncode == 2
    assert why in ended.stderr
