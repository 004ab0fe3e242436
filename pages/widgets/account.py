"""Who is at the screen: the owner or a guest or, on a team's server, whoever has signed in."""

import streamlit as st

from ckd_core.workflows import sign_ins
from ckd_core.workflows.actors import HOW_TO_GET_IN, Action, Actor
from pages.widgets import browsers
from pages.widgets.text import plain

_CHECK_EVERY_SECONDS = 30


def identify() -> Actor:
    if (team := browsers.team()) is None:
        return browsers.actor_with(st.context.cookies)
    actor = sign_ins.signed_in(st.user.to_dict(), team.rules)
    browsers.remember(actor)
    return actor


def admit(actor: Actor, page: str) -> bool:
    """Draw the account's corner or, for someone who may see nothing, the whole screen."""
    if actor.is_guest:
        st.sidebar.caption(f"You are a guest, with the demo only. {HOW_TO_GET_IN}")
    elif actor.permissions and actor.person is not None:
        with st.sidebar:
            st.caption(plain(f"{actor.name}: {', '.join(sorted(actor.roles))}"))
            _sign_out_button(actor)
    elif not actor.permissions:
        _turn_away(actor, page)
    if actor.person is not None:
        _watch(actor)
    return bool(actor.permissions)


def _turn_away(actor: Actor, page: str) -> None:
    if page != "Home":
        actor.record(Action.REFUSAL, f"Tried to open {page}")
    with st.container(width=520):
        if actor.person is None:
            st.title("Sign in")
            lapsed = "Your sign-in has ended, as it does when left idle. " * bool(st.user.get("is_logged_in"))
            st.write(f"{lapsed}Kidney Risk uses your organisation's account. What you see here is recorded.")
            st.button("Sign in", type="primary", icon=":material/login:", on_click=st.login)
        else:
            st.title("You have no role here")
            st.write(
                plain(f"You are signed in as {actor.name}, person {actor.person}. Ask an administrator for a role.")
            )
            _sign_out_button(actor)


def _sign_out_button(actor: Actor) -> None:
    def leave() -> None:
        sign_ins.sign_out(actor)
        st.logout()

    st.button("Sign out", icon=":material/logout:", type="tertiary", on_click=leave)


@st.fragment(run_every=_CHECK_EVERY_SECONDS)
def _watch(actor: Actor) -> None:
    """Take patients off a screen that was left open, once its sign-in or role has gone."""
    if sign_ins.has_lapsed(actor):
        st.rerun()
