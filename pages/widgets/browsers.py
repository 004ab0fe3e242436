"""Who is behind a plain HTTP request, such as an upload or a download, which comes outside any run of a page."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from weakref import WeakValueDictionary

import streamlit as st

from ckd_core.access import actors, sign_ins
from ckd_core.access.actors import Actor
from ckd_core.access.sign_ins import Team

SIGN_IN_COOKIE = "_streamlit_user"
# Streamlit splits its signed cookie into several if the claims are long.
_SIGN_IN_PARTS = re.compile(rf"{SIGN_IN_COOKIE}(_\d+)?")


@dataclass(eq=False)
class _Visit:
    actor: Actor


_VISITS: WeakValueDictionary[str, _Visit] = WeakValueDictionary()


@cache
def team() -> Team | None:
    """None where the server is one person's."""
    # Streamlit takes a file that it cannot parse for no file, which would leave a team's server without sign-in.
    given = any(Path(file).is_file() for file in st.get_option("secrets.files"))
    settings = st.secrets.to_dict() if given else {}
    return sign_ins.team_of(settings, st.get_option("server.port"))


def secret_cookie() -> str:
    """Browsers share cookies between ports, so each workspace has a name of its own."""
    return "ckd-" + hashlib.sha256(bytes(actors.guest().workspace.root)).hexdigest()[:12]


def remember(actor: Actor) -> None:
    """Tie this browser's cookie to the member whom Streamlit has found in it, for as long as a tab is open."""
    if actor.sign_in and (key := _key(st.context.cookies)):
        st.session_state["visit"] = _VISITS.setdefault(key, _Visit(actor))


def actor_with(cookies: Mapping[str, str]) -> Actor:
    """As they are at this moment."""
    if team() is None:
        return actors.holder_of(cookies.get(secret_cookie()))
    visit = _VISITS.get(_key(cookies))
    return actors.member(visit.actor.workspace, visit.actor.sign_in or "") if visit else actors.nobody()


def _key(cookies: Mapping[str, str]) -> str:
    parts = sorted(item for item in cookies.items() if _SIGN_IN_PARTS.fullmatch(item[0]))
    return hashlib.sha256(repr(parts).encode()).hexdigest() if parts else ""
