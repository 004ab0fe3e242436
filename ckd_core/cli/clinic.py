"""Commands for the clinic's own work."""

import sys

from ckd_core.cli.options import AsJson, DatasetName, EngineChoice, EngineName, Master, OutFile
from ckd_core.cli.terminal import owner, print_result, write_table
from ckd_core.progress import progress_bar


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
    listed, source = scripting.worklist(clinic), clinic.care.source
    write_table(out, listed)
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
        f"{data_age(source.common_day, source.imported_on, clinic.is_history)[0]} {NOT_THE_LABORATORY}",
        SYNTHETIC if clinic.dataset.synthetic else "",
    ]
    print_result(as_json, result | {"model": model and model.name, "region": clinic.care.region}, *filter(None, lines))
    for status in service_statuses(clinic.actor, clinic.dataset):
        if status.damage:
            print(f"There are no risks of {status.outcome}. {status.damage}", file=sys.stderr)
