"""What surrounds every page, and who is at the screen: the owner, a guest, or whoever has signed in to a team."""

from html import escape

import streamlit as st

from ckd_core.access import sign_ins
from ckd_core.access.actors import HOW_TO_GET_IN, Action, Actor, Role
from ckd_core.errors import Forbidden
from ckd_core.workflows.jobs.faults import plain_message
from ckd_core.workflows.site.memory import release_memory
from ckd_core.workflows.site.people import Roles
from pages.widgets import browsers, navigation, place, selection
from pages.widgets.text import inform, plain, show_error

_LONGEST_CHECK_SECONDS = 30.0
# Marks a run that nobody asked for by opening a page, and so is no attempt to be audited.
_UNASKED = "unasked"


def identify() -> Actor:
    if (team := browsers.team()) is None:
        return browsers.actor_with(st.context.cookies)
    actor = sign_ins.signed_in(st.user.to_dict(), team.rules)
    browsers.remember(actor)
    return actor


def admit(actor: Actor, page: str) -> bool:
    """Draw the account's corner or, for someone who may see nothing, the whole screen."""
    unasked = st.session_state.pop(_UNASKED, False)
    if actor.person is not None and (team := browsers.team()):
        st.fragment(_watch, run_every=min(_LONGEST_CHECK_SECONDS, team.rules.idle_minutes * 60 / 4))(actor)
    if actor.is_guest:
        st.sidebar.caption(f"You are a guest, with the demo only. {HOW_TO_GET_IN}")
    elif not actor.permissions:
        if page != "Home" and not unasked:
            actor.record(Action.REFUSAL, f"Tried to open {page}")
        _turn_away(actor)
    elif actor.person is not None:
        _corner(actor)
    return bool(actor.permissions)


def _corner(actor: Actor) -> None:
    roles = str(Roles(tuple(role for role in Role if role in actor.roles), tuple(sorted(actor.clinics or ()))))
    with st.sidebar.container(key="account", gap=None):
        st.html("".join(f'<div title="{escape(line)}">{escape(line)}</div>' for line in (actor.name, roles)))
        st.button("Sign out", icon=":material/logout:", type="tertiary", on_click=_leave, args=[actor])


def _turn_away(actor: Actor) -> None:
    with st.container(border=True, width=460, key="door"):
        if actor.person is None:
            st.title("Sign in")
            if st.user.get("is_logged_in"):
                inform("Your sign-in has ended, as it does when left idle.", "schedule")
            st.write("Kidney Risk uses your organisation's account. Each patient whom you open is recorded.")
            st.button("Sign in", type="primary", icon=":material/login:", on_click=st.login)
        else:
            st.title("You have no role here")
            st.write(plain(f"You are signed in as {actor.name}."))
            st.write(f"Ask an administrator for a role. On their People page, you are number {actor.person}.")
            with st.container(horizontal=True):
                st.button("Check again", type="primary", icon=":material/refresh:")
                st.button("Sign out", icon=":material/logout:", on_click=_leave, args=[actor])


def _leave(actor: Actor) -> None:
    sign_ins.sign_out(actor)
    st.session_state[_UNASKED] = True
    st.logout()


def _watch(actor: Actor) -> None:
    """Take patients off a screen that was left open, once its sign-in or role has gone."""
    if sign_ins.has_lapsed(actor):
        st.session_state[_UNASKED] = True
        st.rerun()


_ASSETS = navigation.ROOT / "assets"


def main() -> None:
    st.set_page_config(page_icon=str(_ASSETS / "icon.svg"), layout="wide", initial_sidebar_state=215)
    st.logo(str(_ASSETS / "logo.svg"), size="large", icon_image=str(_ASSETS / "icon.svg"))
    st.html(_ASSETS / "style.css")
    try:
        actor = identify()
        page = navigation.menu(actor)
        if admit(actor, page.title):
            with place.kept(actor, is_patient_page=page.url_path == "patient"):
                selection.draw(actor, page.url_path)
                page.run()
    except Forbidden as refusal:
        inform(refusal, "lock")
    except Exception as error:
        show_error(plain_message(error))
    finally:
        release_memory()
