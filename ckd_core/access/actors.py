"""Who is acting, and what they may do."""

import hmac
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from enum import Enum
from pathlib import Path
from typing import NoReturn

import psutil

from ckd_core.errors import Forbidden
from ckd_core.workspace import audit, people
from ckd_core.workspace.audit import Action as Action
from ckd_core.workspace.people import Role as Role
from ckd_core.workspace.pseudonyms import digests
from ckd_core.workspace.shelf import Artefact, Shelf
from ckd_core.workspace.workspace import Workspace, open_workspace

HOW_TO_GET_IN = "Open the link with the secret that the server printed in its terminal when it started."
BROWSER = "browser"
COMMAND_LINE = "command line"
OWNER = "owner"
_GUEST = "guest"


class Permission(Enum):
    """The value completes "You cannot ..."."""

    SEE_DEMO = "see any data"
    SEE_UPLOADS = "see uploaded data"
    SEE_PATIENTS = "see named patients"
    SEE_PSEUDONYMS = "see single patients under pseudonyms"
    REVIEW = "record reviews or act on alerts"
    IMPORT = "upload data"
    MANAGE_DATA = "change or delete a dataset"
    TRAIN = "train models or build maps"
    SET_POLICY = "save cutoffs, settings or the model in service"
    MANAGE_PEOPLE = "manage people or read the audit log"
    EXPORT = "download files"
    BACK_UP = "back up or restore the workspace"


_ANY_ROLE = {Permission.SEE_DEMO, Permission.SEE_UPLOADS, Permission.IMPORT, Permission.EXPORT}
PERMISSIONS = {
    Role.CLINICIAN: {*_ANY_ROLE, Permission.SEE_PATIENTS, Permission.SEE_PSEUDONYMS, Permission.REVIEW},
    Role.ADMINISTRATOR: {
        *_ANY_ROLE,
        Permission.MANAGE_DATA,
        Permission.TRAIN,
        Permission.SET_POLICY,
        Permission.MANAGE_PEOPLE,
    },
    Role.RESEARCHER: {*_ANY_ROLE, Permission.SEE_PSEUDONYMS, Permission.TRAIN},
}


@dataclass(frozen=True)
class Actor:
    """`may` says what to offer, as of when the actor was made. `require` is the check, and looks again."""

    workspace: Workspace
    name: str
    permissions: frozenset[Permission]
    via: str = BROWSER
    clinics: frozenset[str] | None = None
    """The only ones whose patients they may see by name; None for all."""
    roles: frozenset[Role] = frozenset()
    person: int | None = None
    sign_in: str | None = None
    """For a member of a team: the key of their sign-in."""
    spark: str | None = None
    """The URL of the Spark that builds their cohorts and features and scores their patients; None for DuckDB."""

    def may(self, permission: Permission) -> bool:
        return permission in self.permissions

    def require(self, permission: Permission) -> "Actor":
        """Give the actor as they are now. A page, or a download link, can outlive a role or a sign-in."""
        now = member(self.workspace, self.sign_in) if self.sign_in else self
        if why := now.why_not(permission):
            self.refuse(permission.value, why)
        return now

    def refuse(self, attempt: str, why: str) -> NoReturn:
        self.record(Action.REFUSAL, f"Tried to {attempt}")
        raise Forbidden(why)

    def why_not(self, permission: Permission) -> str | None:
        if self.may(permission):
            return None
        if self.is_guest:
            return f"A guest cannot {permission.value}. {HOW_TO_GET_IN}"
        if self.person is None:
            return "You are not signed in, or your sign-in has expired. Sign in again."
        if roles := [role for role, allowed in PERMISSIONS.items() if permission in allowed]:
            return f"You cannot {permission.value}: that needs the role {' or '.join(roles)}."
        return f"Only the command line can {permission.value}."

    @property
    def is_guest(self) -> bool:
        return self.name == _GUEST and self.person is None

    def sees(self, synthetic: bool) -> bool:
        return self.may(Permission.SEE_DEMO if synthetic else Permission.SEE_UPLOADS)

    def visible(self, shelf: Shelf) -> list[Artefact]:
        """The newest version of each artefact that this actor may know of, newest first."""
        return [artefact for artefact in shelf.latest() if self.sees(artefact.synthetic)]

    def record(self, action: Action, detail: str = "", dataset: str = "", patient_id: str | None = None) -> None:
        """Add to the audit log. Administrators read it, so `detail` must hold nothing about a patient."""
        self.record_list(action, detail, dataset, None if patient_id is None else [patient_id])

    def record_list(self, action: Action, detail: str, dataset: str, patient_ids: Iterable[str] | None) -> None:
        """Add one entry for a list or a file, which a search for any patient whom it named will find."""
        if self.is_guest and action is not Action.REFUSAL:
            return
        database = self.workspace.database
        named = b"" if patient_ids is None else digests(database, dataset, "audit", patient_ids)
        entry = audit.AuditEntry(datetime.now(UTC), self.person, self.name, self.via, action, dataset, "", detail)
        audit.append_about(database, entry, named)

    @contextmanager
    def recording(
        self, action: Action, detail: str = "", dataset: str = "", patient_id: str | None = None
    ) -> Iterator[None]:
        """Make a change to the database and its audit entry in one transaction. Check permissions before it."""
        with self.workspace.database.writing():
            yield
            self.record(action, detail, dataset, patient_id)


def owner(root: Path | None = None, spark: str | None = None, via: str = COMMAND_LINE) -> Actor:
    """Whoever can read the workspace's folder."""
    return Actor(open_workspace(root), OWNER, frozenset(Permission), with_account(via), spark=spark)


def with_account(via: str) -> str:
    """For the audit log: how the owner came, and from which of the machine's accounts."""
    try:
        return f"{via}, as {psutil.Process().username()}"
    except (KeyError, psutil.Error):
        return f"{via}, as an unnamed account"


def guest(root: Path | None = None) -> Actor:
    """On one person's machine, a browser without the secret. It may explore the synthetic demo, and nothing else."""
    allowed = (Permission.SEE_DEMO, Permission.SEE_PATIENTS, Permission.SEE_PSEUDONYMS)
    return Actor(open_workspace(root), _GUEST, frozenset(allowed))


def nobody(workspace: Workspace | None = None) -> Actor:
    """On a team's server, a browser that is not signed in."""
    return Actor(workspace or open_workspace(), "not signed in", frozenset())


def member(workspace: Workspace, key: str) -> Actor:
    """Whoever has this sign-in, with the roles that they hold at this moment."""
    signed = people.sign_in(workspace.database, key)
    if signed is None or signed.expires <= datetime.now(UTC):
        return nobody(workspace)
    held = people.Roles.of([] if signed.person.suspended else people.granted(workspace.database, signed.holders))
    return Actor(
        workspace,
        signed.person.label,
        frozenset(permission for role in held.roles for permission in PERMISSIONS[role]),
        clinics=None if held.cover_every_clinic else frozenset(held.clinics),
        roles=frozenset(held.roles),
        person=signed.person.id,
        sign_in=key,
    )


def owners_secret(actor: Actor) -> str:
    actor.require(Permission.BACK_UP)
    return actor.workspace.secret()


def holder_of(secret: str | None, root: Path | None = None) -> Actor:
    known = hmac.compare_digest((secret or "").encode(), open_workspace(root).secret().encode())
    return replace(owner(root), via=BROWSER) if known else guest(root)
