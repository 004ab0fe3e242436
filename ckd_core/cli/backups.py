"""`ckd backup` and `ckd restore`."""

from pathlib import Path
from typing import Annotated

import typer

from ckd_core.cli.terminal import AsJson, print_json
from ckd_core.progress import progress_bar


def backup(
    file: Annotated[Path, typer.Argument(dir_okay=False, help="The new file to write.")], as_json: AsJson = False
) -> None:
    """Save the whole workspace in one zip file.

    It can be in use meanwhile. The file holds patient data, and is not encrypted.
    """
    from ckd_core.access.actors import owner
    from ckd_core.workflows.site.backups import back_up

    with progress_bar() as progress:
        made = back_up(owner(), file, progress)
    if as_json:
        print_json(made)
    else:
        print(f"Backed up {made.workspace} to {made.file} ({made.size_bytes / 1e6:,.1f} MB).")
        print(_contents(made.artefacts, made.rows))
        print("The file holds patient data and is not encrypted.")


def restore(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A file made by ckd backup.")],
    as_json: AsJson = False,
) -> None:
    """Restore a backup into an empty workspace.

    Set CKD_WORKSPACE to a new folder first and, for PostgreSQL, CKD_DATABASE_URL to an empty database.
    """
    from ckd_core.workflows.site import backups

    with progress_bar() as progress:
        made = backups.restore(file, progress=progress)
    if as_json:
        print_json(made)
    else:
        print(f"Restored {made.workspace} as it was on {made.created:%Y-%m-%d at %H:%M} UTC.")
        print(_contents(made.artefacts, made.rows))
        print("An earlier secret link does not open it: ckd serve prints a new one.")


def _contents(artefacts: int, rows: dict[str, int]) -> str:
    return f"Versions of datasets, models, maps and reports: {artefacts:,}. Database rows: {sum(rows.values()):,}."
