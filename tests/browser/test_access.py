"""What a browser without the secret, and a request from elsewhere, can reach."""

import http.client
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.sync_api import expect

from ckd_core.access import actors, site
from ckd_core.workflows.data import importing
from tests import made_up
from tests.browser.dashboard import Dashboard, Server

ROOT = Path(__file__).parents[2]
STREAMLIT_RUN = (sys.executable, "-m", "streamlit", "run", str(ROOT / "app.py"))
PAGES = sorted(path.stem for path in (ROOT / "pages").glob("[a-z]*.py") if path.stem != "home")


@pytest.fixture(scope="module", autouse=True)
def uploaded(server):
    path = server.workspace.with_name("private.csv")
    made_up.registry(50).to_csv(path, index=False)
    importing.import_dataset(actors.owner(server.workspace), [path], "private")
    site.set_region(actors.owner(server.workspace), "uk")


def status(server, path, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    connection.request("GET", path, headers=headers)
    return connection.getresponse().status


def stored(workspace):
    """Every file, and every row of the database but the audit log's, which records a guest's refusals."""
    files = [path for path in workspace.rglob("*") if path.is_file() and not path.name.startswith("decisions.sqlite")]
    with closing(sqlite3.connect(workspace / "decisions.sqlite")) as database:
        rows = [line for line in database.iterdump() if not re.match(r"INSERT INTO .*?\baudit\b", line[:50])]
    return {path: path.read_bytes() for path in files}, rows


def test_a_guest_explores_every_page_of_the_demo_and_nothing_else(guest):
    hosts = set()
    guest.page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
    before = stored(guest.server.workspace)
    guest.server.restart()
    for page in [*PAGES, ""]:
        guest.visit(page)
        refused = page in ("people", "audit", "site_codes", "letter_wording")
        guest.shows("A guest cannot" if refused else "Care rules" if page == "rules" else "Synthetic data")
        expect(guest.page.get_by_test_id("stSidebar")).to_contain_text("Open the link with the secret")
        expect(guest.main.get_by_test_id("stAlertContentError")).to_have_count(0)
    guest.main.get_by_role("combobox", name="Dataset").click()
    expect(guest.page.get_by_role("option")).to_have_text(["demo"])
    guest.visit("cutoffs")
    guest.type("High from (%)", 20)
    guest.shows("High: 20% or more")
    expect(guest.main.get_by_role("button", name="Publish").first).to_be_disabled()
    assert stored(guest.server.workspace) == before
    assert hosts - {None} == {"localhost"}


def test_the_owners_download_address_is_useless_without_the_secret(owner):
    assert "secret" not in owner.page.url
    owner.open("Worklist")
    with owner.page.expect_download() as started:
        owner.click("CSV")
    assert "P000" in started.value.path().read_text()
    assert status(owner.server, urlsplit(started.value.url).path) == 403


def test_the_server_listens_on_loopback_and_answers_only_its_own_names(server):
    sockets = psutil.Process(server.process.pid).net_connections()
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
    assert status(server, "/") == 200
    assert status(server, "/", Host="elsewhere.example") == 403
    assert status(server, "/", Origin="http://localhost:1") == 403
    assert status(server, "/enter?secret=wrong") == 403


def test_the_server_refuses_another_address(workspace_folder):
    command = [*STREAMLIT_RUN, "--server.address=127.0.0.2", "--server.port=0"]
    ended = subprocess.run(command, capture_output=True, text=True, env=os.environ, timeout=120)
    assert ended.returncode == 2
    assert "127.0.0.1 only" in ended.stderr


@pytest.mark.full
def test_a_first_start_with_streamlit_run_prints_the_link_and_builds_the_demo(browser, workspace_folder):
    with Server(workspace_folder, (*STREAMLIT_RUN, "--server.port")) as server, browser.new_context() as context:
        dashboard = Dashboard(context.new_page(), server)
        dashboard.sign_in()
        dashboard.shows("High: 5% or more", timeout=240_000)
        dashboard.shows("Upload your own patients")
