"""The files that datasets were imported from, which no output may replace."""

from collections.abc import Sequence
from pathlib import Path

from ckd_core.workspace.workspace import Workspace


def remember_inputs(workspace: Workspace, dataset_name: str, paths: Sequence[Path]) -> None:
    """Call it once the dataset is stored. `paths` are files or folders; those in the workspace are passed over."""
