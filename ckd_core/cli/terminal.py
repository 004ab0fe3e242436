"""How commands read shared options, show progress and print results."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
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

    out.write_bytes(export(owner(), what, lambda: content, dataset))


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
