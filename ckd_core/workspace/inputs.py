"""The files that datasets were imported from, and the workspace's own, none of which an output may replace.

A file is known by its content, whatever it is called, and by its place, where next month's extract may be waiting.
Only digests are kept, since a path can name a patient.
"""

import hashlib
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from ckd_core.errors import Refused
from ckd_core.workspace import settings
from ckd_core.workspace.seals import SEAL, digest_of
from ckd_core.workspace.shelf import Artefact
from ckd_core.workspace.workspace import Workspace

EXTRACTS = "extracts.txt"
"""In a version's folder: the fingerprint of each extract that it holds, oldest first."""
_INPUTS = "inputs:"
_OUTPUT = "output-at:"
_MOST_IN_AN_EXTRACT = 100


def remember_inputs(workspace: Workspace, dataset_name: str, paths: Sequence[Path]) -> None:
    """Call it once the dataset is stored. `paths` are files or folders; an output that lies in a folder is no input."""
    marks = set()
    for path in paths:
        for file in filter(Path.is_file, [path, *path.rglob("*")]):
            with suppress(OSError):
                content = digest_of(file)
                if file == path or content != _last_written(workspace, file):
                    marks |= {content, _place(file)} if file.stat().st_size else set()
    # A setting whose key ends with a version's id is deleted with it.
    key = f"{_INPUTS}{workspace.datasets.versions(dataset_name)[-1].id}"
    settings.remember(workspace.database, key, {"dataset": dataset_name, "marks": sorted(marks)})


def remember_output(workspace: Workspace, file: Path, content: bytes) -> None:
    """While it stays as it was written, it can be written again, even if an input once lay in its place."""
    settings.remember(workspace.database, _OUTPUT + _place(file), hashlib.sha256(content).hexdigest())


def require_replaceable(workspace: Workspace, file: Path) -> None:
    """Refuse a file that an output must not be written to."""
    require_outside(workspace, file)
    if not (file.is_file() and file.stat().st_size):
        return
    try:
        content = digest_of(file)
    except PermissionError:
        # A drop box's files can be written, but not read.
        content = ""
    is_output = content == _last_written(workspace, file)
    marks = {content} if is_output else {content, _place(file)}
    imports = settings.starting_with(workspace.database, _INPUTS)
    names = [each["dataset"] for each in imports if marks.intersection(each["marks"])]
    if not names and content:
        names = _unlisted_imports(workspace, file, content, is_output)
    if names:
        raise Refused(f"'{names[0]}' was imported from {file}, so that file is not replaced. Choose another name.")


def require_outside(workspace: Workspace, file: Path) -> None:
    """By what the folders are, and not how they are spelt."""
    if any(folder.exists() and folder.samefile(workspace.root) for folder in file.resolve().parents):
        raise Refused(f"{file} is inside the workspace, which holds only its own files. Choose a place outside it.")


def _unlisted_imports(workspace: Workspace, file: Path, content: str, is_output: bool) -> list[str]:
    """Earlier releases kept one digest of each extract, which finds a file imported alone or as all of a folder's."""
    earlier = [each for each in workspace.datasets.everything() if not (each.folder / SEAL).exists()]
    extracts = {extract: each.name for each in earlier for extract in _extracts_of(each)}
    sought = [fingerprint_of([content])]
    if extracts and not is_output:
        with suppress(OSError):
            files = [each for each in file.resolve().parent.iterdir() if each.is_file()]
            beside = {each: digest_of(each) for each in files} if len(files) <= _MOST_IN_AN_EXTRACT else {}
            sought.append(fingerprint_of(own for each, own in beside.items() if own != _last_written(workspace, each)))
    return [extracts[each] for each in sought if each in extracts]


def _extracts_of(version: Artefact) -> list[str]:
    with suppress(OSError, ValueError):
        return (version.folder / EXTRACTS).read_text().split()
    return []


def fingerprint_of(digests: Iterable[str]) -> str:
    """An extract's, from its files' digests in any order."""
    return hashlib.sha256(bytes.fromhex("".join(sorted(digests)))).hexdigest()


def _last_written(workspace: Workspace, file: Path) -> str | None:
    digest: str | None = settings.recall(workspace.database, _OUTPUT + _place(file))
    return digest


def _place(file: Path) -> str:
    return hashlib.sha256(os.fsencode(os.path.normcase(file.resolve()))).hexdigest()
