"""Before uploaded files are taken: their first patients as they would be understood, beside the files' own rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ckd_core.access import datasets
from ckd_core.access.actors import Action, Actor, Permission
from ckd_core.care.findings import Findings
from ckd_core.cohorts.cohort import baseline_cohort
from ckd_core.ingest.first_rows import PATIENTS, first_rows
from ckd_core.ingest.proposal import Answers, Proposal
from ckd_core.records.dataset import Shape
from ckd_core.reports.data.first_patients import understood_table
from ckd_core.scoring.care import open_clinic
from ckd_core.workflows.data import importing
from ckd_core.workflows.data.importing import Upload
from ckd_core.workspace.cohorts import as_frame
from ckd_core.workspace.shelf import Artefact

QUICK_BYTES = 20_000_000
"""The files are imported on trial, which takes as long as the import. Above this size the user asks for it."""


@dataclass(frozen=True, eq=False)
class FirstPatients:
    understood: pd.DataFrame
    written: dict[str, pd.DataFrame]
    """By file name, the rows about those patients."""


def may_see_first_patients(actor: Actor, proposal: Proposal, onto: Artefact | None) -> bool:
    """Whoever holds the files knows what is in them, but not what a dataset already has on those patients."""
    return proposal.shape is not Shape.DISCHARGES and (onto is None or datasets.sees_everyone(actor))


def first_patients(
    actor: Actor, uploads: Sequence[Upload], name: str, answers: Answers, proposal: Proposal, onto: Artefact | None
) -> FirstPatients:
    """Nothing is stored. `proposal` is that of these files and answers, with nothing left to settle."""
    actor.require(Permission.IMPORT)
    if not may_see_first_patients(actor, proposal, onto):
        actor.refuse(Permission.SEE_PATIENTS.value, "Only a clinician who sees every clinic can see these patients.")
    with actor.workspace.temporary_folder() as folder:
        paths = importing.write_uploads(uploads, folder)
        written = first_rows(paths, replace(answers, kept=proposal.kept), proposal, folder)
        with importing.trial(actor, paths, name, answers, onto) as trial:
            care, files = open_clinic(actor, trial.version).care, datasets.open_dataset(actor, trial.version)
            state, outcome = care.state, files.contents.outcome
            rows = pd.Index(np.asarray(state["patient_id"])).get_indexer(pd.Index(written.ids))
            rows = rows[rows >= 0] if (rows >= 0).any() else np.arange(min(PATIENTS, len(state)))
            past = baseline_cohort(files).follow_up if outcome else None
            patients = Findings(as_frame(state, rows), care.region)
            if onto:
                actor.record_list(Action.LIST, "First patients of an upload", onto.name, patients.facts["patient_id"])
            return FirstPatients(understood_table(patients, outcome, past[rows] if past else None), written.tables)
