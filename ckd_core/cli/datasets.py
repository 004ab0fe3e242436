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
    from ckd_core.access.actors import owner
    from ckd_core.access.datasets import find_dataset
    from ckd_core.workflows.data import deletion

    stored = find_dataset(owner(), dataset)
    dependants = deletion.dependants_of(owner(), dataset)
    if yes:
        deletion.delete_dataset(owner(), dataset)
    if as_json:
        print_json({"dataset": stored.name, "deleted": yes, **asdict(dependants)})
        return
    also = "".join(f"\n- {each}" for each in dependants.in_words)
    ending = f", along with:{also}" if also else "."
    print(f"{'Deleted' if yes else 'This would delete'} every version of '{stored.name}'{ending}")
    if not yes:
        print("Nothing has been deleted. To go ahead, which cannot be undone, add --yes.")
