"""The processes that work on a workspace: whether one still runs, how to stop it, and what it leaves behind."""

import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

_GONE = -1
_DYING_SECONDS = 10


def identity(pid: int | None = None) -> list[int]:
    """A process's id and, as ids are reused, its start in seconds since boot. With no id, this process's."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return [process.pid, round(process.create_time() - psutil.boot_time())]
    return [pid or 0, _GONE]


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


def sweep(scratch: Path, pattern: str = "*") -> None:
    """Remove what killed processes left: a scratch folder's name starts with its process id."""
    for folder in list(scratch.glob(pattern)):
        owner = folder.name.partition("-")[0]
        if owner.isdigit() and identity(int(owner))[1] == _GONE:
            shutil.rmtree(folder, ignore_errors=True)
