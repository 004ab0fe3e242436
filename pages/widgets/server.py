"""The server's door: the secret link, the cookie that it sets, and the requests that are turned away."""

import asyncio
import gc
import logging
import os
import re
import secrets
import sys
import tempfile
import threading
import time
import webbrowser
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from http.cookies import SimpleCookie
from pathlib import Path
from urllib.parse import urlsplit

import streamlit as st
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.middleware import Middleware
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose
from streamlit.errors import StreamlitSecretNotFoundError

from ckd_core.access import actors, datasets
from ckd_core.access.actors import Action, Actor, Permission
from ckd_core.access.sign_ins import LOOPBACK, asking_for_credentials
from ckd_core.cli.serve import OPEN_BROWSER
from ckd_core.errors import Refused
from ckd_core.workflows.jobs import jobs, waiting
from pages.widgets import browsers, downloads, place

_HEALTH = "/_stcore/health"
_SIGN_IN, _SIGN_OUT, _BACK_FROM_PROVIDER = "/auth/login", "/auth/logout", "/oauth2callback"
_PAGES = "|".join(page.stem for page in Path(__file__).parents[1].glob("[a-z]*.py"))
# Anything else is refused, so a route that a later Streamlit adds or moves stays shut. By method, then by path.
_OPEN = {
    "GET": [
        rf"/|/({_PAGES})/?",
        r"/static/(css|js|media)/[\w.-]+|/favicon\.png|/manifest\.json|/_stcore/host-config",
        *(_HEALTH, _SIGN_IN, _SIGN_OUT, _BACK_FROM_PROVIDER),
        # These two, and every run of a page over the websocket, check for themselves who is asking.
        r"/enter|/download/[\w-]+",
    ],
    "websocket": ["/_stcore/stream"],
}
_UPLOAD = r"/_stcore/upload_file/[\w-]+/[\w-]+"

PROVIDER_SECONDS = 12
"""For a whole step of signing in. Each request in it has a limit too, but not an answer that trickles in."""
_NO_ANSWER = (
    "Sign-in is not available",
    "Your organisation's sign-in service did not answer properly. Try again in a minute. "
    "If it still fails, tell whoever runs this server.",
)
_NOT_SIGNED_IN = (
    "You were not signed in",
    "Your organisation's sign-in service did not confirm who you are. Try again. "
    "If it still fails, tell whoever runs this server.",
)
_UNREADABLE = "The sign-in file is not valid TOML. Check its quotation marks and brackets."
_COOKIE_SECONDS = 30 * 24 * 3600
_DELETION_CHECK_SECONDS = 5


def _enter(request: Request) -> Response:
    """Trade the secret for a cookie, and take it out of the address bar."""
    secret = request.query_params.get("secret", "")
    if browsers.team():
        return RedirectResponse("/", 303)
    if (holder := actors.holder_of(secret)).is_guest:
        holder.record(Action.REFUSAL, "Tried a wrong secret")
        return PlainTextResponse(f"That is not this server's secret. {actors.HOW_TO_GET_IN}", 403)
    holder.record(Action.SIGN_IN, "With the secret link")
    response = RedirectResponse("/", 303)
    response.set_cookie(browsers.secret_cookie(), secret, _COOKIE_SECONDS, httponly=True, samesite="lax")
    return response


class _Door:
    """Streamlit answers to any host name, takes an upload from anyone, and serves its media and metrics to anyone."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        connection = HTTPConnection(scope)
        if refusal := await run_in_threadpool(_refusal, connection):
            answer: ASGIApp = WebSocketClose(1008) if scope["type"] == "websocket" else refusal
        elif scope["path"] in (_SIGN_IN, _SIGN_OUT, _BACK_FROM_PROVIDER):
            answer = await _through_the_provider(self._app, connection, receive)
        else:
            answer = self._app
        if scope["type"] == "http" and place.BROWSER_COOKIE not in connection.cookies:
            send = partial(_naming_the_browser, send)
        await answer(scope, receive, send)


async def _naming_the_browser(send: Send, message: Message) -> None:
    """The name opens nothing. It only lets a reloaded page find its place, and goes when the browser closes."""
    if message["type"] == "http.response.start":
        headers = MutableHeaders(scope=message)
        if headers.get("content-type", "").startswith("text/html"):
            headers.append(
                "set-cookie", f"{place.BROWSER_COOKIE}={secrets.token_hex(16)}; Path=/; HttpOnly; SameSite=Lax"
            )
    await send(message)


def _refusal(connection: HTTPConnection) -> Response | None:
    host, origin = connection.headers.get("host", "").lower(), connection.headers.get("origin")
    path, team = connection.scope["path"], browsers.team()
    method = connection.scope.get("method", "websocket").replace("HEAD", "GET")
    known = host == urlsplit(team.address).netloc if team else host.partition(":")[0] in LOOPBACK
    if path != _HEALTH and (not known or (origin and urlsplit(origin).netloc.lower() != host)):
        address = team.address if team else "localhost"
        return PlainTextResponse(f"This server answers only its own pages, at {address}.", 403)
    if any(re.fullmatch(pattern, path) for pattern in _OPEN.get(method, ())):
        return None
    if method in ("PUT", "DELETE") and re.fullmatch(_UPLOAD, path):
        try:
            browsers.actor_with(connection.cookies).require(Permission.IMPORT)
        except Refused as refusal:
            return PlainTextResponse(str(refusal), 403)
        return None
    # Not 403: on an inner page, Streamlit's script first looks for the server under that page's own address.
    return _notice(404, "There is no such page", "The address may be mistyped or out of date.")


async def _through_the_provider(app: ASGIApp, connection: HTTPConnection, receive: Receive) -> Response:
    """Streamlit's redirect, or a notice if the provider failed. Streamlit says two words then, or nothing."""
    path, query, redirect = connection.scope["path"], connection.query_params, Response(status_code=504)

    async def keep(message: Message) -> None:
        if message["type"] == "http.response.start":
            redirect.status_code, redirect.raw_headers = message["status"], list(message["headers"])

    try:
        await asyncio.wait_for(app(connection.scope, receive, keep), PROVIDER_SECONDS)
    except TimeoutError:
        print(f"The sign-in provider did not answer within {PROVIDER_SECONDS} seconds.", file=sys.stderr, flush=True)
    if "location" not in redirect.headers:
        # The sign-in has already ended on this server.
        return RedirectResponse("/", 303) if path == _SIGN_OUT else _notice(502, *_NO_ANSWER)
    changes = redirect.headers.getlist("set-cookie")
    cookies = connection.cookies | {name: each.value for line in changes for name, each in SimpleCookie(line).items()}
    # A return from signing out has neither a code nor an error.
    if "error" in query or ("code" in query and not cookies.get(browsers.SIGN_IN_COOKIE)):
        notice = _notice(403, *_NOT_SIGNED_IN)
        for line in changes:
            notice.headers.append("set-cookie", line)
        return notice
    return redirect


def _notice(status: int, title: str, advice: str) -> Response:
    """A page for when the dashboard itself cannot be shown. Its words never come from the request."""
    return HTMLResponse(
        '<!doctype html><html lang="en"><meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta name="color-scheme" content="light dark"><title>{title}</title>'
        '<main style="font: 1rem/1.5 system-ui, sans-serif; max-width: 30rem; margin: 15vh auto; padding: 1rem">'
        f'<h1>{title}</h1><p>{advice}</p><p><a href="/">Go back to Kidney Risk</a></p></main></html>',
        status,
        {"Cache-Control": "no-store"},
    )


def _cause_in_one_line(record: logging.LogRecord) -> bool:
    """In place of the traceback that Streamlit logs when the provider fails."""
    if record.exc_info and (error := record.exc_info[1]):
        record.msg, record.args = f"{record.getMessage()} The cause: {error!r}", None
        record.exc_info = None
    return True


@asynccontextmanager
async def lifespan(_: st.App) -> AsyncIterator[None]:
    try:
        team = browsers.team()
        if team is None and st.get_option("server.address") not in LOOPBACK:
            raise Refused("Without sign-in this server listens on 127.0.0.1 only. For a team, give --sign-in FILE.")
        if st.get_option("server.baseUrlPath") or st.get_option("server.trustedUserHeaders"):
            raise Refused("Leave server.baseUrlPath and server.trustedUserHeaders unset: they would bypass checks.")
        waiting.jobs_at_once()
        owner = actors.owner()
    except (Refused, StreamlitSecretNotFoundError) as refusal:
        # Streamlit's own words could quote the file, which holds secrets.
        print(refusal if isinstance(refusal, Refused) else _UNREADABLE, file=sys.stderr, flush=True)
        os._exit(2)
    # A large upload is spooled to a temporary file, which must be as private as the workspace.
    tempfile.tempdir = str(owner.workspace.scratch)
    jobs.start_demo(owner)
    threading.Thread(target=_heed_deletions, args=[owner], daemon=True).start()
    if team:
        logging.getLogger("streamlit.web.server.starlette.starlette_auth_routes").addFilter(_cause_in_one_line)
        st.secrets.merge_programmatic_secrets({"auth": asking_for_credentials(st.secrets.to_dict()["auth"])})
        print(f"\n  Kidney Risk is running for a team, at {team.address}\n", flush=True)
    else:
        link = f"http://localhost:{st.get_option('server.port')}/enter?secret={actors.owners_secret(owner)}"
        print(f"\n  Kidney Risk is running. Open this link, and keep it to yourself:\n\n  {link}\n", flush=True)
        if os.environ.get(OPEN_BROWSER):
            asyncio.get_running_loop().call_later(0.5, threading.Thread(target=_open, args=[link], daemon=True).start)
    yield


def _heed_deletions(owner: Actor) -> None:
    """Let go of the patients of a dataset that a command has deleted, even if nobody clicks."""
    while True:
        # A busy or full disk is for the next round.
        with suppress(OSError, Refused):
            if datasets.catch_up(owner.workspace):
                gc.collect()
        time.sleep(_DELETION_CHECK_SECONDS)


def _open(link: str) -> None:
    # Without a desktop, the only browsers are ones that would take over the terminal.
    if sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
        webbrowser.open(link)


ROUTES = [Route("/enter", _enter), downloads.ROUTE]
MIDDLEWARE = [Middleware(_Door)]
