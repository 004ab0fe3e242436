"""The command that deletes a dataset."""

from dataclasses import asdict
from typing import Annotated

import typer

from ckd_core.cli.terminal import AsJson, DatasetName, print_json


def delete(
    dataset: DatasetName,
    yes: Annotated[bool, typer.Option("--yes", help="Delete it. Without this, only say what would go.")] = False,
    as_json: AsJson = False,
) -> None:
    """Delete a dataset for good.

    Everything that was made from it, or holds its patients, goes too.
    """
    from ckd_core.workflows import deletion
    from ckd_core.workflows.actors import owner
    from ckd_core.workflows.datasets import find_dataset

    stored = find_dataset(owner(), dataset)
    dependants = deletion.dependants_of(owner(), stored)
    if yes:
        deletion.delete(owner(), stored)
    if as_json:
        print_json({"dataset": stored.name, "deleted": yes, **asdict(dependants)})
        return
    also = "".join(f"\n- {each}" for each in dependants.in_words)
    ending = f", along with:{also}" if also else "."
    print(f"{'Deleted' if yes else 'This would delete'} every version of '{stored.name}'{ending}")
    if not yes:
        print("Nothing has been deleted. To go ahead, which cannot be undone, add --yes.")
