"""The options that choose where cohorts, features and scores are computed."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from ckd_core.errors import Refused

if TYPE_CHECKING:
    from ckd_core.access.actors import Actor


class Engine(StrEnum):
    DUCKDB = "duckdb"
    SPARK = "spark"


EngineName = Annotated[Engine, typer.Option("--engine", help="duckdb uses this machine; spark needs --master.")]
Master = Annotated[
    str | None,
    typer.Option("--master", metavar="URL", help="For Spark: spark://HOST:PORT, sc://HOST:PORT or local[*]."),
]


def owner_on(engine: Engine, master: str | None) -> "Actor":
    from ckd_core.access.actors import owner

    if (engine is Engine.SPARK) != bool(master):
        raise Refused("--engine spark and --master URL go together. To use this machine alone, give neither.")
    return owner(spark=master)
