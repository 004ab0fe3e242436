"""Which requests get past the server's door, and what a person is told when the sign-in provider fails."""

import asyncio
from pathlib import Path

import pytest
import streamlit
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

from ckd_core.access.actors import owner
from pages.widgets import browsers, server

UPLOAD = "/_stcore/upload_file/a-session/a-file"


@pytest.fixture(autouse=True)
def one_person(monkeypatch):
    monkeypatch.setattr(browsers, "team", lambda: None)


def browser_at(app=None):
    """Behind the door is, by default, a Streamlit that would answer at every address."""
    return TestClient(server._Door(app or PlainTextResponse("inside")), "http://localhost", follow_redirects=False)


def test_the_pages_and_all_of_streamlits_own_files_are_open():
    static = Path(streamlit.__file__).with_name("static")
    files = [f"/{path.relative_to(static).as_posix()}" for path in static.rglob("*") if path.is_file()]
    with_one_suffix_each = {Path(path).suffix: path for path in files if path != "/index.html"}
    for path in ("/", "/worklist", "/_stcore/health", "/_stcore/host-config", *with_one_suffix_each.values()):
        assert browser_at().get(path).text == "inside", path


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("GET", "/media/chart.png"),
        ("GET", "/_stcore/metrics"),
        ("GET", "/component/any/index.html"),
        ("GET", "/app/static/file.csv"),
        ("GET", "/a_route_of_a_later_release"),
        ("GET", "/worklist/_stcore/health"),
        ("GET", UPLOAD),
        ("POST", "/_stcore/agent/mcp"),
        ("POST", "/worklist"),
        ("PUT", "/_stcore/moved_upload/a-session/a-file"),
    ],
)
def test_any_other_address_is_refused_even_to_the_owner(method, path):
    (browser := browser_at()).cookies[browsers.secret_cookie()] = owner().workspace.secret()
    answer = browser.request(method, path)
    assert (answer.status_code, "There is no such page" in answer.text) == (404, True)


def test_only_streamlits_one_websocket_is_open():
    async def accepting(scope, receive, send):
        await send({"type": "websocket.accept"})

    with browser_at(accepting).websocket_connect("ws://localhost/_stcore/stream"):
        pass
    with pytest.raises(WebSocketDisconnect), browser_at(accepting).websocket_connect("ws://localhost/worklist"):
        pass


def test_an_upload_needs_the_secret():
    browser = browser_at()
    assert [browser.request(method, UPLOAD).status_code for method in ("PUT", "DELETE")] == [403, 403]
    browser.cookies[browsers.secret_cookie()] = owner().workspace.secret()
    assert [browser.request(method, UPLOAD).text for method in ("PUT", "DELETE")] == ["inside", "inside"]


def test_a_provider_that_never_finishes_is_given_up_and_does_not_hold_up_signing_out(monkeypatch):
    async def waiting(scope, receive, send):
        await asyncio.Event().wait()

    monkeypatch.setattr(server, "PROVIDER_SECONDS", 0.01)
    for path in ("/auth/login", "/oauth2callback?code=1"):
        assert "did not answer properly" in browser_at(waiting).get(path).text
    assert browser_at(waiting).get("/auth/logout").headers["location"] == "/"


@pytest.mark.parametrize(
    ("query", "before", "set_to", "status"),
    [
        ("code=1", None, "signed", 302),
        ("code=1", None, None, 403),
        ("code=1", "earlier", "", 403),
        pytest.param("code=1", "earlier", None, 302, id="the browser's Back button"),
        ("error=access_denied", "earlier", None, 403),
        pytest.param("", None, None, 302, id="signed out"),
    ],
)
def test_a_return_from_the_provider_without_a_sign_in_is_explained(query, before, set_to, status):
    home = RedirectResponse("/", 302)
    if set_to is not None:
        home.set_cookie(browsers.SIGN_IN_COOKIE, set_to)
    sent = {"Cookie": f"{browsers.SIGN_IN_COOKIE}={before}"} if before else {}
    answer = browser_at(home).get(f"/oauth2callback?{query}", headers=sent)
    assert (answer.status_code, "You were not signed in" in answer.text) == (status, status == 403)
    assert (browsers.SIGN_IN_COOKIE in answer.headers.get("set-cookie", "")) == (set_to is not None)
