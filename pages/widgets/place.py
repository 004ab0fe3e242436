"""A user's place, kept on the server so that it outlasts a reload, and no address holds a patient's data.

Each browser tab has a random ticket in its address, under which its dataset, model, open tabs and filters are kept. An
address with no ticket opens on the site's default dataset. Each patient who is opened gets a ticket too, so that a step
back finds the right one. A ticket means nothing to another browser or another person.
"""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st
from cachetools import TTLCache

from ckd_core.access.actors import Actor

BROWSER_COOKIE = "ckd-browser"
MAP_SETTING = "map-setting:"
# The beginnings of the session's keys that outlast a reload. "kept:" is for any control that should.
_WHOSE_PAGE = ("dataset", "patient:")
_KEPT = (*_WHOSE_PAGE, "kept:", "model:", "horizon", "tab:", "worklist:", "quality:", "next-patient", MAP_SETTING)
_IN_ADDRESS = "at"

_places: TTLCache[tuple[object, ...], dict[str, object]] = TTLCache(10_000, 12 * 3600)
_turn = threading.Lock()


@contextmanager
def kept(actor: Actor, is_patient_page: bool) -> Iterator[None]:
    """Around a whole page. A new session takes all that was kept; a step back to a patient, only whose page it was."""
    given, is_new = st.query_params.get(_IN_ADDRESS, ""), "tab-ticket" not in st.session_state
    own = st.session_state.setdefault("tab-ticket", _new_ticket())
    ticket = given if is_patient_page and given else own
    if is_new or ticket not in (own, st.session_state.get("last-ticket")):
        with _turn:
            found = _places.get(_key(actor, given), {})
        st.session_state.update({key: each for key, each in found.items() if is_new or key.startswith(_WHOSE_PAGE)})
    st.session_state["last-ticket"] = ticket
    st.session_state.pop("leaving", None)
    if not (is_patient_page and given):
        _show_in_address(own)
    try:
        yield
    finally:
        # On the way to another patient the session already holds that one, who is not this ticket's.
        if ticket == own or "leaving" not in st.session_state.to_dict():
            _remember(actor, ticket)


def ticket(actor: Actor) -> dict[str, str]:
    """The query of an address that leads back to this place."""
    _remember(actor, issued := _new_ticket())
    st.session_state["leaving"] = True
    return {_IN_ADDRESS: issued}


def _new_ticket() -> str:
    return secrets.token_urlsafe(9)


def _show_in_address(own: str) -> None:
    """`st.query_params` would add a step to the browser's history, and Back would then take two presses."""
    # The browser runs a script again only if its text has changed.
    script = f"history.replaceState(history.state, '', '?{_IN_ADDRESS}={own}') // {secrets.token_hex(4)}"
    st.html(f'<span class="unseen"></span><script>{script}\n</script>', unsafe_allow_javascript=True)


def _remember(actor: Actor, ticket: str) -> None:
    # Unlike a look-up by key, `to_dict` still answers once the page has called `st.stop`.
    now = {str(key): each for key, each in st.session_state.to_dict().items() if str(key).startswith(_KEPT)}
    with _turn:
        _places[_key(actor, ticket)] = now


def _key(actor: Actor, ticket: str) -> tuple[object, ...]:
    # A browser that keeps no cookie is not to be taken for any other.
    return st.context.cookies.get(BROWSER_COOKIE) or secrets.token_hex(), actor.person, actor.name, ticket
