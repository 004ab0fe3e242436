"""The commands that run a study on dated records."""

from pathlib import Path
from typing import Annotated

import typer

from ckd_core.cli.options import AsJson, DatasetName, EngineChoice, EngineName, Master, OutFile
from ckd_core.cli.terminal import owner, print_json, write_out, write_table
from ckd_core.errors import Refused
from ckd_core.progress import progress_bar

STUDIES = (
    "A TOML file, or a preset: kidney-failure, population-onset, temporal-onset, claims-kidney-failure, "
    "egfr-thresholds or disease-embedding."
)
StudyName = Annotated[str, typer.Option("--study", help=STUDIES)]
ArmName = Annotated[
    str | None, typer.Option("--arm", help="A variant that the study names, such as as-published or codes-only.")
]


def cohort(
    dataset: DatasetName,
    study: StudyName,
    out: OutFile,
    arm: ArmName = None,
    engine: EngineName = EngineChoice.DUCKDB,
    master: Master = None,
    as_json: AsJson = False,
) -> None:
    """Write a study's cohort as CSV.

    It says who is eligible, from when, and what became of them.
    """
    from ckd_core.reports.models.runs import cohort_in_brief
    from ckd_core.reports.wording import SYNTHETIC
    from ckd_core.studies.files import load_study
    from ckd_core.workflows import scripting

    _spare_the_study(study, out)
    actor = owner(engine, master)
    loaded = load_study(study, arm)
    with progress_bar() as progress:
        sample = scripting.eligible(actor, dataset, loaded, progress)
        listed = scripting.cohort(actor, sample)
        write_table(out, listed, progress)
    notes, synthetic = sample.source.departures(loaded), sample.source.dataset.synthetic
    table = listed.rows
    if as_json:
        events = {
            h.key: int((table["event"] & (table["followup_days"] <= h.days)).sum()) for h in sample.study.horizons
        }
        about = {"patients": len(table), "index_date": sample.study.index.date, "notes": notes, "synthetic": synthetic}
        print_json({**about, "events": events, "attrition": sample.members.attrition})
        return
    for later, step in enumerate(sample.members.attrition):
        print(f"{step.remaining:>11,}  {step.rule}" + (f": {step.removed:,} removed" if later else ""))
    notes += [SYNTHETIC] if synthetic else []
    print(cohort_in_brief(sample.members, sample.study.horizons), *notes, f"Wrote {out}.", sep="\n")


def study(
    dataset: DatasetName,
    study: StudyName,
    out: OutFile,
    arm: ArmName = None,
    name: Annotated[str | None, typer.Option(help="The name to keep its models under. Default: DATASET-STUDY.")] = None,
    engine: EngineName = EngineChoice.DUCKDB,
    master: Master = None,
    as_json: AsJson = False,
) -> None:
    """Run a study, and write it up as an HTML report.

    The report is one self-contained file. Neither it nor --json shows a count of 1 to 10 patients.
    """
    from ckd_core.cli.results import run_json
    from ckd_core.reports.document import as_json as report_json
    from ckd_core.reports.document import as_text
    from ckd_core.reports.wording import SYNTHETIC
    from ckd_core.scoring.catalogue import card_of
    from ckd_core.studies.files import load_study
    from ckd_core.workflows.data.names import run_name
    from ckd_core.workflows.jobs.waiting import in_turn
    from ckd_core.workflows.models.training import TrainingRequest
    from ckd_core.workflows.research import reporting

    _spare_the_study(study, out)
    loaded = load_study(study, arm)
    request = TrainingRequest(dataset, name or run_name(dataset, loaded.name), study=loaded)
    actor = owner(engine, master)
    with in_turn(actor, dataset), progress_bar() as progress:
        view = reporting.run_study(actor, request, progress, site_units=False)
        write_out(out, reporting.report_html(view), f"The report of {loaded.name}", dataset)
    assert view.model.run
    if as_json:
        run = run_json(view.model.run, card_of(view.model.run), exported=True)
        print_json({"study": loaded.name, **run, "report": report_json(reporting.exported_report(view))})
    else:
        print(card_of(view.model.run).comparison.reason, end="\n\n")
        print(as_text(reporting.exported_calibration(view)), end="\n\n")
        if view.dataset.synthetic:
            print(SYNTHETIC)
        print(f"Wrote {out}, and kept the models as '{view.model.run.name}'.")


def _spare_the_study(study: str, out: Path) -> None:
    if out.exists() and Path(study).is_file() and out.samefile(study):
        raise Refused(f"{out} is the study's own file, so it is not replaced. Give --out another name.")
