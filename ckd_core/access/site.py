"""The site's KFRE region, asked once."""

from ckd_core.access.actors import Action, Actor, Permission
from ckd_core.clinical.kfre import REGIONS
from ckd_core.errors import Refused
from ckd_core.workspace import settings

_KEY = "kfre-region"


def region(actor: Actor) -> str | None:
    chosen: str | None = settings.recall(actor.workspace.database, _KEY)
    return chosen if actor.may(Permission.SEE_UPLOADS) else None


def set_region(actor: Actor, chosen: str) -> None:
    actor.require(Permission.SET_POLICY)
    if chosen not in REGIONS:
        raise Refused(f"'{chosen}' is not a KFRE region. Choose from: {', '.join(REGIONS)}.")
    with actor.recording(Action.SETTING, f"KFRE region: {chosen}"):
        settings.remember(actor.workspace.database, _KEY, chosen)
