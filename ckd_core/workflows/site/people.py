"""Grant roles to people and to their provider's groups, and suspend people."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from ckd_core.access.actors import Action, Actor, Permission, Role
from ckd_core.access.datasets import list_datasets, open_dataset
from ckd_core.errors import Refused
from ckd_core.workspace import people
from ckd_core.workspace.people import Grant
from ckd_core.workspace.people import Person as Person
from ckd_core.workspace.people import Roles as Roles


@dataclass(frozen=True)
class TeamMember:
    """`groups` are those that the provider gave when they last signed in."""

    person: Person
    own: Roles
    groups: tuple[str, ...]
    through_groups: Roles
    last_signed_in: datetime


def list_people(actor: Actor) -> list[TeamMember]:
    """Everyone who has signed in."""
    actor.require(Permission.MANAGE_PEOPLE)
    grants = people.granted(actor.workspace.database)
    return [
        TeamMember(
            signed.person,
            Roles.of([grant for grant in grants if grant.holder == signed.person.holder]),
            signed.groups,
            Roles.of([grant for grant in grants if grant.holder in signed.holders[1:]]),
            signed.started,
        )
        for signed in people.latest_sign_ins(actor.workspace.database)
    ]


def list_groups(actor: Actor) -> dict[str, Roles]:
    """Those that carry a role."""
    actor.require(Permission.MANAGE_PEOPLE)
    grants, prefix = people.granted(actor.workspace.database), people.group_holder("")
    return {
        holder.removeprefix(prefix): Roles.of([grant for grant in grants if grant.holder == holder])
        for holder in dict.fromkeys(grant.holder for grant in grants if grant.holder.startswith(prefix))
    }


def find_person(actor: Actor, number_or_email: str) -> Person:
    everyone, sought = [each.person for each in list_people(actor)], number_or_email.strip().casefold()
    found = [each for each in everyone if str(each.id) == sought]
    found = found or [each for each in everyone if sought and each.email.casefold() == sought]
    if len(found) > 1:
        raise Refused(f"Several people have that address. Give a number: {', '.join(str(each.id) for each in found)}.")
    if not found:
        raise Refused(
            f"Nobody who has signed in has the number or address '{number_or_email}'. They must sign in once."
        )
    return found[0]


def known_clinics(actor: Actor) -> list[str]:
    actor.require(Permission.MANAGE_PEOPLE)
    whole = (open_dataset(actor, each) for each in list_datasets(actor) if not each.damage())
    found = {name for each in whole for name in each.places("clinic")}
    return sorted(filter(None, found))


def set_roles(actor: Actor, holder: Person | str, wanted: Roles, seen: Roles | None = None) -> None:
    """Replace the roles of a person, or of the group with this name. `seen` guards against undoing another's change."""
    actor.require(Permission.MANAGE_PEOPLE)
    if isinstance(holder, str) and not holder.strip():
        raise Refused("Give the group's name, as the sign-in provider writes it.")
    clinics = [clinic.strip() for clinic in wanted.clinics]
    if not all(clinics) or (clinics and Role.CLINICIAN not in wanted.roles):
        raise Refused("Only a clinician can be limited to clinics, and each clinic needs a name.")
    key = people.group_holder(holder.strip()) if isinstance(holder, str) else holder.holder
    name = f"Group {holder.strip()}" if isinstance(holder, str) else f"{holder.label}, person {holder.id}"
    grants = _grants(key, wanted.roles, clinics)
    with actor.workspace.database.writing():
        before = Roles.of(people.granted(actor.workspace.database, [key]))
        if seen is not None and seen != before:
            raise Refused(
                f"Someone else has just changed these roles, to: {before}. Look again before you change them."
            )
        if before != Roles.of(grants):
            people.replace_grants(actor.workspace.database, key, grants)
            _keep_an_administrator(actor)
            actor.record(Action.ROLE, f"{name}: from {before} to {Roles.of(grants)}")


def set_suspended(actor: Actor, person: Person, suspended: bool) -> None:
    """A suspended person has no role, whatever their groups."""
    actor.require(Permission.MANAGE_PEOPLE)
    if suspended and person.id == actor.person:
        raise Refused("You cannot suspend yourself. Ask another administrator.")
    with actor.recording(
        Action.ROLE, f"{person.label}, person {person.id}: {'suspended' if suspended else 'reinstated'}"
    ):
        people.set_suspended(actor.workspace.database, person.id, suspended)
        _keep_an_administrator(actor)


def has_an_administrator(actor: Actor) -> bool:
    """Whether anyone who has signed in, and is not suspended, holds that role: their own, or a group's."""
    database = actor.workspace.database
    holders = {grant.holder for grant in people.granted(database) if grant.role is Role.ADMINISTRATOR}
    return any(holders & set(each.holders) and not each.person.suspended for each in people.latest_sign_ins(database))


def _keep_an_administrator(actor: Actor) -> None:
    """Call inside the change, which a refusal undoes. The command line is not bound, since it is the way back."""
    if actor.person is not None and not has_an_administrator(actor):
        raise Refused(
            "Nothing was changed, because this would leave the site with no administrator. "
            "First give that role to someone else who has signed in."
        )


def _grants(holder: str, roles: Iterable[Role], clinics: list[str]) -> list[Grant]:
    scopes = {Role.CLINICIAN: dict.fromkeys(clinics or [""])}
    return [Grant(holder, role, clinic) for role in dict.fromkeys(roles) for clinic in scopes.get(role, [""])]
