"""What a user is told when something fails."""

import errno
import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from ckd_core.errors import Damaged, DiskFull, Refused
from ckd_core.workspace import checking, jobs
from ckd_core.workspace.database import Database
from ckd_core.workspace.engines import DISK_FULL
from ckd_core.workspace.workspace import locate, open_workspace

LOG = "faults.log"


def explained(error: Exception) -> Exception:
    """A refusal that names the damaged file, if one may have caused the error; else the error itself."""
    if isinstance(error, Refused) or _filled_the_disk(error):
        return error
    with suppress(OSError, Refused):
        root = locate()[0]
        # A command that failed before it came to a workspace must not make one.
        if root.exists() and (
            damage := checking.in_what_was_opened(root) or checking.in_database(open_workspace().database)
        ):
            return Damaged(str(damage[0]))
    return error


@contextmanager
def naming_damage() -> Iterator[None]:
    """For a caller who gets exceptions, and not messages. It also serves as a decorator."""
    try:
        yield
    except Exception as error:
        if (cause := explained(error)) is error:
            raise
        raise cause from None


def plain_message(error: Exception) -> str:
    """A refusal's own words. Anything else is logged by type and place only: its text may quote patients."""
    if isinstance(error := explained(error), Refused):
        return str(error)
    if _filled_the_disk(error):
        return DISK_FULL
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else f"{error.strerror}."
    with suppress(OSError, Refused), (open_workspace().root / LOG).open("a", encoding="utf-8") as log:
        log.write(f"{datetime.now(UTC).isoformat()} {type(error).__name__}\n")
        log.writelines(traceback.format_tb(error.__traceback__))
    return f"Something went wrong in the product. The place is recorded in {LOG}, in the workspace."


def report_failure(database: Database, job: int, error: Exception) -> None:
    state = jobs.JobState.DISK_FULL if _filled_the_disk(error) else jobs.JobState.FAILED
    jobs.report(database, job, 1.0, plain_message(error), state)


def _filled_the_disk(error: Exception) -> bool:
    if isinstance(error, Refused):
        return isinstance(error, DiskFull)
    # Arrow and DuckDB pass on the system's words, but not always its number.
    words = ["not enough space on the disk", os.strerror(errno.ENOSPC)]
    # Windows calls a full quota an "Unknown error", as it does much else.
    if os.name == "posix":
        words.append(os.strerror(errno.EDQUOT))
    return any(each in str(error) for each in words)
