"""The server's door: the secret link, the cookie that it sets, and the requests that are turned away."""

import asyncio
import hashlib
import os
import sys
import threading
import webbrowser
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import streamlit as st
from starlette.middleware import Middleware
from starlette.requests import HTTPConnection, Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from ckd_core.cli.serve import OPEN_BROWSER
from ckd_core.errors import Refused
from ckd_core.workflows import actors, jobs
from ckd_core.workflows.actors import Actor, Permission

_OWN_HOSTS = ("localhost", "127.0.0.1")
_GUARDED = {"/media/": Permission.EXPORT, "/_stcore/upload_file/": Permission.IMPORT}
_COOKIE_SECONDS = 30 * 24 * 3600


def actor_with(cookies: Mapping[str, str]) -> Actor:
    return actors.holder_of(cookies.get(_cookie_name()))


def _cookie_name() -> str:
    """Browsers share cookies between ports, so each workspace has a name of its own."""
    return "ckd-" + hashlib.sha256(bytes(actors.guest().workspace.root)).hexdigest()[:12]


def _enter(request: Request) -> Response:
    """Trade the secret for a cookie, and take it out of the address bar."""
    secret = request.query_params.get("secret", "")
    if not actors.holder_of(secret).may(Permission.SEE_UPLOADS):
        return PlainTextResponse(f"That is not this server's secret. {actors.HOW_TO_GET_IN}", 403)
    response = RedirectResponse("/", 303)
    response.set_cookie(_cookie_name(), secret, _COOKIE_SECONDS, httponly=True, samesite="lax")
    return response


class _Door:
    """Streamlit checks the host on WebSockets only, and serves a download to anyone who has its address."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else _refusal(HTTPConnection(scope))
        answer: ASGIApp = self._app
        if refusal:
            answer = WebSocketClose(1008) if scope["type"] == "websocket" else PlainTextResponse(refusal, 403)
        await answer(scope, receive, send)


def _refusal(connection: HTTPConnection) -> str | None:
    host, origin = connection.headers.get("host", ""), connection.headers.get("origin")
    if host.partition(":")[0].lower() not in _OWN_HOSTS or (origin and urlsplit(origin).netloc != host):
        return "This server answers only its own pages, at localhost."
    for prefix, permission in _GUARDED.items():
        if prefix in connection.scope["path"] and not actor_with(connection.cookies).may(permission):
            return f"A guest cannot {permission.value}. {actors.HOW_TO_GET_IN}"
    return None


@asynccontextmanager
async def lifespan(_: st.App) -> AsyncIterator[None]:
    try:
        if st.get_option("server.address") not in _OWN_HOSTS:
            raise Refused(
                "This server has no accounts, so it listens on 127.0.0.1 only. Leave server.address as it is."
            )
        owner = actors.owner()
    except Refused as refusal:
        print(refusal, file=sys.stderr, flush=True)
        os._exit(2)
    jobs.start_demo(owner)
    link = f"http://localhost:{st.get_option('server.port')}/enter?secret={actors.owners_secret(owner)}"
    print(f"\n  Kidney Risk is running. Open this link, and keep it to yourself:\n\n  {link}\n", flush=True)
    if os.environ.get(OPEN_BROWSER):
        asyncio.get_running_loop().call_later(0.5, threading.Thread(target=_open, args=[link], daemon=True).start)
    yield


def _open(link: str) -> None:
    # Without a desktop, the only browsers are ones that would take over the terminal.
    if sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
        webbrowser.open(link)


ROUTES = [Route("/enter", _enter)]
MIDDLEWARE = [Middleware(_Door)]
