"""Excel and OpenDocument workbooks, read by a process of their own.

Calamine holds a sheet as a full grid with a copy of each shared string, so a file of a few kilobytes can ask for many
gigabytes, and it aborts the process that cannot have them. Only another process can watch that and stop it.
"""

import json
import subprocess
import sys
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from pathlib import Path

import psutil

from ckd_core import disk
from ckd_core.errors import Refused
from ckd_core.ingest.files import workbook_rows
from ckd_core.ingest.files.limits import WORKBOOK_MEMORY_BYTES, Allowance
from ckd_core.ingest.files.sheets import EMPTY, NotData, Row, Sheet, damaged

_WATCH_SECONDS = 0.02


def open_workbook(name: str, path: Path, allowance: Allowance) -> Iterator[Sheet]:
    with disk.temporary_folder(allowance.scratch) as temporary:
        folder = temporary.resolve()
        _convert(name, path.resolve(), folder, allowance)
        findings = json.loads((folder / workbook_rows.FINDINGS).read_text())
        if "refusal" in findings:
            raise Refused(findings["refusal"])
        if not findings["sheets"]:
            raise NotData(name, EMPTY)
        for found in findings["sheets"]:
            tab = found["tab"] if len(findings["sheets"]) > 1 else ""
            with closing(_rows(folder / found["file"])) as rows:
                shown = f"{name}, sheet {tab}" if tab else name
                yield Sheet(shown, rows, tab=tab, numeric_columns=frozenset(found["numeric"]))


def _convert(name: str, path: Path, folder: Path, allowance: Allowance) -> None:
    command = [sys.executable, "-m", workbook_rows.__name__, name.replace("\0", ""), str(path), str(folder)]
    # Started beside the package, so that it is found whether or not it is installed.
    with subprocess.Popen(command, cwd=Path(__file__).parents[3], stderr=subprocess.DEVNULL) as child:
        try:
            while child.poll() is None:
                if _memory_bytes(child.pid) > WORKBOOK_MEMORY_BYTES:
                    raise workbook_rows.too_large(name)
                allowance.check(name, _size_bytes(folder))
                with suppress(subprocess.TimeoutExpired):
                    child.wait(_WATCH_SECONDS)
        finally:
            child.kill()
    if not (folder / workbook_rows.FINDINGS).exists():
        # Python exits with 1 on a fault in the file. Any other end is the system's, for want of memory.
        raise damaged(name) if child.returncode == 1 else workbook_rows.too_large(name)
    allowance.spend(name, _size_bytes(folder))


def _memory_bytes(pid: int) -> int:
    try:
        process = psutil.Process(pid)
        # On Windows, a virtual environment's Python only launches the real one.
        return sum(each.memory_info().rss for each in [process, *process.children()])
    except psutil.Error:
        return 0


def _size_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.iterdir())


def _rows(path: Path) -> Generator[Row, None, None]:
    with path.open(encoding="utf_8") as file:
        for text in file:
            line, cells = json.loads(text)
            yield line, cells
