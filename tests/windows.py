"""Windows' rule for files in use, on Linux: nothing open or mapped is renamed or deleted, nor a folder above it."""

import errno
import os
from contextlib import suppress
from pathlib import Path


def sharing_violation(path):
    error = PermissionError(errno.EACCES, "The file is being used by another process", os.fspath(path))
    error.winerror = 32
    return error


def in_use():
    """By this process."""
    found = {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            # `rmtree` holds folders open, as it does not on Windows.
            if descriptor.is_file():
                found.add(str(descriptor.readlink()))
    return found


def refuse_files_in_use(monkeypatch, scanned=lambda path: False):
    """`scanned` says whether another program has a path open just now."""

    def guarded(change):
        def attempt(path, *more, **named):
            within = named.get("dir_fd")
            whole = os.path.realpath(path if within is None else f"/proc/self/fd/{within}/{path}")
            if scanned(whole) or any(f"{each}/".startswith(f"{whole}/") for each in in_use()):
                raise sharing_violation(whole)
            return change(path, *more, **named)

        return attempt

    for name in ("rename", "replace", "unlink", "remove"):
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))
