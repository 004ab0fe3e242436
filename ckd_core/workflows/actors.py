"""Who is acting, and what they may do."""

import hmac
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from ckd_core.errors import Refused
from ckd_core.workspace.shelf import Artefact, Shelf
from ckd_core.workspace.workspace import Workspace, open_workspace

HOW_TO_GET_IN = "Open the link with the secret that the server printed in its terminal when it started."


class Permission(Enum):
    """The value completes "A guest cannot ..."."""

    SEE_UPLOADS = "see uploaded data"
    IMPORT = "upload or delete data"
    TRAIN = "train models or build maps"
    SET_POLICY = "save cutoffs or settings"
    EXPORT = "download files"
    REVIEW = "record reviews or act on alerts"


@dataclass(frozen=True)
class Actor:
    workspace: Workspace
    name: str
    permissions: frozenset[Permission]

    def may(self, permission: Permission) -> bool:
        return permission in self.permissions

    def require(self, permission: Permission) -> None:
        if not self.may(permission):
            raise Refused(f"A guest cannot {permission.value}. {HOW_TO_GET_IN}")

    def sees(self, synthetic: bool) -> bool:
        return synthetic or self.may(Permission.SEE_UPLOADS)

    def visible(self, shelf: Shelf) -> list[Artefact]:
        """The newest version of each artefact that this actor may know of, newest first."""
        return [artefact for artefact in shelf.latest() if self.sees(artefact.synthetic)]


def owner(root: Path | None = None) -> Actor:
    """Whoever can read the workspace's folder: the command line, or a browser with the secret."""
    return Actor(open_workspace(root), "owner", frozenset(Permission))


def guest(root: Path | None = None) -> Actor:
    """May explore the synthetic demo, and nothing else."""
    return Actor(open_workspace(root), "guest", frozenset())


def owners_secret(actor: Actor) -> str:
    actor.require(Permission.SEE_UPLOADS)
    return actor.workspace.secret()


def holder_of(secret: str | None, root: Path | None = None) -> Actor:
    known = hmac.compare_digest((secret or "").encode(), open_workspace(root).secret().encode())
    return owner(root) if known else guest(root)
