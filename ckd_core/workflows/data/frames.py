"""Users' own DataFrames: as files to import, or as patients for the published equations."""

from collections.abc import Mapping
from datetime import date

import pandas as pd

from ckd_core.access.actors import Actor
from ckd_core.clinical.kfre import EQUATIONS, HORIZON_MONTHS
from ckd_core.errors import Refused
from ckd_core.ingest import frames
from ckd_core.ingest.proposal import Answers
from ckd_core.progress import Progress
from ckd_core.studies.horizons import Horizon
from ckd_core.workflows.data.importing import Upload, import_dataset, write_uploads
from ckd_core.workspace.shelf import Artefact


def import_frames(
    actor: Actor,
    tables: Mapping[str, pd.DataFrame],
    name: str,
    answers: Answers,
    progress: Progress,
    complete_through: date | None,
) -> Artefact:
    """Each is read as a file of that name would be. The files never leave the workspace."""
    uploads = [Upload(f"{table}.parquet", frames.as_parquet(table, frame)) for table, frame in tables.items()]
    with actor.workspace.temporary_folder() as folder:
        return import_dataset(actor, write_uploads(uploads, folder), name, answers, progress, complete_through)


def kfre_risks(patients: pd.DataFrame, region: str, variables: int) -> pd.DataFrame:
    if (equation := EQUATIONS.get(f"kfre-{variables}-{region}")) is None:
        forms = ", ".join(f"{each.region} ({len(each.inputs)})" for each in EQUATIONS.values())
        raise Refused(f"There is no {variables}-variable KFRE for '{region}'. Choose from: {forms}.")
    inputs = frames.equation_inputs(patients, equation.inputs)
    risks = {f"risk_{Horizon(months).key}": equation.risk(inputs, months) for months in HORIZON_MONTHS}
    return pd.DataFrame({**risks, "not_scored_reason": equation.why_not(inputs).to_numpy()}, patients.index)
