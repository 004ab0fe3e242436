"""How commands read shared options, show progress and print results."""

import errno
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from ckd_core.errors import Refused
from ckd_core.progress import Progress

DatasetName = Annotated[str, typer.Argument(metavar="DATASET", help="The dataset's name.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
OutFile = Annotated[Path, typer.Option("--out", dir_okay=False, help="The file to write.")]


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar with the time left, on standard error, and only where a person is watching."""
    from tqdm import tqdm

    layout = "{percentage:3.0f}%|{bar:20}| {remaining} left  {desc}"
    with tqdm(total=1.0, file=sys.stderr, disable=None, leave=False, bar_format=layout, smoothing=0) as bar:

        def progress(fraction: float, step: str) -> None:
            bar.set_description_str(step, refresh=False)
            bar.update(min(fraction, 1.0) - bar.n)

        yield progress


def write_out(out: Path, content: bytes | str, what: str, dataset: str) -> None:
    from ckd_core.workflows.actors import owner
    from ckd_core.workflows.audit import export

    if not out.parent.is_dir():
        raise OSError(errno.ENOENT, os.strerror(errno.ENOENT), str(out))
    made = export(owner(), what, lambda: content, dataset)
    try:
        if out.exists() and not out.is_file():
            # A pipe or a terminal.
            out.write_bytes(made)
        else:
            _replace(out.resolve(), made)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(out)) from error


def _replace(out: Path, content: bytes) -> None:
    """Whole or not at all. A new file is for its owner alone; one that exists keeps its group and permissions."""
    from ckd_core.workspace.shelf import flush

    if out.exists() and not os.access(out, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    descriptor, name = tempfile.mkstemp(".partial", ".ckd-", out.parent)
    draft = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
        flush(draft)
        if out.exists() and sys.platform != "win32":
            # If the group cannot be kept, the permissions would open the file to another.
            with suppress(PermissionError):
                os.chown(draft, -1, out.stat().st_gid)
                shutil.copymode(out, draft)
        draft.replace(out)
    finally:
        draft.unlink(missing_ok=True)
    # A drop box can be written to, but not opened.
    with suppress(PermissionError):
        flush(out.parent)


def print_json(result: Any) -> None:
    from pydantic_core import to_json

    print(to_json(result, inf_nan_mode="null", ensure_ascii=True).decode())


def pairs(option: str, given: list[str] | None) -> list[tuple[str, str]]:
    """The two sides of each `LEFT=RIGHT`."""
    parts = [text.partition("=") for text in given or []]
    for left, sign, right in parts:
        if not (left and sign and right):
            raise Refused(f"{option} takes two names joined by '=', not '{left}{sign}{right}'.")
    return [(left, right) for left, _, right in parts]
