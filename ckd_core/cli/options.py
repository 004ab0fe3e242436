"""The arguments and options that several commands take."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from ckd_core.errors import Refused


def in_a_folder(file: Path | None) -> Path | None:
    """Checked before the work, which may take an hour."""
    if file and not file.parent.is_dir():
        raise Refused(f"There is no folder {file.parent} to write {file.name} in. Make it, or choose another.")
    if file:
        from ckd_core.workspace.inputs import require_replaceable
        from ckd_core.workspace.workspace import open_workspace

        require_replaceable(open_workspace(), file)
    return file


DatasetName = Annotated[str, typer.Argument(metavar="DATASET", help="The dataset's name.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
OutFile = Annotated[Path, typer.Option("--out", dir_okay=False, callback=in_a_folder, help="The file to write.")]


class EngineChoice(StrEnum):
    DUCKDB = "duckdb"
    SPARK = "spark"


EngineName = Annotated[EngineChoice, typer.Option("--engine", help="duckdb uses this machine; spark needs --master.")]
Master = Annotated[
    str | None,
    typer.Option("--master", metavar="URL", help="For Spark: spark://HOST:PORT, sc://HOST:PORT or local[*]."),
]


def date_option(meaning: str) -> Any:
    return typer.Option(formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help=meaning)
