"""Stand-ins for patient ids. Each dataset has a key of its own; once that is deleted, none can be traced back."""

import hmac
import secrets
from collections.abc import Iterable
from typing import Literal

from ckd_core.workspace import settings
from ckd_core.workspace.database import Database

Purpose = Literal["audit", "research"]
"""The two differ, or searching the audit log for an id would reveal that patient's row in a research file."""


def key_setting(dataset: str) -> str:
    return f"pseudonym-key:{dataset}"


def pseudonyms(database: Database, dataset: str, purpose: Purpose, ids: Iterable[str]) -> list[str]:
    """The same in every version of the dataset."""
    if (key := settings.recall(database, key_setting(dataset))) is None:
        with database.writing():
            key = settings.recall(database, key_setting(dataset)) or secrets.token_hex(32)
            settings.remember(database, key_setting(dataset), key)
    secret = f"{purpose}:{key}".encode()
    return [f"P{hmac.digest(secret, each.encode(), 'sha256')[:8].hex()}" for each in ids]
