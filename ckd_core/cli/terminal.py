"""How commands read shared options and give their results."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ckd_core.errors import Refused

if TYPE_CHECKING:
    import pandas as pd

    from ckd_core.access.actors import Actor
    from ckd_core.workflows.site.audit import Export


def in_a_folder(file: Path | None) -> Path | None:
    """Checked before the work, which may take an hour."""
    if file and not file.parent.is_dir():
        raise Refused(f"There is no folder {file.parent} to write {file.name} in. Make it, or choose another.")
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


def owner_on(engine: EngineChoice, master: str | None) -> "Actor":
    from ckd_core.access.actors import owner

    if (engine is EngineChoice.SPARK) != bool(master):
        raise Refused("--engine spark and --master URL go together. To use this machine alone, give neither.")
    return owner(spark=master)


def date_option(meaning: str) -> Any:
    return typer.Option(formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help=meaning)


def write_out(out: Path, content: bytes | str, what: str, dataset: str) -> None:
    from ckd_core.access.actors import owner
    from ckd_core.workflows.site.audit import export_to

    export_to(owner(), out, what, content, dataset)


def write_table(out: Path, table: "Export") -> None:
    from ckd_core.reports.spreadsheet import csv_bytes

    write_out(out, csv_bytes(table.rows), table.what, table.dataset)


def print_json(result: Any) -> None:
    from pydantic_core import to_json

    print(to_json(result, inf_nan_mode="null", ensure_ascii=True).decode())


def print_list(name: str, rows: "pd.DataFrame", as_json: bool) -> None:
    if as_json:
        print_json({name: rows.to_dict("records")})
    else:
        print(rows.fillna("").to_string(index=False) if len(rows) else f"There are no {name}.")


def pairs(option: str, given: list[str] | None) -> list[tuple[str, str]]:
    """The two sides of each `LEFT=RIGHT`."""
    parts = [text.partition("=") for text in given or []]
    for left, sign, right in parts:
        if not (left and sign and right):
            raise Refused(f"{option} takes two names joined by '=', not '{left}{sign}{right}'.")
    return [(left, right) for left, _, right in parts]
