"""What a dataset's earlier extracts showed, kept beside its answers so that the next extract is read the same way."""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from ckd_core.ingest.ledger import ImportLog
from ckd_core.ingest.proposal import SHOWN, folded

if TYPE_CHECKING:
    from ckd_core.ingest.files.tables import FileTable

_TABLE = f"{SHOWN}table "
# Of the headers that either has. Most tables share an id and a date, and no more.
_LEAST_SHARED = 0.5


@dataclass(frozen=True)
class Precedent:
    """How a table was read."""

    roles: dict[str, str] = field(default_factory=dict)
    """By folded header, in the order in which the columns first came."""
    file: str = ""
    kind: str = ""
    """Which record table it was, if any."""
    stood_alone: bool = False
    """It was no record table, and so named its own patients."""


def precedent_of(table: "FileTable", ledger: ImportLog) -> Precedent:
    """That of the earlier table with most nearly these headers. Its kind counts only for a file of the same name."""
    headers = set(map(folded, table.headers))

    def shared(earlier: Precedent) -> float:
        return len(headers & earlier.roles.keys()) / len(headers | earlier.roles.keys())

    alike = [each for each in _precedents(ledger.answers.kept).values() if shared(each) >= _LEAST_SHARED]
    file = _file_of(table)
    nearest = max(reversed(alike), key=lambda each: (each.file == file, shared(each)), default=Precedent())
    if not ledger.earlier:
        return Precedent(nearest.roles)
    return nearest if nearest.file == file else Precedent(nearest.roles, stood_alone=nearest.stood_alone)


def set_precedent(table: "FileTable", roles: Mapping[str, str], kind: str, ledger: ImportLog) -> None:
    """It takes the place of any for the same headers and kind."""
    known = _precedents(ledger.kept)
    roles = {folded(header): role for header, role in roles.items()}
    same = (key for key, each in known.items() if (each.roles.keys(), each.kind) == (roles.keys(), kind))
    precedent = Precedent(roles, _file_of(table), kind, stood_alone=not kind)
    ledger.keep(next(same, f"{_TABLE}{len(known)}"), "", json.dumps(asdict(precedent)))


def _precedents(kept: Mapping[str, Mapping[str, str]]) -> dict[str, Precedent]:
    return {key: Precedent(**json.loads(each)) for key, each in kept.get("", {}).items() if key.startswith(_TABLE)}


def _file_of(table: "FileTable") -> str:
    return table.tab or PurePosixPath(table.name).name


def shown_before(key: str, header: str, ledger: ImportLog) -> set[str]:
    """What earlier extracts' cells under this header have shown about a question, such as the order of dates."""
    return set(json.loads(ledger.answers.kept.get("", {}).get(_about(key, header), "[]")))


def note_shown(key: str, header: str, shown: Iterable[str], ledger: ImportLog) -> None:
    if together := {*shown, *json.loads(ledger.kept.get("", {}).get(_about(key, header), "[]"))}:
        ledger.keep(_about(key, header), "", json.dumps(sorted(together)))


def forget_shown(headers: Collection[str], ledger: ImportLog) -> None:
    endings = tuple(f" under {folded(header)}" for header in headers)
    for key in [key for key in ledger.kept.get("", {}) if key.startswith(SHOWN) and key.endswith(endings)]:
        del ledger.kept[""][key]


def _about(key: str, header: str) -> str:
    return f"{SHOWN}{key} under {folded(header)}"
