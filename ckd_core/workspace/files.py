"""Files that outlast a power cut, and that appear whole or not at all."""

import errno
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ckd_core import disk

SHELVES_LOCK = "shelves.lock"
"""Held briefly, to number something new or to move what is stored."""
_OPEN_FILES = Path("/proc/self/fd")


def flush(*paths: Path) -> None:
    """Make files, and the entries of folders, outlast a power cut. Windows cannot open a folder to do so."""
    for path in paths:
        if os.name == "posix" or path.is_file():
            descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
            try:
                os.fsync(descriptor)
                if path is paths[-1]:
                    _empty_the_drives_cache(descriptor)
            finally:
                os.close(descriptor)


def _empty_the_drives_cache(descriptor: int) -> None:
    """On macOS `fsync` only hands the data to the drive. Network drives cannot be asked for more."""
    if sys.platform == "darwin":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


@contextmanager
def written_whole(path: Path) -> Iterator[BinaryIO]:
    """A new file is for its owner alone; one that exists keeps its group and permissions.

    Where the system allows, the draft has no name until it is whole, so a kill leaves no stray patient data.
    """
    if path.exists() and not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    draft, nameless = path.with_name(f".ckd-{uuid.uuid4().hex}.partial"), _nameless_file(path.parent)
    try:
        with nameless or open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            if not (nameless or path.exists()):
                # A memory stick has no permissions.
                with suppress(OSError):
                    disk.make_private(draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
            if nameless:
                # A link cannot replace a file. Only when given a folder's descriptor does Python follow the source.
                target = draft if path.exists() else path
                os.link(_OPEN_FILES / str(file.fileno()), target, src_dir_fd=file.fileno())
        if draft.exists():
            _keep_access(path, draft)
            disk.move(draft, path)
    finally:
        disk.remove(draft)
    # A drop box can be written to, but not opened.
    with suppress(PermissionError):
        flush(path.parent)


def _nameless_file(folder: Path) -> BinaryIO | None:
    """Linux has them, on most local file systems."""
    if sys.platform == "linux" and _OPEN_FILES.is_dir():
        with suppress(OSError):
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o600), "wb")
    return None


def _keep_access(old: Path, new: Path) -> None:
    if old.exists() and sys.platform != "win32":
        # If the group cannot be kept, the permissions would open the file to another.
        with suppress(PermissionError):
            os.chown(new, -1, old.stat().st_gid)
            shutil.copymode(old, new)
