"""The commands that make datasets and disease maps."""

from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ckd_core.cli.terminal import AsJson, DatasetName, OutFile, date_option, in_a_folder, pairs, print_json, write_table
from ckd_core.errors import Refused
from ckd_core.progress import progress_bar

if TYPE_CHECKING:
    from ckd_core.ingest.proposal import Answers

ColumnRoles = Annotated[
    list[str] | None, typer.Option("--column", metavar="ROLE=HEADER", help="Such as egfr=GFR_VALUE. Repeatable.")
]
Choices = Annotated[
    list[str] | None, typer.Option("--answer", metavar="KEY=OPTION", help="Settle what a refused import asked.")
]
CompleteThrough = Annotated[
    datetime | None, date_option("For dated records: the last day with complete data. Default: detected.")
]
_LISTED = 10


def given_answers(column: list[str] | None, answer: list[str] | None, outcome: str | None = None) -> "Answers":
    from ckd_core.ingest.proposal import Answers

    roles = {header: role for role, header in pairs("--column", column)}
    return Answers(roles, dict(pairs("--answer", answer)), outcome)


def demo(
    patients: Annotated[int | None, typer.Option(min=100, metavar="N", help="How many. Default: 30,000.")] = None,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="The same seed gives the same patients.")] = 0,
    out: Annotated[Path | None, typer.Option(file_okay=False, help="Instead, write CSV files to this folder.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make synthetic patients, as the dataset demo."""
    from ckd_core.access.actors import owner
    from ckd_core.workflows.data.demo import PATIENTS, export_demo, make_demo

    patients = patients or PATIENTS
    with progress_bar() as progress:
        if out:
            export_demo(owner(), out, patients, seed, progress)
        else:
            make_demo(owner(), patients, seed, progress)
    if as_json:
        print_json({"patients": patients, "seed": seed, "dataset": None if out else "demo", "out": out})
    else:
        print(f"Simulated {patients:,} synthetic patients into {out or 'the dataset demo'}.")


def import_files(
    paths: Annotated[list[Path], typer.Argument(exists=True, metavar="PATH", help="Files, folders or zips.")],
    name: Annotated[str, typer.Option(help="The dataset's name. An existing name gets a new version.")],
    column: ColumnRoles = None,
    answer: Choices = None,
    outcome: Annotated[str | None, typer.Option(help="The outcome's name, such as 'CKD onset'.")] = None,
    complete_through: CompleteThrough = None,
    set_aside_file: Annotated[
        Path | None,
        typer.Option(
            "--set-aside", dir_okay=False, callback=in_a_folder, help="List unused rows and values in this CSV file."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Import files as a dataset.

    It reports what was read, its quality, and what it can be used for. To add to a dataset, use ckd update.
    """
    from ckd_core.access.actors import owner
    from ckd_core.reports.data.quality_sections import review_json, review_lines
    from ckd_core.workflows import scripting
    from ckd_core.workflows.data.datasets import set_aside
    from ckd_core.workflows.data.importing import import_dataset
    from ckd_core.workflows.data.quality import review_dataset

    if set_aside_file and any(set_aside_file.resolve().is_relative_to(path.resolve()) for path in paths):
        raise Refused(f"{set_aside_file} would be among the files being imported. Give --set-aside a file elsewhere.")
    answers = given_answers(column, answer, outcome)
    with progress_bar() as progress:
        dataset = import_dataset(
            owner(), paths, name, answers, progress, complete_through.date() if complete_through else None
        )
    if set_aside_file:
        write_table(set_aside_file, scripting.set_aside(owner(), dataset))
    review = review_dataset(owner(), dataset)
    report = review.report
    if as_json:
        about = {"dataset": dataset.name, "version": dataset.version}
        print_json({**about, **asdict(report), "quality": review_json(review)})
        return
    patients = f": {report.patients:,} patients" if report.patients else ""
    print(f"Imported '{dataset.name}', version {dataset.version}{patients}.", *review_lines(review), sep="\n")
    if set_aside_file:
        print(f"\nWhat was set aside is listed in {set_aside_file}.")
    elif count := report.rows_set_aside + report.values_set_aside:
        print("\nSET ASIDE")
        for listed in set_aside(owner(), dataset, limit=_LISTED).itertuples():
            what = f"the value of {listed.column}" if listed.column else "the row"
            print(f"{listed.file}, line {listed.line}: {what} was set aside. {listed.reason}.")
        if count > _LISTED:
            print(f"For all {count:,}, see the Datasets page or import with --set-aside FILE.csv.")


def embed(dataset: DatasetName, out: OutFile, as_json: AsJson = False) -> None:
    """Learn the disease map, and write it as CSV.

    Each diagnosis code has its cluster, position and vector.
    """
    from ckd_core.access.actors import owner
    from ckd_core.workflows import scripting
    from ckd_core.workflows.research.disease_maps import build_disease_map

    with progress_bar() as progress:
        embedding = build_disease_map(owner(), dataset, progress)
    write_table(out, scripting.disease_map(embedding, dataset))
    if as_json:
        print_json({"codes": len(embedding.codes), "clusters": embedding.default_k, "records": embedding.records})
    else:
        print(f"Wrote {len(embedding.codes):,} codes in {embedding.default_k} clusters to {out}.")
        print(f"Too rare to place: {embedding.codes_left_out:,} codes.")
