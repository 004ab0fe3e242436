"""Who has signed in, and the roles that they and their groups hold."""

from collections.abc import Callable

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from ckd_core.access.actors import Permission, Role
from ckd_core.errors import Refused
from ckd_core.workflows.site import people
from ckd_core.workflows.site.people import Person, Roles, TeamMember
from pages.widgets import selection
from pages.widgets.text import open_tab, plain, show_error

MEANINGS = {
    Role.CLINICIAN: "Sees named patients, marks their actions and writes letters.",
    Role.ADMINISTRATOR: "Sets cutoffs, models and roles. Sees no named patient.",
    Role.RESEARCHER: "Trains models. Sees patients only under codes, with no names.",
}
ROWS_IN_SIGHT = 6

st.title("People")
actor = selection.require(Permission.MANAGE_PEOPLE)
if actor.person is None:
    st.info(
        "This server is yours alone, so there is nobody to give roles to. To let a team sign in with your "
        "organisation's accounts, start it with `ckd serve --sign-in FILE`. `ckd serve --help` says what FILE holds.",
        icon=":material/info:",
    )
    st.stop()


def attempt(change: Callable[[], None], done: str) -> None:
    """In a callback, so that a button acts on what its user last saw."""
    try:
        change()
        st.toast(plain(done), icon=":material/check_circle:")
    except Refused as refusal:
        st.session_state["people-refused"] = str(refusal)


def role_inputs(holder: Person | str, now: Roles, buttons: DeltaGenerator) -> Roles:
    key = f"roles:{holder!r}:{now}"

    def wanted() -> Roles:
        roles = tuple(role for role in Role if st.session_state[f"{key}:{role}"])
        return Roles(roles, tuple(st.session_state[f"{key}:clinics"]) if Role.CLINICIAN in roles else ())

    def save() -> None:
        attempt(lambda: people.set_roles(actor, holder, wanted(), now), f"Saved. Roles: {wanted()}.")

    with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
        for role in Role:
            st.checkbox(role.capitalize(), role in now.roles, key=f"{key}:{role}", help=MEANINGS[role])
        st.multiselect(
            "A clinician's clinics",
            sorted({*people.known_clinics(actor), *now.clinics}),
            now.clinics,
            key=f"{key}:clinics",
            placeholder="Every clinic",
            accept_new_options=True,
            disabled=not st.session_state[f"{key}:{Role.CLINICIAN}"],
        )
    buttons.button("Save roles", type="primary", disabled=wanted() == now, on_click=save)
    return wanted()


def listing(rows: list[dict[str, object]], key: str, options: list[int] | list[str]) -> None:
    """A click on a row chooses it in the box with this key."""

    def choose() -> None:
        if cells := st.session_state[f"{key}:rows"].selection.cells:
            st.session_state[key] = options[cells[0][0]]

    st.dataframe(
        pd.DataFrame(rows),
        hide_index=True,
        height=37 + 35 * ROWS_IN_SIGHT if len(rows) > ROWS_IN_SIGHT else "auto",
        key=f"{key}:rows",
        on_select=choose,
        selection_mode="single-cell",
        alt="Who holds which roles",
    )


def has_no_role(member: TeamMember) -> bool:
    return not (member.own.roles or member.through_groups.roles or member.person.suspended)


def people_tab(everyone: list[TeamMember]) -> None:
    members = {each.person.id: each for each in sorted(everyone, key=lambda m: (not has_no_role(m), m.person.name))}
    rows: list[dict[str, object]] = [
        {
            "No.": number,
            "Name": each.person.name,
            "E-mail": each.person.email,
            "Own roles": f"Suspended; {each.own}" if each.person.suspended else str(each.own),
            "Through groups": str(each.through_groups),
            "Last signed in": f"{each.last_signed_in:%d %b %Y}",
        }
        for number, each in members.items()
    ]
    listing(rows, "person", list(members))
    with st.container(border=True):
        buttons = st.container(horizontal=True, vertical_alignment="bottom")
        number = buttons.selectbox(
            "Person",
            sorted(members),
            None,
            lambda number: f"{number}. {members[number].person.label}",
            key="person",
            placeholder="Click a row, or search by name or e-mail",
        )
        if number is None:
            st.caption("People appear here once they have signed in. Those who have no role come first.")
            return
        member, person = members[number], members[number].person
        wanted = role_inputs(person, member.own, buttons)
        buttons.button(
            "Reinstate" if person.suspended else "Suspend",
            disabled=number == actor.person,
            help="A suspended person has no role, whatever their groups.",
            on_click=attempt,
            args=(
                lambda: people.set_suspended(actor, person, not person.suspended),
                f"{person.name} is {'reinstated' if person.suspended else 'suspended'}.",
            ),
        )
        shared = member.through_groups
        if wanted.clinics and shared.cover_every_clinic:
            st.warning("One of their groups lets them see every clinic, so this limit has no effect.")
        if number == actor.person and Role.ADMINISTRATOR not in (*wanted.roles, *shared.roles):
            st.warning("If you save this, you stop being an administrator and cannot come back to this page.")
        st.caption(plain(f"Their groups, when they last signed in: {', '.join(member.groups) or 'none'}."))


def groups_tab(everyone: list[TeamMember]) -> None:
    mapped = people.list_groups(actor)
    rows: list[dict[str, object]] = [
        {"Group": name, "Roles": str(roles), "Members who have signed in": sum(name in m.groups for m in everyone)}
        for name, roles in mapped.items()
    ]
    with st.container():
        if rows:
            listing(rows, "group", list(mapped))
    with st.container(border=True):
        buttons = st.container(horizontal=True, vertical_alignment="bottom")
        group = buttons.selectbox(
            "Group",
            sorted({*mapped, *(name for member in everyone for name in member.groups)}),
            None,
            key="group",
            placeholder="Choose one, or type its name as your sign-in provider writes it",
            accept_new_options=True,
        )
        if group:
            role_inputs(group, mapped.get(group.strip(), Roles()), buttons)
        st.caption("Members get a group's roles as well as their own. Who is in a group is checked at each sign-in.")


tab = open_tab(["People", "Groups"], "people")
with st.container():
    if refused := st.session_state.pop("people-refused", None):
        show_error(refused)
(people_tab if tab == "People" else groups_tab)(people.list_people(actor))
