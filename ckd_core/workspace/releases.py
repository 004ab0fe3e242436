"""Refuse what a newer release has stored, before anything is changed."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from ckd_core.errors import Refused
from ckd_core.workspace.database import is_known
from ckd_core.workspace.seals import is_newer


def newer(what: str) -> Refused:
    return Refused(
        f"{what} was written by a newer release, and has been left as it is. Upgrade ckd-dashboard to use it."
    )


def check_revision(revision: str | None, what: str) -> None:
    if revision is not None and not is_known(revision):
        raise newer(what)


def check_stamp(stamp: bytes, what: str) -> None:
    """A damaged stamp is for whoever reads that artefact to report."""
    if is_newer(stamp):
        raise newer(what)


def check_sqlite_file(path: Path, what: str) -> None:
    """Look without locks, as an ordinary connection would make or replay a journal.

    A write that is under way can spoil the look, so the revision is checked again once connected.
    """
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as file:
        for (revision,) in file.execute("select version_num from alembic_version").fetchall():
            check_revision(revision, what)
