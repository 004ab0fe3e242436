"""The folder that holds everything a site has stored."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path

import platformdirs

from ckd_core import disk
from ckd_core.errors import Damaged, Refused
from ckd_core.workspace import audit, checking, pairing, processes, releases
from ckd_core.workspace.engines import URL_VARIABLE
from ckd_core.workspace.files import written_whole
from ckd_core.workspace.shelf import SHELVES as SHELVES
from ckd_core.workspace.shelf import STAMP, Shelf

ENVIRONMENT_VARIABLE = "CKD_WORKSPACE"
RESTORING = "restoring"
"""A file that is there from a restore's first step to its last."""
_CLUTTER = {"lost+found", ".DS_Store", ".localized", ".snapshot", ".gitkeep", ".keep", "Thumbs.db", "desktop.ini"}
_BEFORE_FIRST_USE = {"mail.toml", "secret", "restore.lock", pairing.SQLITE_FILE, f"{pairing.SQLITE_FILE}-journal"}


class Workspace:
    def __init__(self, root: Path, database_url: str | None = None) -> None:
        """With no URL, the database is a SQLite file in the folder."""
        self.root = root
        self.scratch = root / "scratch"
        self.database = pairing.database_for(root, database_url)
        try:
            self._check()
            root.mkdir(parents=True, exist_ok=True)
            self.read_only = not os.access(root, os.W_OK) and pairing.is_set_up(root, self.database)
            """As on a snapshot, or a disk that has begun to fail. It can still be checked and backed up."""
            if not self.read_only:
                disk.make_private(root)
                self.scratch.mkdir(exist_ok=True)
        except OSError as error:
            raise Refused(
                f"The workspace {root} cannot be used ({error.strerror}). "
                f"Set {ENVIRONMENT_VARIABLE} to a folder of your own."
            ) from error
        self.datasets = Shelf(root / "datasets", self.scratch, partial(audit.datasets_named, self.database))
        self.models = Shelf(root / "models", self.scratch)
        self.recalibrations = Shelf(root / "recalibrations", self.scratch)
        self.embeddings = Shelf(root / "embeddings", self.scratch)
        self.reports = Shelf(root / "reports", self.scratch)
        self.cache = Shelf(root / "cache", self.scratch)
        """Cohorts and features, which can be made again from their dataset."""
        self._upgrade()
        if not self.read_only:
            processes.sweep(self.scratch)

    @contextmanager
    def temporary_folder(self) -> Iterator[Path]:
        """Room for patient data in passing, as private as the workspace itself."""
        with disk.temporary_folder(self.scratch, f"{os.getpid()}-") as folder:
            yield folder

    def secret(self) -> str:
        """The owner's key to the dashboard. Deleting the file makes a new one and signs every browser out."""
        path = self.root / "secret"
        # An empty one would match a browser that has none, and a cut one could be guessed.
        if not (path.exists() and re.fullmatch(rb"[ -~\s]{20,}", path.read_bytes())):
            with written_whole(path) as file:
                file.write(secrets.token_urlsafe(32).encode())
        return path.read_text()

    def _upgrade(self) -> None:
        try:
            pairing.settle(self.root, self.database)
        except (OSError, ValueError, KeyError, TypeError) as error:
            # Migrations read stamps and cards.
            if damage := checking.in_artefacts(self.root):
                raise Damaged(
                    f"The workspace cannot be upgraded, because {damage[0].path} {damage[0].fault}. "
                    "Put the file back from a backup, or move that version's folder out of the workspace."
                ) from error
            raise

    def _check(self) -> None:
        """Only looks, so that a workspace which is refused stays exactly as it was."""
        if (self.root / RESTORING).exists():
            raise Refused(
                f"A restore into {self.root} is under way or was interrupted. Let it finish, or run ckd restore again."
            )
        stamps = [stamp for name in (*SHELVES, "cache") for stamp in self.root.glob(f"{name}/*/*/{STAMP}")]
        for stamp in stamps:
            with suppress(OSError):
                releases.check_stamp(stamp.read_bytes(), f"The workspace {self.root}")
        pairing.check(self.root, self.database, has_artefacts=bool(stamps))
        # In this order, since another process may be making the workspace, and already be at work in it.
        strangers = [name for name in entries_of(self.root) - _BEFORE_FIRST_USE if not self._is_empty_scratch(name)]
        if strangers and not pairing.is_set_up(self.root, self.database):
            raise Refused(
                f"{self.root} is neither empty nor a workspace, and has been left as it is. "
                f"Set {ENVIRONMENT_VARIABLE} to a new or empty folder."
            )

    def _is_empty_scratch(self, name: str) -> bool:
        return name == self.scratch.name and self.scratch.is_dir() and not entries_of(self.scratch)


def entries_of(folder: Path) -> set[str]:
    """Without what file systems and file managers put in a folder that is otherwise empty."""
    return {each.name for each in folder.iterdir()} - _CLUTTER if folder.exists() else set()


def locate(root: Path | None = None) -> tuple[Path, str | None]:
    """The folder (`root`, else `CKD_WORKSPACE`, else in the user's data directory) and any PostgreSQL URL."""
    chosen = root or os.environ.get(ENVIRONMENT_VARIABLE) or platformdirs.user_data_path("ckd-dashboard")
    return Path(chosen).expanduser().resolve(), os.environ.get(URL_VARIABLE) or None


def open_workspace(root: Path | None = None) -> Workspace:
    return _open(*locate(root))


@cache
def _open(root: Path, database_url: str | None) -> Workspace:
    return Workspace(root, database_url)
