"""Who a command acts as, and how it gives its results."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from ckd_core.cli.options import EngineChoice
from ckd_core.errors import Refused
from ckd_core.progress import Progress, silent

if TYPE_CHECKING:
    import pandas as pd

    from ckd_core.access.actors import Actor
    from ckd_core.workflows.site.audit import Export


def owner(engine: EngineChoice = EngineChoice.DUCKDB, master: str | None = None) -> "Actor":
    from ckd_core.access import actors

    if (engine is EngineChoice.SPARK) != bool(master):
        raise Refused("--engine spark and --master URL go together. To use this machine alone, give neither.")
    return actors.owner(spark=master)


def write_out(out: Path, content: bytes | str, what: str, dataset: str) -> None:
    from ckd_core.workflows.site.audit import export_to

    export_to(owner(), out, what, content, dataset)


def write_table(out: Path, table: "Export", progress: Progress = silent) -> None:
    from ckd_core.reports.spreadsheet import csv_bytes
    from ckd_core.workflows.site.audit import export_to

    progress(0.9, f"Writing {len(table.rows):,} rows")
    export_to(owner(), out, table.what, csv_bytes(table.rows), table.dataset, table.patient_ids)


def print_json(result: Any) -> None:
    from pydantic_core import to_json

    print(to_json(result, inf_nan_mode="null", ensure_ascii=True).decode())


def print_result(as_json: bool, result: Any, *lines: str) -> None:
    """The result as JSON, or else the lines that say it."""
    if as_json:
        print_json(result)
    else:
        print(*lines, sep="\n")


def print_list(name: str, rows: "pd.DataFrame", as_json: bool) -> None:
    text = (
        rows.map(lambda cell: "" if cell is None else cell).to_string(index=False, na_rep="")
        if len(rows)
        else f"There are no {name}."
    )
    print_result(as_json, {name: rows.to_dict("records")}, text)
