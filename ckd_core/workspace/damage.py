"""What is wrong with a stored file, and how that is told."""

from dataclasses import dataclass
from enum import StrEnum


class Flaw(StrEnum):
    """The value completes "The file ..."."""

    MISSING = "is missing"
    CUT = "is cut short"
    CHANGED = "does not match its checksum"
    UNREADABLE = "cannot be read"


@dataclass(frozen=True)
class Damage:
    """`path` is relative to the workspace, and `what` is that to which it belongs."""

    path: str
    what: str
    fault: str
    advice: str

    def __str__(self) -> str:
        return f"{self.what[0].upper()}{self.what[1:]} is damaged: {self.path} {self.fault}. {self.advice}"
