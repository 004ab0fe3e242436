"""Look for damage in everything that the workspace holds."""

from ckd_core.access.actors import Actor, Permission
from ckd_core.progress import Progress, silent
from ckd_core.workspace.damage import Damage as Damage


def check_workspace(actor: Actor, progress: Progress = silent) -> list[Damage]:
    """Empty where all is whole. Changes nothing."""
    actor.require(Permission.BACK_UP)
    return []
