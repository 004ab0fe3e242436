"""The folder that holds everything a site has stored."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import platformdirs
import psutil

from ckd_core.errors import Refused
from ckd_core.workspace.database import Database
from ckd_core.workspace.shelf import Shelf

ENVIRONMENT_VARIABLE = "CKD_WORKSPACE"


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.scratch = root / "scratch"
        try:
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
        self.database = Database(root / "decisions.sqlite")
        self._sweep()

    @contextmanager
    def temporary_folder(self) -> Iterator[Path]:
        """Room for patient data in passing, as private as the workspace itself."""
        with tempfile.TemporaryDirectory(dir=self.scratch, prefix=f"{os.getpid()}-") as folder:
            yield Path(folder)

    def secret(self) -> str:
        """The owner's key to the dashboard. Deleting the file makes a new one and signs every browser out."""
        path = self.root / "secret"
        if not path.exists():
            with self.temporary_folder() as folder:
                (folder / "secret").touch(0o600)
                (folder / "secret").write_text(secrets.token_urlsafe(32))
                (folder / "secret").replace(path)
        return path.read_text()

    def _sweep(self) -> None:
        """Remove what killed processes left: a scratch folder's name starts with its process id."""
        for folder in self.scratch.iterdir():
            owner = folder.name.partition("-")[0]
            if owner.isdigit() and not psutil.pid_exists(int(owner)):
                shutil.rmtree(folder, ignore_errors=True)


def open_workspace(root: Path | None = None) -> Workspace:
    """The workspace at `root`, else at `CKD_WORKSPACE`, else in the user's data directory."""
    chosen = root or os.environ.get(ENVIRONMENT_VARIABLE) or platformdirs.user_data_path("ckd-dashboard")
    return _open(Path(chosen).expanduser().resolve())


@cache
def _open(root: Path) -> Workspace:
    return Workspace(root)
