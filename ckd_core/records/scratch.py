"""Where work on a dataset keeps its temporary files. They hold patients, so never in the system's folder for them."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def scratch_path(dataset_folder: Path) -> Path:
    """An unused path in the scratch folder of the dataset's workspace; outside any, beside the dataset.

    A stored dataset is `WORKSPACE/datasets/DIGEST/VERSION`. The process id lets what a killed process leaves be
    swept, and the digest lets it be deleted with the dataset.
    """
    home = dataset_folder.absolute().parent
    scratch = home.parent.parent / "scratch"
    return (scratch if scratch.is_dir() else home) / f"{os.getpid()}-{home.name}-{uuid.uuid4().hex}"


@contextmanager
def scratch_folder(dataset_folder: Path) -> Iterator[Path]:
    folder = scratch_path(dataset_folder)
    folder.mkdir(0o700)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
