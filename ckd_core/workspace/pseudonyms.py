"""Stand-ins for patient ids. Each dataset has a key of its own; once that is deleted, none can be traced back."""

import hmac
import secrets
from collections.abc import Iterable
from typing import Literal

from ckd_core.workspace import settings
from ckd_core.workspace.database import Database

Purpose = Literal["audit", "research"]
"""The two differ, or searching the audit log for an id would reveal that patient's row in a research file."""

DIGEST_BYTES = 8


def key_setting(dataset: str) -> str:
    return f"pseudonym-key:{dataset}"


def pseudonyms(database: Database, dataset: str, purpose: Purpose, ids: Iterable[str]) -> list[str]:
    """The same in every version of the dataset."""
    return written(digests(database, dataset, purpose, ids))


def digests(database: Database, dataset: str, purpose: Purpose, ids: Iterable[str]) -> bytes:
    """The pseudonyms as `DIGEST_BYTES` each, end to end, in which form a million take little memory."""
    if (key := settings.recall(database, key_setting(dataset))) is None:
        with database.writing():
            key = settings.recall(database, key_setting(dataset)) or secrets.token_hex(32)
            settings.remember(database, key_setting(dataset), key)
    keyed, found = hmac.new(f"{purpose}:{key}".encode(), digestmod="sha256"), bytearray()
    for patient_id in ids:
        own = keyed.copy()
        own.update(patient_id.encode(errors="replace"))
        found += own.digest()[:DIGEST_BYTES]
    return bytes(found)


def written(packed: bytes) -> list[str]:
    """Each of these digests as a pseudonym."""
    return [f"P{packed[at : at + DIGEST_BYTES].hex()}" for at in range(0, len(packed), DIGEST_BYTES)]
