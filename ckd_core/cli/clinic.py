"""Commands for the clinic's own work: the worklist, letters and the quality of care."""

import sys
from typing import Annotated

import typer

from ckd_core.cli.options import AsJson, DatasetName, EngineChoice, EngineName, Master, OutFile
from ckd_core.cli.terminal import owner, print_result, write_table
from ckd_core.progress import progress_bar
from ckd_core.reports.letters.wording import MOST_LETTERS, LetterKind

_IDS_SHOWN = 20


def worklist(
    dataset: DatasetName,
    out: OutFile,
    engine: EngineName = EngineChoice.DUCKDB,
    master: Master = None,
    as_json: AsJson = False,
) -> None:
    """Write every living patient as CSV, most urgent first.

    Each has their next action, and their risk of kidney failure by the model in service.
    """
    from ckd_core.care.rules import Urgency
    from ckd_core.reports.clinic.worklist import NO_REGION, NOT_THE_LABORATORY, data_age
    from ckd_core.reports.wording import SYNTHETIC
    from ckd_core.scoring.in_service import service_statuses
    from ckd_core.workflows import scripting

    with progress_bar() as progress:
        clinic = scripting.todays_clinic(owner(engine, master), dataset, progress)
        listed, source = scripting.worklist(clinic, progress), clinic.care.source
        write_table(out, listed, progress)
    counts = {each.word: int((listed.rows["urgency"] == each.word).sum()) for each in reversed(Urgency)}
    model = clinic.view.model if clinic.view else None
    result = {
        "dataset": clinic.dataset.name,
        "patients": len(listed.rows),
        "urgency": counts,
        "as_of": source.common_day,
    }
    lines = [
        f"Listed {len(listed.rows):,} patients, into {out}.",
        ", ".join(f"{word}: {count:,}" for word, count in counts.items()).capitalize() + ".",
        f"Risks are by {model.label}." if model else "No model in service gives a risk of kidney failure.",
        "" if clinic.care.region else f"{NO_REGION} Set it with: ckd site --region REGION",
        f"{data_age(source.last_record_day, source.imported_on, clinic.is_history)[0]} {NOT_THE_LABORATORY}",
        SYNTHETIC if clinic.dataset.synthetic else "",
    ]
    print_result(as_json, result | {"model": model and model.name, "region": clinic.care.region}, *filter(None, lines))
    for status in service_statuses(clinic.actor, clinic.dataset):
        if status.damage:
            print(f"There are no risks of {status.outcome}. {status.damage}", file=sys.stderr)


def letters(
    dataset: DatasetName,
    kind: Annotated[LetterKind, typer.Option(help="To a kidney clinic, the patient's own doctor, or the patient.")],
    out: OutFile,
    patient: Annotated[list[str] | None, typer.Option(metavar="ID", help="Only this patient. Repeatable.")] = None,
    clinic: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this practice. Repeatable.")] = None,
    provider: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this doctor's. Repeatable.")] = None,
    urgency: Annotated[
        list[str] | None, typer.Option(metavar="WHEN", help="Only today, soon, routine or none. Repeatable.")
    ] = None,
    first: Annotated[
        int | None, typer.Option(metavar="N", help=f"Only the first N letters. A file holds up to {MOST_LETTERS:,}.")
    ] = None,
    skip: Annotated[int, typer.Option(metavar="N", help="Pass over the first N letters.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Write letters as one Word file (.docx), most urgent first.

    Each patient who is due this kind of letter gets one. The rest are listed, with the reason.
    """
    from ckd_core.ingest.cells import counted, first_few
    from ckd_core.reports.wording import SYNTHETIC
    from ckd_core.workflows import scripting
    from ckd_core.workflows.clinic.letters import LetterChoice

    choice = LetterChoice(
        tuple(patient or ()), tuple(clinic or ()), tuple(provider or ()), tuple(urgency or ()), first, skip
    )
    with progress_bar() as progress:
        done = scripting.letters(owner(), dataset, kind.value, choice, out, progress)
    lines = [f"Wrote {counted(len(done.patients), 'letter')}, into {out}. Read each before it is sent."]
    if done.needs_care_today:
        lines.append(f"Needing care today, so telephone: {first_few(done.needs_care_today, _IDS_SHOWN)}.")
    for reason, ids in done.left_out.groupby("reason", sort=False)["patient_id"]:
        named = f" Ids: {', '.join(ids)}." if len(ids) <= _IDS_SHOWN else " --json lists them."
        lines.append(f"{len(ids):,} left out. {reason}.{named}")
    result = vars(done) | {"letters": len(done.patients), "left_out": done.left_out.to_dict("records")}
    print_result(as_json, result, *lines, *([SYNTHETIC] if done.synthetic else []))


def quality(
    dataset: DatasetName,
    out: OutFile,
    engine: EngineName = EngineChoice.DUCKDB,
    master: Master = None,
    as_json: AsJson = False,
) -> None:
    """Write each measure of the quality of care as CSV, by practice and quarter.

    The last period ends on the newest day on record. Counts are exact.
    """
    from ckd_core.reports.population.quality import MODELLED_ON, summary_line
    from ckd_core.reports.wording import SYNTHETIC
    from ckd_core.workflows import scripting
    from ckd_core.workflows.population import care_quality

    actor = owner(engine, master)
    with progress_bar() as progress:
        measured = scripting.care_quality(actor, dataset, progress)
        table, results = care_quality.quality_table(actor, measured), care_quality.results(measured)
        write_table(out, table, progress)
    synthetic = measured.source.dataset.synthetic
    result = {
        "dataset": table.dataset,
        "as_of": measured.day,
        "region": measured.region,
        "synthetic": synthetic,
        "rows": len(table.rows),
        "measures": {
            each.measure.name: {
                "numerator": None if each.why_not else each.numerator,
                "denominator": None if each.why_not else each.denominator,
                "modelled_on": each.measure.modelled_on,
                "not_measured": each.why_not,
            }
            for each in results
        },
    }
    lines = [f"Wrote {len(table.rows):,} rows, into {out}.", care_quality.period(measured), *map(summary_line, results)]
    print_result(as_json, result, *lines, MODELLED_ON, *([SYNTHETIC] if synthetic else []))
