"""Artefacts that an earlier release stored have no checksums, so they are checked by reading them."""

import json
import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from ckd_core.errors import Refused
from ckd_core.records.dataset import Dataset, Shape
from ckd_core.workspace.damage import Flaw

_RECORDS = ("events.parquet", "patients.parquet", "terms.parquet", "measurements.parquet")
_STAGED = ("about.json", "drugs", "events", "people", "sources", "unkept")
_MAP = ("codes.parquet", "counts.json", "k_curve.parquet", "linkage.npy", "node_records.npy", "vectors.npy")
_ALWAYS = {
    "datasets": ("contents.json", "import_report.json", "set_aside.parquet"),
    "models": ("card.json",),
    "recalibrations": ("recalibration.json", "profile.json"),
    "reports": ("sections.json",),
}


def flaws(folder: Path, thorough: bool, only: Collection[str]) -> dict[str, Flaw]:
    """By file. Unless `thorough`, only the footers of tables are read, and no learner is loaded."""
    found = {}
    for name in only or sorted({*_present(folder), *_expected(folder, thorough)}):
        path = f"{folder}/{name}"
        try:
            status = os.stat(path)  # noqa: PTH116
        except OSError:
            found[name] = Flaw.MISSING
            continue
        if not (_reads(Path(path), True) if thorough else _opens(path, status.st_size, status.st_ctime_ns)):
            found[name] = Flaw.UNREADABLE
    return _unloadable_fits(folder) if thorough and not found else found


def _present(folder: Path) -> Iterator[str]:
    """Without what file managers leave. As text, since a model has hundreds and `Path` is slow."""
    for below, _, names in os.walk(folder):
        start = f"{below}/".removeprefix(str(folder))[1:].replace(os.sep, "/")
        yield from (start + name for name in names if not name.startswith("."))


def _expected(folder: Path, thorough: bool) -> Iterator[str]:
    shelf = folder.parents[1].name
    yield from _ALWAYS.get(shelf, ())
    # A file that would say what else to expect is reported itself, if it cannot be read.
    with suppress(OSError, ValueError, KeyError, TypeError):
        if shelf == "datasets":
            shape = Dataset(folder).contents.shape
            yield from {Shape.BASELINE: ["baseline.parquet"], Shape.RECORDS: _RECORDS}.get(shape, ["events.parquet"])
            if (folder / "staged").exists():
                # Records can be opened, and added to, without their sources.
                yield from (f"staged/{name}" for name in _STAGED if thorough or name != "sources")
        elif shelf == "models":
            yield from (f"{name}/model.json" for name in json.loads((folder / "card.json").read_bytes())["learners"])
        elif shelf == "embeddings":
            is_stability = any((folder / name).exists() for name in ("all.npy", "ckd.npy"))
            yield from ["all.npy"] if is_stability else _MAP


@lru_cache(20_000)
def _opens(path: str, *_as_it_is_now: int) -> bool:
    return _reads(Path(path), False)


def _reads(path: Path, thorough: bool) -> bool:
    from ckd_core.workspace import models

    try:
        if path.name == "contents.json":
            _ = Dataset(path.parent).contents
        elif path.name == "card.json":
            models.read_card(path.parent)
        elif path.name == "recalibration.json":
            models.read_recalibration(path.parent)
        elif path.suffix == ".json":
            json.loads(path.read_bytes())
        elif path.suffix == ".parquet" or (path.parent.name == "staged" and path.name in _STAGED):
            with pq.ParquetFile(path) as table:
                for batch in table.iter_batches() if thorough else ():
                    batch.validate(full=True)
        elif path.suffix == ".npy":
            np.load(path, mmap_mode="r")
        elif path.suffix == ".npz":
            with path.open("rb") as file, np.load(file) as arrays:
                list(arrays.values())
        elif path.suffix == ".txt":
            path.read_bytes().decode()
    except MemoryError:
        raise
    except Exception:
        # Each library has its own ways to fail on a spoilt file.
        return False
    return True


def _unloadable_fits(folder: Path) -> dict[str, Flaw]:
    """Only a learner knows which files it keeps, and how to read its trees."""
    from ckd_core.models.fit import Fit
    from ckd_core.models.learners.registry import learner_named

    found = {}
    for about in folder.rglob("model.json"):
        for fit in filter(Path.is_dir, about.parent.iterdir()):
            try:
                learner = learner_named(json.loads(about.read_bytes())["learner"])
                Fit.load(fit, learner)
                learner.load(fit)
            except (Refused, ImportError):
                # The learner is not installed.
                break
            except Exception:
                found[fit.relative_to(folder).as_posix()] = Flaw.UNREADABLE
    return found
