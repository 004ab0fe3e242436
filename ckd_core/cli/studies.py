"""The commands that run a study on dated records."""

from typing import Annotated

import typer

from ckd_core.cli.engines import Engine, EngineName, Master, owner_on
from ckd_core.cli.terminal import AsJson, DatasetName, OutFile, print_json, progress_bar, write_out

StudyName = Annotated[str, typer.Option("--study", help="A preset, such as population-onset, or a TOML file.")]
ArmName = Annotated[str | None, typer.Option("--arm", help="One of the study's arms.")]


def cohort(
    dataset: DatasetName,
    study: StudyName,
    out: OutFile,
    arm: ArmName = None,
    engine: EngineName = Engine.DUCKDB,
    master: Master = None,
    as_json: AsJson = False,
) -> None:
    """Write who is eligible for a study, from when, and what became of them."""
    from ckd_core.reports.run_sections import cohort_in_brief
    from ckd_core.reports.spreadsheet import csv_bytes
    from ckd_core.studies.files import load_study
    from ckd_core.workflows.cohorts import cohort_table, study_cohort

    actor = owner_on(engine, master)
    sample = study_cohort(actor, dataset, load_study(study, arm))
    table = cohort_table(actor, sample)
    write_out(out, csv_bytes(table), f"The cohort of {sample.study.name}", dataset)
    if as_json:
        events = {
            h.key: int((table["event"] & (table["followup_days"] <= h.days)).sum()) for h in sample.study.horizons
        }
        print_json(
            {
                "patients": len(table),
                "index_date": sample.study.index.date,
                "events": events,
                "attrition": sample.members.attrition,
            }
        )
        return
    for step in sample.members.attrition:
        print(
            f"{step.remaining:>11,}  {step.rule}"
            + f": {step.removed:,} removed" * (step is not sample.members.attrition[0])
        )
    print(cohort_in_brief(sample.members, sample.study.horizons))


def study(
    dataset: DatasetName,
    study: StudyName,
    out: OutFile,
    arm: ArmName = None,
    name: Annotated[str | None, typer.Option(help="The name to keep its models under. Default: DATASET-STUDY.")] = None,
    engine: EngineName = Engine.DUCKDB,
    master: Master = None,
    as_json: AsJson = False,
) -> None:
    """Run a study's whole experiment, and write it up as one self-contained HTML report."""
    from ckd_core.cli.results import run_json
    from ckd_core.reports.document import as_json as report_json
    from ckd_core.studies.files import load_study
    from ckd_core.workflows import reporting
    from ckd_core.workflows.catalogue import card_of
    from ckd_core.workflows.names import run_name
    from ckd_core.workflows.training import TrainingRequest

    loaded = load_study(study, arm)
    with progress_bar() as progress:
        view = reporting.run_study(
            owner_on(engine, master),
            TrainingRequest(dataset, name or run_name(dataset, loaded.name), study=loaded),
            progress,
        )
    write_out(out, reporting.report_html(view), f"The report of {loaded.name}", dataset)
    report = reporting.exported_report(view)
    assert view.model.run
    if as_json:
        print_json(
            {"study": loaded.name, **run_json(view.model.run, card_of(view.model.run)), "report": report_json(report)}
        )
    else:
        print(card_of(view.model.run).comparison.reason)
        print(f"Wrote {out}, and kept the models as '{view.model.run.name}'.")
