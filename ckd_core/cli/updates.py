"""The command that takes in next month's extract."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from ckd_core.cli.data import Choices, ColumnRoles, CompleteThrough, given_answers
from ckd_core.cli.terminal import AsJson, print_json
from ckd_core.progress import progress_bar

UNFINISHED = 3


def update(
    name: Annotated[str, typer.Option(help="The dataset's name.")],
    paths: Annotated[
        list[Path] | None, typer.Argument(exists=True, metavar="PATH", help="Files, folders or zips.")
    ] = None,
    column: ColumnRoles = None,
    answer: Choices = None,
    complete_through: CompleteThrough = None,
    as_json: AsJson = False,
) -> None:
    """Add an extract to a dataset, rescore and raise alerts.

    It also mails any digests. Safe to run again. With no PATH, it only retries.
    Exit status 3: alerts or digests are left for the next run.
    """
    from ckd_core.access.actors import owner
    from ckd_core.access.datasets import complete_through as through
    from ckd_core.reports.data.quality import concerns
    from ckd_core.reports.data.quality_sections import review_json
    from ckd_core.reports.models.monitoring import data_verdict, outcome_verdict
    from ckd_core.workflows.data.quality import review_dataset
    from ckd_core.workflows.data.updates import update_dataset

    actor, given_day = owner(), complete_through.date() if complete_through else None
    with progress_bar() as progress:
        done = update_dataset(actor, paths or [], name, given_day, progress, given_answers(column, answer))
    dataset, digests = done.dataset, done.digests
    review, day = review_dataset(actor, dataset) if done.imported else None, through(actor, dataset)
    monitoring = [
        {
            "outcome": each.outcome,
            "model": each.model,
            "verdict": f"{data_verdict(each.checks)} {outcome_verdict(each.checks)}" if each.checks else each.why_not,
            "shifts": [asdict(shift) for shift in each.checks.alarms] if each.checks else None,
            "miscalibrated": each.checks.miscalibrated if each.checks else None,
        }
        for each in done.monitoring
    ]
    if as_json:
        about = {"dataset": dataset.name, "version": dataset.version, "complete_through": day}
        results = {
            "alerts": asdict(done.alerts),
            "digests": asdict(digests) if digests else None,
            "monitoring": monitoring,
        }
        report_json = {**asdict(review.report), "quality": review_json(review)} if review else None
        print_json({**about, "imported": done.imported, "import": report_json, **results})
    else:
        if review:
            report = review.report
            print(f"Imported '{dataset.name}', version {dataset.version}: {report.patients:,} patients.")
            print(f"Rows: {report.rows_read:,} read, {report.rows_kept:,} kept, {report.rows_set_aside:,} set aside.")
            print(*report.notes, *concerns(review), sep="\n")
        else:
            print(f"Nothing new to import: '{dataset.name}' stays at version {dataset.version}.")
        for each in monitoring:
            print(f"Monitoring {each['model']}: {each['verdict']}")
        print(f"Alerts: {done.alerts.raised:,} raised, {done.alerts.closed:,} closed.")
        print(f"Digests sent: {digests.sent:,}." if digests else "No mail server is configured, so no digest was sent.")
        if digests and digests.without_address:
            print(f"No address in mail.toml for: {', '.join(digests.without_address)}.")
    if failures := [*filter(None, [done.alerts.why_not]), *(digests.failures if digests else ())]:
        print(*failures, "No alert is lost: the next run tries again.", sep="\n", file=sys.stderr)
        raise typer.Exit(UNFINISHED)
