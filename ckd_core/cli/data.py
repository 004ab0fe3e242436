"""The commands that make, update, revert and check datasets, and make disease maps."""

import sys
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ckd_core.cli.options import AsJson, DatasetName, OutFile, date_option, in_a_folder
from ckd_core.cli.terminal import owner, print_json, print_result, write_table
from ckd_core.embeddings.method import MapMethod
from ckd_core.errors import Refused
from ckd_core.progress import progress_bar

if TYPE_CHECKING:
    from ckd_core.workflows.data.sources import DataOrigin

ColumnRoles = Annotated[
    list[str] | None, typer.Option("--column", metavar="ROLE=HEADER", help="Such as egfr=GFR_VALUE. Repeatable.")
]
Choices = Annotated[
    list[str] | None, typer.Option("--answer", metavar="KEY=OPTION", help="Settle what a refused import asked.")
]
CompleteThrough = Annotated[
    datetime | None, date_option("For dated records: the last day with complete data. Default: detected.")
]
SchemaName = Annotated[str | None, typer.Option("--schema", metavar="NAME", help="The database's schema to read.")]
QueriesFile = Annotated[
    Path | None,
    typer.Option(
        "--queries", exists=True, dir_okay=False, help='Instead, a TOML file of labs = "SELECT ..." and so on.'
    ),
]
ChangedColumn = Annotated[
    str | None,
    typer.Option("--changed-column", metavar="NAME", help="When a row last changed, if not like updated_at."),
]
LookBack = Annotated[
    int | None, typer.Option("--look-back", min=1, metavar="DAYS", help="The newest days to fetch again. Default: 30.")
]
Patience = Annotated[
    int | None, typer.Option("--timeout", min=1, metavar="SECONDS", help="How long it may be silent. Default: 600.")
]
_WHENCE = "Files, folders or zips; or a database's URL, whose password is in CKD_SOURCE_PASSWORD."
_LISTED = 10
_UNFINISHED = 3


def demo(
    patients: Annotated[int | None, typer.Option(min=100, metavar="N", help="How many. Default: 30,000.")] = None,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="The same seed gives the same patients.")] = 0,
    out: Annotated[Path | None, typer.Option(file_okay=False, help="Instead, write CSV files to this folder.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make synthetic patients, as the dataset demo."""
    from ckd_core.workflows.data.demo import PATIENTS, export_demo, make_demo

    patients = patients or PATIENTS
    with progress_bar() as progress:
        if out:
            export_demo(owner(), out, patients, seed, progress)
        else:
            make_demo(owner(), patients, seed, progress)
    result = {"patients": patients, "seed": seed, "dataset": None if out else "demo", "out": out}
    print_result(as_json, result, f"Simulated {patients:,} synthetic patients into {out or 'the dataset demo'}.")


def import_files(
    given: Annotated[list[str], typer.Argument(metavar="PATH|URL", help=_WHENCE)],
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
    schema: SchemaName = None,
    queries: QueriesFile = None,
    changed_column: ChangedColumn = None,
    look_back: LookBack = None,
    timeout: Patience = None,
    as_json: AsJson = False,
) -> None:
    """Import files, or a database's tables, as a dataset.

    It reports what was read, its quality, and what it can be used for. To add to a dataset, use ckd update.
    """
    from ckd_core.reports.data.quality_sections import review_json, review_lines
    from ckd_core.workflows import scripting
    from ckd_core.workflows.data.datasets import set_aside
    from ckd_core.workflows.data.quality import review_dataset
    from ckd_core.workflows.data.sources import DatabaseSource, import_from
    from ckd_core.workflows.data.typed_answers import typed_answers

    origin = _origin(given, schema, queries, changed_column, look_back, timeout)
    paths = [] if isinstance(origin, DatabaseSource) else origin
    if set_aside_file and any(set_aside_file.resolve().is_relative_to(path.resolve()) for path in paths):
        raise Refused(f"{set_aside_file} would be among the files being imported. Give --set-aside a file elsewhere.")
    answers = typed_answers(column, answer, outcome)
    given_day = complete_through.date() if complete_through else None
    with progress_bar() as progress:
        dataset = import_from(owner(), origin, name, answers, progress, given_day)
        progress(1, "Writing the report")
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
    if dataset.version == 1 and scripting.site_settings(owner()).default_dataset == dataset.name:
        print("\nAs the site's first dataset, it is what everyone's pages open on. ckd site can change that.")
    if set_aside_file:
        print(f"\nWhat was set aside is listed in {set_aside_file}.")
    elif count := report.rows_set_aside + report.values_set_aside:
        print("\nSET ASIDE")
        for listed in set_aside(owner(), dataset, limit=_LISTED).itertuples():
            what = f"the value of {listed.column}" if listed.column else "the row"
            print(f"{listed.file}, line {listed.line}: {what} was set aside. {listed.reason}.")
        if count > _LISTED:
            print(f"For all {count:,}, see the Datasets page or import with --set-aside FILE.csv.")


def update(
    name: Annotated[str, typer.Option(help="The name of a dataset that exists.")],
    given: Annotated[list[str] | None, typer.Argument(metavar="PATH|URL", help=_WHENCE)] = None,
    column: ColumnRoles = None,
    answer: Choices = None,
    complete_through: CompleteThrough = None,
    accept: Annotated[bool, typer.Option("--accept", help="Take an extract that was held as doubtful.")] = False,
    full: Annotated[bool, typer.Option("--full", help="Fetch all of the database's rows again.")] = False,
    schema: SchemaName = None,
    queries: QueriesFile = None,
    changed_column: ChangedColumn = None,
    look_back: LookBack = None,
    timeout: Patience = None,
    as_json: AsJson = False,
) -> None:
    """Add an extract to a dataset, rescore and raise alerts.

    It also mails any digests. Safe to run again. With no PATH, it fetches what is new in the dataset's
    database or, if it has none, only retries.
    Exit status 2: the extract was refused or held, and nothing was stored.
    Exit status 3: alerts or digests are left for the next run.
    """
    from ckd_core.access.datasets import complete_through as through
    from ckd_core.reports.data.quality import concerns
    from ckd_core.reports.data.quality_sections import review_json
    from ckd_core.reports.models.monitoring import data_verdict, outcome_verdict
    from ckd_core.workflows.data.quality import review_dataset
    from ckd_core.workflows.data.sources import update_from
    from ckd_core.workflows.data.typed_answers import typed_answers

    actor, given_day = owner(), complete_through.date() if complete_through else None
    origin = _origin(given, schema, queries, changed_column, look_back, timeout)
    with progress_bar() as progress:
        done = update_from(actor, origin, name, given_day, progress, typed_answers(column, answer), accept, full)
    dataset, digests = done.dataset, done.digests
    review, day = review_dataset(actor, dataset) if done.imported else None, through(actor, dataset)
    monitoring = [
        {
            "outcome": each.outcome,
            "model": each.model,
            "verdict": f"{data_verdict(each.checks)} {outcome_verdict(each.checks)}" if each.checks else each.why_not,
            "shifts": each.checks.alarms if each.checks else None,
            "miscalibrated": each.checks.miscalibrated if each.checks else None,
        }
        for each in done.monitoring
    ]
    if as_json:
        about = {"dataset": dataset.name, "version": dataset.version, "complete_through": day}
        imported = {**asdict(review.report), "quality": review_json(review)} if review else None
        results = {
            "digests": digests,
            "monitoring": monitoring,
            "alerts": done.alerts.raised,
            "alerts_closed": done.alerts.closed,
        }
        print_json({**about, "imported": done.imported, "import": imported, **results})
    else:
        if review:
            report = review.report
            print(f"Imported '{dataset.name}', version {dataset.version}: {report.patients:,} patients.")
            print(f"Rows: {report.rows_read:,} read, {report.rows_kept:,} kept, {report.rows_set_aside:,} set aside.")
            # Cron mails this, and a cell that was not understood may hold a name.
            print(*(report.unquoted_notes or ()), *concerns(review), sep="\n")
        else:
            print(f"Nothing new to import: '{dataset.name}' stays at version {dataset.version}.")
        for each in monitoring:
            print(f"Monitoring {each['model']}: {each['verdict']}")
        print(f"Alerts: {done.alerts.raised:,} raised, {done.alerts.closed:,} closed.")
        print(f"Digests sent: {digests.sent:,}." if digests else "No mail server is configured, so no digest was sent.")
        if digests and digests.without_address:
            print(f"No address in mail.toml for: {', '.join(digests.without_address)}.")
    if done.unfinished:
        print(*done.unfinished, "No alert is lost: the next run tries again.", sep="\n", file=sys.stderr)
        raise typer.Exit(_UNFINISHED)


def revert(
    dataset: DatasetName,
    to: Annotated[int, typer.Option(min=1, metavar="VERSION", help="The version to return to.")],
    reason: Annotated[str, typer.Option(help="Why. It is kept in the audit log.")] = "",
    as_json: AsJson = False,
) -> None:
    """Return a dataset to an earlier version.

    The alerts of the versions that are undone are withdrawn. Clinicians' marks are kept, and so is every version.
    """
    from ckd_core.workflows import scripting

    with progress_bar() as progress:
        done = scripting.revert(owner(), dataset, to, reason, progress)
    print_result(
        as_json,
        done,
        f"'{done.dataset}' is as it was at version {done.restores}. That is now version {done.version}.",
        f"Alerts: {done.alerts_withdrawn:,} withdrawn, {done.alerts_reopened:,} reopened.",
    )


def check(as_json: AsJson = False) -> None:
    """Look for damage in the workspace.

    It reads every stored file, and changes nothing. Exit status 2: something is damaged.
    """
    from ckd_core.workflows.site.backups import check_workspace

    with progress_bar() as progress:
        found = check_workspace(owner(), progress)
    if as_json:
        print_json({"whole": not found, "damage": found})
    elif not found:
        print("No damage was found.")
    if found:
        raise Refused("\n".join(map(str, found)))


def embed(
    dataset: DatasetName,
    out: OutFile,
    method: Annotated[
        MapMethod, typer.Option(help="Clusters that resamples agree on, or the paper's skip-gram and average linkage.")
    ] = MapMethod.CONSENSUS,
    as_json: AsJson = False,
) -> None:
    """Learn the disease map, and write it as CSV.

    Each diagnosis code has its cluster, position and vector. Cluster 0 holds the codes that are in no cluster.
    """
    from ckd_core.workflows import scripting
    from ckd_core.workflows.research.disease_maps import build_disease_map

    with scripting.turn_for_map(owner(), dataset, method), progress_bar() as progress:
        embedding = build_disease_map(owner(), dataset, progress, method=method)
    write_table(out, scripting.disease_map(embedding, dataset))
    clusters = embedding.clusters()
    count, loose = int(clusters.max()), int((clusters == 0).sum())
    if as_json:
        placed = {"codes": len(clusters), "clusters": count, "records": embedding.records, "codes_in_no_cluster": loose}
        left_out = {"codes_too_rare": embedding.codes_left_out, "codes_over_cap": embedding.codes_over_cap}
        print_json(placed | left_out | {"method": method})
        return
    print(f"Wrote {len(clusters):,} codes in {count} clusters to {out}.")
    if loose:
        print(f"In no cluster, and written as cluster 0: {loose:,} codes.")
    print(f"Too rare to place: {embedding.codes_left_out:,} codes.")
    if embedding.codes_over_cap:
        print(f"Left out because a map holds only the {len(clusters):,} commonest: {embedding.codes_over_cap:,} codes.")


def _origin(
    given: list[str] | None,
    schema: str | None,
    queries: Path | None,
    changed_column: str | None,
    look_back: int | None,
    timeout: int | None,
) -> "DataOrigin":
    from ckd_core.workflows.data.sources import DatabaseSource, origin_of, read_queries

    named = read_queries(queries.read_text("utf-8-sig", "replace")) if queries else None
    return origin_of(given or [], DatabaseSource(None, schema, named, changed_column, look_back, timeout))
