"""Signing in through a real provider, and through one that fails or hangs."""

import json
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from ckd_core.workflows.site import people
from pages.widgets.server import PROVIDER_SECONDS
from tests.browser.glewlwyd import GLEWLWYD, PASSWORD, glewlwyd, register
from tests.browser.team import CLINICIAN, Team

pytestmark = pytest.mark.full


class Faulty(BaseHTTPRequestHandler):
    def do_GET(self):
        fault, url = self.server.fault, urlsplit(self.path)
        address = f"http://localhost:{self.server.server_port}"
        if url.path == "/authorize":
            asked = {name: values[0] for name, values in parse_qs(url.query).items()}
            result = "error=access_denied" if fault == "says no" else "code=1"
            self.answer(302, Location=f"{asked['redirect_uri']}?state={asked['state']}&{result}")
        elif fault == "is down":
            self.answer(503)
        elif fault == "sends a web page":
            self.answer(200, b"<html>Maintenance</html>")
        elif fault == "trickles":
            self.answer(200)
            with suppress(OSError):
                while not self.server.closing.wait(0.5):
                    self.wfile.write(b" ")
        else:
            endpoints = {"authorization_endpoint": f"{address}/authorize", "token_endpoint": f"{address}/token"}
            self.answer(200, json.dumps({"issuer": address, **endpoints}).encode())

    def do_POST(self):
        if self.server.fault == "hangs over the token":
            self.server.closing.wait()
        else:
            self.answer(401, b'{"error": "invalid_client"}')

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def faulty_provider():
    with ThreadingHTTPServer(("127.0.0.1", 0), Faulty) as provider:
        provider.closing = Event()
        Thread(target=provider.serve_forever, daemon=True).start()
        try:
            yield provider
        finally:
            provider.closing.set()
            provider.shutdown()


def test_a_provider_that_fails_or_hangs_gets_a_plain_notice_in_time(tmp_path, demo_workspace, visitor):
    with (
        faulty_provider() as provider,
        Team(tmp_path, demo_workspace, f"http://localhost:{provider.server_port}") as team,
    ):
        person = visitor(team)
        person.page.goto(team.url)
        for fault, title in {
            "is down": "Sign-in is not available",
            "sends a web page": "Sign-in is not available",
            "trickles": "Sign-in is not available",
            "says no": "You were not signed in",
            "refuses the client's secret": "You were not signed in",
            "hangs over the token": "You were not signed in",
        }.items():
            provider.fault = fault
            person.main.get_by_role("button", name="Sign in").click()
            asked = time.monotonic()
            expect(person.page.get_by_role("heading", name=title)).to_be_visible()
            assert time.monotonic() - asked < PROVIDER_SECONDS + 10, fault
            person.page.get_by_role("link", name="Go back to Kidney Risk").click()
        assert people.list_people(team.operator) == []
        log = team.log.read_text()
        assert "invalid_client" in log and "Traceback" not in log


@pytest.mark.skipif(not GLEWLWYD, reason="Debian's glewlwyd is not installed")
def test_a_real_provider_signs_a_person_in_with_their_groups(tmp_path, demo_workspace, visitor):
    with glewlwyd(tmp_path) as api, Team(tmp_path, demo_workspace, f"{api.base_url}oidc") as team:
        ada = {"username": "ada", "name": "Ada Example", "email": "ada@example.org"}
        register(api, f"{team.url}/oauth2callback", ada, ["renal"])
        people.set_roles(team.operator, "renal", CLINICIAN)
        person = visitor(team)
        page = person.page
        page.goto(team.url)
        person.main.get_by_role("button", name="Sign in").click()
        page.locator("#username").fill("ada")
        page.locator("#password").fill(PASSWORD)
        page.locator("#loginbut").click()
        page.get_by_role("checkbox").first.wait_for()
        for scope in page.get_by_role("checkbox").all():
            scope.check()
        page.get_by_role("button", name="Grant access").click()
        page.get_by_role("button", name="Continue").click()

        expect(page.get_by_test_id("stSidebar")).to_contain_text("Ada Example")
        (signed,) = people.list_people(team.operator)
        assert (signed.person.email, "renal" in signed.groups) == ("ada@example.org", True)
        expect(page.get_by_test_id("stSidebar")).to_contain_text("clinician", ignore_case=True)
        page.get_by_role("button", name="Sign out").click()
        expect(person.main.get_by_role("heading", level=1)).to_have_text("Sign in")
