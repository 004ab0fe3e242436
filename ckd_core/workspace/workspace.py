"""The folder that holds everything a site has stored."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import platformdirs

from ckd_core.errors import Refused
from ckd_core.workspace import pairing, processes, releases
from ckd_core.workspace.engines import URL_VARIABLE
from ckd_core.workspace.files import written_whole
from ckd_core.workspace.shelf import STAMP, Shelf

ENVIRONMENT_VARIABLE = "CKD_WORKSPACE"
SHELVES = ("datasets", "models", "recalibrations", "embeddings", "reports")
"""Those that cannot be made again, and so are backed up."""
RESTORING = "restoring"
"""A file that is there from a restore's first step to its last."""


class Workspace:
    def __init__(self, root: Path, database_url: str | None = None) -> None:
        """With no URL, the database is a SQLite file in the folder."""
        self.root = root
        self.scratch = root / "scratch"
        self.database = pairing.database_for(root, database_url)
        try:
            self._check()
            root.mkdir(parents=True, exist_ok=True)
            root.chmod(0o700)
            self.scratch.mkdir(exist_ok=True)
        except OSError as error:
            raise Refused(
                f"The workspace {root} cannot be used ({error.strerror}). "
                f"Set {ENVIRONMENT_VARIABLE} to a folder of your own."
            ) from error
        self.datasets = Shelf(root / "datasets", self.scratch)
        self.models = Shelf(root / "models", self.scratch)
        self.recalibrations = Shelf(root / "recalibrations", self.scratch)
        self.embeddings = Shelf(root / "embeddings", self.scratch)
        self.reports = Shelf(root / "reports", self.scratch)
        self.cache = Shelf(root / "cache", self.scratch)
        """Cohorts and features, which can be made again from their dataset."""
        pairing.settle(root, self.database)
        processes.sweep(self.scratch)

    @contextmanager
    def temporary_folder(self) -> Iterator[Path]:
        """Room for patient data in passing, as private as the workspace itself."""
        with tempfile.TemporaryDirectory(dir=self.scratch, prefix=f"{os.getpid()}-") as folder:
            yield Path(folder)

    def secret(self) -> str:
        """The owner's key to the dashboard. Deleting the file makes a new one and signs every browser out."""
        path = self.root / "secret"
        # An empty one would match a browser that has none.
        if not (path.exists() and path.read_text()):
            with written_whole(path) as file:
                file.write(secrets.token_urlsafe(32).encode())
        return path.read_text()

    def _check(self) -> None:
        """Only looks, so that a workspace which is refused stays exactly as it was."""
        if (self.root / RESTORING).exists():
            raise Refused(
                f"A restore into {self.root} is under way or was interrupted. Let it finish, or run ckd restore again."
            )
        stamps = [stamp for name in (*SHELVES, "cache") for stamp in self.root.glob(f"{name}/*/*/{STAMP}")]
        for stamp in stamps:
            with suppress(FileNotFoundError):
                releases.check_stamp(stamp.read_bytes(), f"The workspace {self.root}")
        pairing.check(self.root, self.database, has_artefacts=bool(stamps))


def locate(root: Path | None = None) -> tuple[Path, str | None]:
    """The folder (`root`, else `CKD_WORKSPACE`, else in the user's data directory) and any PostgreSQL URL."""
    chosen = root or os.environ.get(ENVIRONMENT_VARIABLE) or platformdirs.user_data_path("ckd-dashboard")
    return Path(chosen).expanduser().resolve(), os.environ.get(URL_VARIABLE) or None


def open_workspace(root: Path | None = None) -> Workspace:
    return _open(*locate(root))


@cache
def _open(root: Path, database_url: str | None) -> Workspace:
    return Workspace(root, database_url)
