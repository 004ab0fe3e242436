"""Extracts that were held, and the notices that make that known."""

from dataclasses import dataclass
from datetime import datetime

from ckd_core.access.actors import Actor
from ckd_core.errors import Refused
from ckd_core.workspace.shelf import Artefact


class Held(Refused):
    """A doubtful extract, of which nothing was stored. Giving it again with `accept` takes it."""


@dataclass(frozen=True)
class Hold:
    """The notice of a held extract. It holds no patient data."""

    when: datetime
    doubts: tuple[str, ...]
    today: int | None


def hold_on(actor: Actor, dataset: Artefact) -> Hold | None:
    return None
