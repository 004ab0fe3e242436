"""The processes that work on a workspace: whether one still runs, how to stop it, and what it leaves behind."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

if sys.platform == "win32":
    OWN_CONSOLE = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
else:
    OWN_CONSOLE = 0
"""The `creationflags` that keep Ctrl-C in the server's window from a job, as `start_new_session` does elsewhere."""

_GONE = -1
_DYING_SECONDS = 10
_START_TICKS = 19
_NICENESS = 10


def identity(pid: int | None = None) -> list[int]:
    """A process's id and, as ids are reused, a mark of its start. With no id, this process's."""
    with suppress(psutil.Error, FileNotFoundError, ProcessLookupError):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return [process.pid, _start(process)]
    return [pid or 0, _GONE]


def _start(process: psutil.Process) -> int:
    """As the kernel noted it. `create_time` will not do: it moves whenever the clock is set."""
    if sys.platform != "linux":
        # psutil hashes the id with the start that it tells processes apart by.
        return hash(process)
    after_name = Path(f"/proc/{process.pid}/stat").read_bytes().rpartition(b")")[2].split()
    return round(int(after_name[_START_TICKS]) / os.sysconf("SC_CLK_TCK"))


def is_alive(process: Sequence[int]) -> bool:
    """`process` starts with an `identity`."""
    pid, started, *_ = process
    return started != _GONE and identity(pid) == [pid, started]


def kill(process: Sequence[int]) -> None:
    """With any reader that it has started, and wait, so that it writes nothing afterwards."""
    with suppress(psutil.NoSuchProcess):
        worker = psutil.Process(process[0])
        for each in (worker, *worker.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                each.kill()
    deadline = time.monotonic() + _DYING_SECONDS
    while is_alive(process) and time.monotonic() < deadline:
        time.sleep(0.01)


def lower_priority(whole_session: bool = False) -> None:
    """Let other work have the processor first. Only an administrator could undo it, so it is not for a notebook."""
    process = psutil.Process()
    if sys.platform == "win32":
        process.nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
        return
    # Linux keeps a priority for each thread, and on a desktop one for each session.
    for each in [thread.id for thread in process.threads()] if sys.platform == "linux" else [process.pid]:
        with suppress(psutil.Error):
            psutil.Process(each).nice(max(process.nice(), _NICENESS))
    if whole_session:
        with suppress(OSError):
            Path("/proc/self/autogroup").write_text(str(_NICENESS))


def sweep(scratch: Path) -> None:
    """Remove what killed processes left: a scratch folder's name starts with its process id."""
    for folder in list(scratch.glob("*")):
        owner = folder.name.partition("-")[0]
        if owner.isdigit() and identity(int(owner))[1] == _GONE:
            shutil.rmtree(folder, ignore_errors=True)
