"""The one cache of what is worked out from a workspace, in memory and on disk.

A builder's arguments are frozen specifications. They are all that it is told, and they are its key, so no result can
depend on something that its key leaves out.
"""

import mmap
import os
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass
from functools import wraps
from pathlib import Path
from types import GenericAlias
from typing import Any, Concatenate, ParamSpec, Protocol, Self, TypeVar, get_type_hints

import cachetools
import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import ConfigDict, TypeAdapter
from scipy import sparse

from ckd_core import disk
from ckd_core.code_digest import code_digest
from ckd_core.workspace.shelf import Artefact
from ckd_core.workspace.workspace import Workspace

MEMORY_BYTES = 1 << 30
DISK_BYTES = 1 << 30
DISK_PER_DATASET_BYTE = 5
"""The disk's allowance grows with the datasets, whose own files are compressed."""

# Figures and fitted trees do not say how large they are.
_LEAST_BYTES = 1 << 20
# Another process may be working from a folder that was asked for so recently.
_IN_USE_SECONDS = 3600
_TEXT_BYTES = 60


@dataclass(frozen=True)
class Origin:
    """The version of a dataset that a stored result is made from, and is deleted with."""

    dataset: Artefact
    workspace: Workspace = field(compare=False)
    may_store: bool = field(compare=False)
    """If not, as for a guest, results are kept in memory only."""

    @property
    def source(self) -> Self:
        return self


class Specification(Protocol):
    @property
    def source(self) -> Origin: ...


_Given = ParamSpec("_Given")
_Built = TypeVar("_Built")
_Portion = TypeVar("_Portion")
_Kept = TypeVar("_Kept")
_Spec = TypeVar("_Spec", bound=Specification)


def size_of(result: object) -> int:
    """Roughly, the bytes of memory that it holds. Files that are mapped hold none."""
    match result:
        case np.ndarray(base=np.ndarray() | mmap.mmap()):
            return size_of(result.base)
        case np.ndarray():
            return int(result.nbytes + (result.size * _TEXT_BYTES if result.dtype == object else 0))
        case pd.Index():
            return size_of(result.to_numpy())
        case pd.DataFrame() | pd.Series():
            sample = result.iloc[:: len(result) // 1000 + 1]
            return int(np.sum(sample.memory_usage(deep=True)) * len(result) / max(len(sample), 1))
        case pa.Table():
            buffers = (each for column in result.columns for chunk in column.chunks for each in chunk.buffers())
            return sum(each.size for each in buffers if each and each.is_mutable)
        case pa.Buffer():
            return int(result.size)
        case Mapping():
            return sum(map(size_of, result.values()))
        case tuple() | list():
            return sum(map(size_of, result))
    return size_of(vars(result)) if is_dataclass(result) or sparse.issparse(result) else sys.getsizeof(result)


_memory: cachetools.LRUCache[Any, Any] = cachetools.LRUCache(MEMORY_BYTES, lambda each: size_of(each) + _LEAST_BYTES)
_turn = threading.Condition()


def cached(build: Callable[_Given, _Built]) -> Callable[_Given, _Built]:
    """Keep its results in memory. Users who ask for one at the same time wait for one build."""

    @wraps(build)
    def checked(*given: _Given.args, **named: _Given.kwargs) -> _Built:
        for part in _parts(given):
            if type(part).__eq__ is object.__eq__ and part is not None and not callable(part):
                raise TypeError(f"A {type(part).__name__} is no specification: as a key it would outlive its result")
        return build(*given, **named)

    return cachetools.cached(_memory, lambda *given: (checked, *given), condition=_turn)(checked)


class _Keeping(Protocol[_Kept]):
    def __call__(
        self, build: Callable[Concatenate[_Spec, _Given], _Kept], /
    ) -> Callable[Concatenate[_Spec, _Given], _Kept]: ...


def stored(write: Callable[[Path, _Built], None], read: Callable[[Path], _Built]) -> _Keeping[_Built]:
    """Keep its results on disk too, for other processes and later ones. They go with the first argument's dataset."""

    def keeping(build: Callable[..., _Built], /) -> Callable[..., _Built]:
        return _kept(build, write, read, lambda spec, built: built)

    return keeping


def stored_in_parts(
    write: Callable[[Path, Iterator[_Portion]], None],
    read: Callable[[Path], _Built],
    join: Callable[[Iterator[_Portion]], _Built],
) -> Callable[[Callable[[_Spec], Iterator[_Portion]]], Callable[[_Spec], _Built]]:
    """For a result whose parts are written as they are made. They are joined in memory only if it is not stored."""
    return lambda build: _kept(build, write, read, lambda spec, spent: join(build(spec)))


def _kept(
    build: Callable[..., _Portion],
    write: Callable[[Path, _Portion], None],
    read: Callable[[Path], _Built],
    in_memory: Callable[[Any, _Portion], _Built],
) -> Callable[..., _Built]:
    @wraps(build)
    def recalled(spec: Specification, *more: object) -> _Built:
        name = _name(build, spec, *more)
        if folder := _find(name, spec):
            return read(folder)
        built = build(spec, *more)
        if spec.source.may_store:
            # A full disk must not take the worklist away.
            with suppress(OSError):
                return read(_add(name, spec, lambda folder: write(folder, built)))
        return in_memory(spec, built)

    return cached(recalled)


def stored_json(build: Callable[Concatenate[_Spec, _Given], _Built]) -> Callable[Concatenate[_Spec, _Given], _Built]:
    """`stored`, for a small result of dataclasses and plain values, which is read back as its declared type."""
    # In a list, since a dataclass takes no settings from outside.
    kind: Any = GenericAlias(list, get_type_hints(build)["return"])
    adapter: TypeAdapter[list[_Built]] = TypeAdapter(
        kind, config=ConfigDict(ser_json_inf_nan="constants", defer_build=True)
    )

    def write(folder: Path, result: _Built) -> None:
        (folder / "result.json").write_bytes(adapter.dump_json([result]))

    return stored(write, lambda folder: adapter.validate_json((folder / "result.json").read_bytes())[0])(build)


def stored_folder(fill: Callable[[_Spec, Path], None]) -> Callable[[_Spec], Path]:
    """For a builder that writes files of its own. Ask again for the folder each time: it may have been pruned."""
    return lambda spec: _find(name := _name(fill, spec), spec) or _add(name, spec, lambda folder: fill(spec, folder))


def is_stored(builder: Callable[[_Spec], object], spec: _Spec) -> bool:
    """Whether a `stored` result can be had without building it."""
    return bool(spec.source.workspace.cache.versions(_name(builder, spec)))


def forget_deleted() -> None:
    """Let go of all that was made from a dataset or model that is no longer stored."""
    with _turn:
        made_from = {key: {part for part in _parts(key) if isinstance(part, Artefact)} for key in _memory}
        gone = {artefact for artefact in set().union(*made_from.values()) if not artefact.is_stored}
        for key, artefacts in made_from.items():
            if artefacts & gone:
                del _memory[key]


def forget_versions(workspace: Workspace, ids: Collection[str]) -> None:
    """Remove from the disk what was made from these versions of a dataset."""
    with workspace.cache.turn():
        for each in workspace.cache.everything():
            if each.dataset_id in ids:
                _discard(workspace, each)


def _find(name: str, spec: Specification) -> Path | None:
    for entry in spec.source.workspace.cache.versions(name):
        with suppress(OSError):
            os.utime(entry.folder)
        return entry.folder
    return None


def _add(name: str, spec: Specification, write: Callable[[Path], None]) -> Path:
    _prune(spec.source.workspace)
    return spec.source.workspace.cache.add(name, write, source=spec.source.dataset).folder


def _prune(workspace: Workspace) -> None:
    """Remove what other code made, and then the least recently used until the rest fit."""
    room = DISK_BYTES + DISK_PER_DATASET_BYTE * sum(map(_bytes_in, workspace.datasets.latest()))
    with workspace.cache.turn():
        used = {each: each.folder.stat().st_mtime for each in workspace.cache.everything()}
        for each in sorted(used, key=used.__getitem__, reverse=True):
            is_current = each.name.startswith(code_digest())
            room -= _bytes_in(each) if is_current else 0
            if (room < 0 or not is_current) and time.time() - used[each] > _IN_USE_SECONDS:
                _discard(workspace, each)


def _discard(workspace: Workspace, entry: Artefact) -> None:
    # One rename, so that a kill leaves no half of an entry. Windows refuses while its files are mapped.
    with suppress(OSError), workspace.temporary_folder() as discarded:
        disk.move(entry.folder, discarded / entry.id, wait=False)
        entry.folder.parent.rmdir()


def _bytes_in(artefact: Artefact) -> int:
    with suppress(FileNotFoundError):
        return sum(path.stat().st_size for path in artefact.folder.rglob("*"))
    return 0


def _name(builder: Callable[..., object], *given: object) -> str:
    """An artefact is known by its id, so that a workspace can be moved."""
    parts = [part.id if isinstance(part, Artefact) else repr(part) for each in given for part in _parts(each)]
    return f"{code_digest()} {builder.__module__}.{builder.__name__} {parts}"


def _parts(spec: object) -> Iterator[object]:
    """Whatever two specifications are compared by."""
    if isinstance(spec, tuple):
        yield len(spec)
        for each in spec:
            yield from _parts(each)
    elif is_dataclass(spec) and not isinstance(spec, Artefact) and type(spec).__eq__ is not object.__eq__:
        yield type(spec).__name__
        for each in fields(spec):
            if each.compare:
                yield from _parts(getattr(spec, each.name))
    else:
        yield spec
