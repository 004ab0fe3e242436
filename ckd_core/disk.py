"""Renaming, deleting and guarding files, so that each works on Windows and macOS as it does on Linux.

Windows will not rename or delete a file that any program has open or mapped, nor a folder that holds such a file.
So close a file first. A virus scanner or a search indexer opens each new file for a moment, which is waited out here.
"""

import errno
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory

from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_exponential

WAIT_SECONDS = 15.0
"""Longer than a server takes to let go of a dataset that a command is deleting."""

# Windows' numbers for: access denied, sharing violation, lock violation, folder not yet empty.
_HELD_ERRORS = (5, 32, 33, 145)
_HELD = "Windows will not change this file. Close any program that has it open, and try again"
_LONGEST_NAME = 120
_NOT_ON_WINDOWS = re.compile(r'[<>:"|?*\x00-\x1f]| $|^(?=(con|prn|aux|nul|com\d|lpt\d) *(\.|$))', re.IGNORECASE)


class FileInUse(PermissionError):
    """Windows still refuses, after the wait."""


def move(source: Path, target: Path, wait: bool = True) -> Path:
    """Rename in one step, over any file at `target`. Every rename in the product is made here."""
    _once_free(lambda: source.replace(target), source, wait)
    return target


def remove(path: Path, wait: bool = True) -> None:
    """Delete a file, or a folder with all that is in it. One that is not there is no fault."""
    _once_free(lambda: shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True), path, wait)


@contextmanager
def temporary_folder(parent: Path | None, prefix: str = "") -> Iterator[Path]:
    """If Windows will not delete it afterwards, the work that was done in it still stands."""
    folder = TemporaryDirectory(dir=parent, prefix=prefix)
    try:
        yield Path(folder.name)
    finally:
        with suppress(FileInUse):
            _once_free(folder.cleanup, Path(folder.name), wait=True)


def _once_free(change: Callable[[], object], path: Path, wait: bool) -> None:
    try:
        Retrying(
            retry=retry_if_exception(_is_held),
            wait=wait_exponential(multiplier=0.02, max=1),
            stop=stop_after_delay(WAIT_SECONDS if wait else 0),
            reraise=True,
        )(change)
    except OSError as error:
        if _is_held(error):
            raise FileInUse(errno.EACCES, _HELD, error.filename2 or error.filename or str(path)) from error
        raise


def _is_held(error: BaseException) -> bool:
    return getattr(error, "winerror", None) in _HELD_ERRORS


def file_name(given: str) -> str:
    """The last part of a name that a browser sent, in a form that this system can store."""
    name = PureWindowsPath(given).name.strip(".\0")[-_LONGEST_NAME:] or "upload"
    # There `labs 09:30.csv` would be a hidden part of the file `labs 09`, and `aux.csv` a device.
    return _NOT_ON_WINDOWS.sub("_", name) if sys.platform == "win32" else name


def make_private(path: Path) -> None:
    """Close a file, or a folder and all that is put in it, to every account but this one and the administrators'."""
    if sys.platform == "win32":
        _stop_inheriting(path)
    else:
        path.chmod(0o700 if path.is_dir() else 0o600)
    if sys.platform == "darwin":
        # An access list that came from the parent folder would overrule the mode. Some disks have no such lists.
        subprocess.run(["/bin/chmod", "-N", path.absolute()], capture_output=True, check=False)


def _stop_inheriting(path: Path) -> None:
    """Windows ignores modes, so give the path an access list of its own.

    One that already has its own keeps it: an administrator's command must not lock out the server's account.
    """
    import win32api
    import win32security as security

    name, kind, part = str(path), security.SE_FILE_OBJECT, security.DACL_SECURITY_INFORMATION
    try:
        flags, _ = security.GetNamedSecurityInfo(name, kind, part).GetSecurityDescriptorControl()
        if flags & security.SE_DACL_PROTECTED:
            return
        token = security.OpenProcessToken(win32api.GetCurrentProcess(), security.TOKEN_QUERY)
        user = security.ConvertSidToStringSid(security.GetTokenInformation(token, security.TokenUser)[0])
        # Allow (A) full access (FA), which what is inside inherits (OICI), to the user, the system and administrators.
        passed_on = "OICI" if path.is_dir() else ""
        wanted = "D:P" + "".join(f"(A;{passed_on};FA;;;{account})" for account in (user, "SY", "BA"))
        descriptor = security.ConvertStringSecurityDescriptorToSecurityDescriptor(wanted, security.SDDL_REVISION_1)
        part |= security.PROTECTED_DACL_SECURITY_INFORMATION
        security.SetNamedSecurityInfo(name, kind, part, None, None, descriptor.GetSecurityDescriptorDacl(), None)
    except win32api.error as error:
        raise OSError(errno.EACCES, f"it could not be made private: {error.strerror}", name) from error
