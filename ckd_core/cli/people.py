"""The commands that manage a team's people, and read the audit log."""

import sys
from datetime import datetime
from typing import Annotated

import typer

from ckd_core.cli.options import AsJson, OutFile, date_option
from ckd_core.cli.terminal import owner, print_json, print_result, write_table
from ckd_core.errors import Refused
from ckd_core.progress import progress_bar

Day = Annotated[datetime | None, date_option("A day in UTC, which is included.")]


def people(as_json: AsJson = False) -> None:
    """List a team's people and groups, with their roles."""
    from ckd_core.workflows.site.people import list_groups, list_people

    members, groups = list_people(owner()), list_groups(owner())
    if as_json:
        print_json({"people": members, "groups": groups})
        return
    for each in members:
        inherited = f"; through groups: {each.through_groups}" if each.through_groups.roles else ""
        suspended = "; suspended" if each.person.suspended else ""
        print(_printable(f"{each.person.id}  {each.person.label}: {each.own}{inherited}{suspended}"))
    if not members:
        print("Nobody has signed in yet. People sign in to a server that was started with ckd serve --sign-in FILE.")
    for name, roles in groups.items():
        print(_printable(f"Group {name}: {roles}"))


def grant(
    person: Annotated[str | None, typer.Argument(help="A number or an e-mail address, from ckd people.")] = None,
    group: Annotated[str | None, typer.Option(help="Instead, a group of the sign-in provider.")] = None,
    role: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="clinician, administrator or researcher. Repeatable.")
    ] = None,
    clinic: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Limit a clinician to this clinic. Repeatable.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Replace the roles of a person or a group. With no --role, they are left with none."""
    from ckd_core.access.actors import Role
    from ckd_core.workflows.site.people import Roles, find_person, has_an_administrator, known_clinics, set_roles

    if (person is None) == (group is None):
        raise Refused("Give either a person or --group.")
    if unknown := set(role or ()) - set(Role):
        raise Refused(f"There is no role '{min(unknown)}'. Choose from: {', '.join(Role)}.")
    holder = find_person(owner(), person) if person is not None else group or ""
    roles = Roles(tuple(each for each in Role if each in (role or ())), tuple(clinic or ()))
    set_roles(owner(), holder, roles)
    if not isinstance(holder, str) and holder.suspended:
        print("They are suspended. An administrator must reinstate them on the People page.", file=sys.stderr)
    if not has_an_administrator(owner()):
        print("Nobody is an administrator yet. Run: ckd grant PERSON --role administrator", file=sys.stderr)
    if absent := {each.casefold() for each in roles.clinics} - {each.casefold() for each in known_clinics(owner())}:
        print(f"No patient is in these clinics yet: {', '.join(sorted(absent))}.", file=sys.stderr)
    said = _printable(f"{f'Group {holder}' if isinstance(holder, str) else holder.label}: {roles}")
    print_result(as_json, {"holder": holder, "roles": roles.roles, "clinics": roles.clinics}, said)


def audit(
    out: OutFile,
    search: Annotated[str, typer.Option(help="Text to find in who acted, the dataset or the detail.")] = "",
    patient: Annotated[str, typer.Option(metavar="ID", help="Only the entries that named this patient.")] = "",
    since: Day = None,
    until: Day = None,
    as_json: AsJson = False,
) -> None:
    """Write the audit log as CSV, newest first."""
    from ckd_core.workflows.site.audit import Export, Search, search_log

    wanted = Search(search, (), since.date() if since else None, until.date() if until else None)
    with progress_bar() as progress:
        progress(0, "Searching the log")
        count, entries = search_log(owner(), wanted, patient)
        write_table(out, Export(entries, "The audit log", ""), progress)
    print_result(as_json, {"entries": count}, f"Wrote {count:,} entries to {out}.")


def _printable(text: str) -> str:
    """People choose their own names, which must not be able to steer a terminal or forge a line."""
    return "".join(each if each.isprintable() else " " for each in text)
