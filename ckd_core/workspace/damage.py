"""What is wrong with a stored file, and how that is told."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Damage:
    """`path` is relative to the workspace, and `what` is that to which it belongs."""

    path: str
    what: str
    fault: str
    advice: str
