"""Before uploaded files are taken: which dataset they seem to update, and what they would do to its patients."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from ckd_core.access import datasets, site
from ckd_core.access.actors import Action, Actor, Permission
from ckd_core.errors import Refused
from ckd_core.ingest.cells import plain
from ckd_core.ingest.extracts import extract_of
from ckd_core.ingest.proposal import NO_ANSWERS, Answers
from ckd_core.progress import Progress, portion, silent
from ckd_core.records.dataset import Dataset, Shape
from ckd_core.records.identity import real_ids
from ckd_core.reports.clinic.worklist import listed_patients
from ckd_core.scoring.care import Clinic, open_clinic
from ckd_core.scoring.changes import rows_in
from ckd_core.scoring.listing import Ranking
from ckd_core.scoring.preparing import prepare_clinic
from ckd_core.statistics.arrays import BoolArray
from ckd_core.tiers.policy import percent
from ckd_core.workflows.clinic import alerts
from ckd_core.workflows.clinic.worklist import model_reasons
from ckd_core.workflows.data import importing
from ckd_core.workflows.data.importing import Upload
from ckd_core.workflows.data.lineage import changes_nothing
from ckd_core.workspace.cohorts import as_frame
from ckd_core.workspace.shelf import Artefact

_MOST_LISTED = 200
_MOST_TRIED = 5
_SAME_COLUMNS = 0.7
_SAME_PATIENTS, _SURELY_THE_SAME = 0.5, 0.95
# Two clinics may both number their patients from 1.
_MOST_YEARS_APART = 5


class Movement(Enum):
    NEW = "New"
    LEFT = "Left the list"
    WORSE = "Worse"
    UNSCORED = "Lost their score"


@dataclass(frozen=True, eq=False)
class Preview:
    """What some files would do to a dataset. Its patients are for `patients_in` to give out."""

    dataset: Artefact
    unchanged: bool = False
    """The dataset has all that these files hold."""
    doubts: tuple[str, ...] = ()
    """Why they are taken only if the user insists."""
    shared: float | None = None
    """The share of the smaller list's patients who are in both. None where there are no ids to go by."""
    counts: dict[Movement, int] = field(default_factory=dict)
    """Of every clinic. Empty where there are no ids to go by."""
    _patients: dict[Movement, pd.DataFrame] = field(default_factory=dict)


@dataclass(frozen=True)
class Recognition:
    """`updates` is the dataset that the files are offered as an update of, and `name` is free for a new one."""

    name: str
    updates: Artefact | None = None
    preview: Preview | None = None
    """Of that update, unless the files raise a question first."""
    resembles: tuple[str, ...] = ()
    """The datasets with the same columns or name, if the files update none."""


def updatable(actor: Actor) -> list[str]:
    """The names of the datasets to which the actor may give a new version."""
    return [each.name for each in _uploaded(actor)] if actor.may(Permission.MANAGE_DATA) else []


def recognise(actor: Actor, uploads: Sequence[Upload], progress: Progress = silent) -> Recognition:
    """Columns only make a dataset a candidate. It must also share the files' patients or, without ids, their name."""
    actor.require(Permission.IMPORT)
    name, found = importing.suggested_name(uploads), list[tuple[float, Artefact, Preview | None]]()
    with actor.workspace.temporary_folder() as folder:
        paths = importing.write_uploads(uploads, folder)
        progress(0, "Reading the columns")
        alike = _alike(actor, paths, name)
        tried = alike[:_MOST_TRIED] if actor.may(Permission.MANAGE_DATA) else []
        for place, dataset in enumerate(tried):
            part = portion(progress, 0.1 + 0.9 * place / len(tried), 0.1 + 0.9 * (place + 1) / len(tried))
            try:
                seen = _preview(actor, paths, dataset, NO_ANSWERS, importing.extendable(actor, dataset.name), part)
            except Refused:
                # Once its questions are answered, the preview says whether the patients are others.
                found.append((_SAME_PATIENTS if dataset.name == name or len(alike) == 1 else 0, dataset, None))
                continue
            unnamed = _SAME_PATIENTS if dataset.name == name else 0
            found.append((1 if seen.unchanged else unnamed if seen.shared is None else seen.shared, dataset, seen))
            if found[-1][0] >= _SURELY_THE_SAME:
                break
    best = max(found, key=lambda each: each[0], default=None)
    if best and best[0] >= _SAME_PATIENTS:
        return Recognition(_free_name(actor, name), best[1], best[2])
    return Recognition(_free_name(actor, name), resembles=tuple(each.name for each in alike))


def preview(
    actor: Actor,
    uploads: Sequence[Upload],
    dataset: Artefact,
    answers: Answers = NO_ANSWERS,
    onto: Artefact | None = None,
    progress: Progress = silent,
) -> Preview:
    """Nothing is stored. Without `onto`, the files would be the whole of the dataset's next version."""
    actor.require(Permission.MANAGE_DATA)
    with actor.workspace.temporary_folder() as folder:
        return _preview(actor, importing.write_uploads(uploads, folder), dataset, answers, onto, progress)


def patients_in(actor: Actor, seen: Preview, movement: Movement) -> pd.DataFrame:
    """`patient_id, name, clinic, urgency, what`, for the most urgent 200 whom the actor may see."""
    clinics, table = actor.require(Permission.SEE_PATIENTS).clinics, seen._patients[movement]
    seen.dataset.require_stored()
    shown = table if clinics is None else table[datasets.in_clinics(table, clinics)]
    if len(shown):
        actor.record_list(Action.LIST, "Preview of an update", seen.dataset.name, shown["patient_id"])
    return shown


def _uploaded(actor: Actor) -> list[Artefact]:
    return [each for each in datasets.list_datasets(actor) if not each.synthetic]


def _free_name(actor: Actor, name: str) -> str:
    names = (name if number == 1 else f"{name} {number}" for number in count(1))
    return next(each for each in names if not actor.workspace.datasets.versions(each))


def _alike(actor: Actor, paths: Sequence[Path], name: str) -> list[Artefact]:
    """The likeliest first: the dataset of that name, the site's default, and then the newest."""
    known, default, found = _uploaded(actor), site.default_dataset(actor), []
    headers = _headers(actor, paths) if known else set()
    for dataset in known:
        # A damaged dataset must not stand in the way of every upload.
        with suppress(Refused):
            if dataset.name == name or _has_columns(actor, dataset, headers):
                found.append(dataset)
    return sorted(found, key=lambda each: (each.name != name, each != default))


def _headers(actor: Actor, paths: Sequence[Path]) -> set[str]:
    """Some tables can be read only as an addition to records. Empty if the files cannot be read at all."""
    for name in ("", *updatable(actor)):
        with suppress(Refused):
            if (onto := importing.extendable(actor, name)) or not name:
                return {plain(each.header) for each in importing.draft(actor, paths, onto=onto).proposal.columns}
    return set()


def _has_columns(actor: Actor, dataset: Artefact, headers: set[str]) -> bool:
    """A table may gain or lose a few. An extract of records may have only some of the tables of earlier ones."""
    dated = datasets.contents(actor, dataset).shape is Shape.RECORDS
    versions = datasets.lineage(actor, dataset) if dated else [dataset]
    reports = (datasets.import_report(actor, each) for each in versions if not each.damage())
    own = {plain(column.header) for report in reports for column in report.columns}
    return bool(headers) and len(headers & own) >= _SAME_COLUMNS * max(len(headers), 0 if dated else len(own))


def _preview(
    actor: Actor, paths: Sequence[Path], dataset: Artefact, answers: Answers, onto: Artefact | None, progress: Progress
) -> Preview:
    damaged = bool(dataset.damage())
    if not damaged and importing.has_already(actor, paths, dataset, answers, onto):
        return Preview(dataset, unchanged=True)
    progress(0, f"Trying the files on '{dataset.name}'")
    with importing.trial(actor, paths, dataset.name, answers, onto) as trial:
        if not trial.doubts and changes_nothing(datasets.open_dataset(actor, trial.version), dataset):
            return Preview(dataset, unchanged=True)
        if damaged or not all(real_ids(datasets.open_dataset(actor, each)).any() for each in (dataset, trial.version)):
            return Preview(dataset, doubts=trial.doubts)
        then, now = open_clinic(actor, dataset), open_clinic(actor, trial.version)
        prepare_clinic(then, portion(progress, 0.4, 0.5))
        prepare_clinic(now, portion(progress, 0.5, 0.8))
        progress(0.8, "Comparing the patients")
        shared, doubts = _shared(then, now, added=onto is not None), trial.doubts
        if shared < _SAME_PATIENTS and not (doubts or onto):
            doubts = (f"These seem to be other patients: {shared:.0%} match those of '{dataset.name}'.",)
        counts, patients = _movements(then, now)
        return Preview(dataset, False, doubts, shared, counts, patients)


def _shared(then: Clinic, now: Clinic, added: bool) -> float:
    """Ids that have only lost their leading zeros still mark the files as this dataset's, to be held as such."""
    columns = ["patient_id", "age", "male", "real_id"]
    before, after = (as_frame(each.care.state, columns=columns).reindex(columns=columns) for each in (then, now))
    if added and (extract := extract_of(Dataset(now.dataset.folder))):
        if not extract.patients["listed"].any():
            # Results without their patients make no dataset of their own.
            return max(_SAME_PATIENTS, float(extract.patients["known"].mean()))
        after = after[after["patient_id"].isin(extract.patients["patient_id"])]
    before, after = (
        table[table["real_id"]].assign(patient_id=table["patient_id"].str.lstrip("0")).drop_duplicates("patient_id")
        for table in (before, after)
    )
    both = before.merge(after, on="patient_id")
    others = ((both["age_x"] - both["age_y"]).abs() > _MOST_YEARS_APART) | (both["male_x"] + both["male_y"] == 1)
    return float((~others).sum() / max(min(len(before), len(after)), 1))


def _movements(then: Clinic, now: Clinic) -> tuple[dict[Movement, int], dict[Movement, pd.DataFrame]]:
    """The worse are those who would get an alert. Whoever has died has left."""
    earlier, later = rows_in(now.care.state, then.care.state), rows_in(then.care.state, now.care.state)
    was_listed, is_listed = (each.care.column("real_id") & ~each.care.column("died") for each in (then, now))
    stays, was_risk = (
        is_listed & np.append(was_listed, False)[earlier],
        np.append(Ranking.of(then).risk, np.nan)[earlier],
    )
    told = {each.patient_id: each for each in alerts.foreseen(now.actor, then.dataset, now.dataset)}
    members = {
        Movement.NEW: is_listed & ~stays,
        Movement.LEFT: was_listed & ~np.append(is_listed, False)[later],
        Movement.WORSE: stays & pd.Index(now.care.column("patient_id")).isin(told),
        Movement.UNSCORED: stays & ~np.isnan(was_risk) & np.isnan(Ranking.of(now).risk),
    }
    counts = {movement: int(np.count_nonzero(each)) for movement, each in members.items()}
    if not now.actor.may(Permission.SEE_PATIENTS):
        return counts, {}
    new, left, worse, unscored = (
        _first(then if movement is Movement.LEFT else now, each) for movement, each in members.items()
    )
    news, still_open = (
        worse["patient_id"].map(told),
        left["next_action"].map(lambda text: text and f" Still open: {text}"),
    )
    tables = (
        new.assign(what=new["next_action"]),
        left.assign(what=np.where(later[left.index] < 0, "Not in these files.", "Recorded as dead.") + still_open),
        worse.assign(what=news.map(alerts.in_words), urgency=news.map(lambda each: each.urgency or "")),
        unscored.assign(
            what=[f"{why}. The risk was {percent(was_risk[row])}" for row, why in unscored["not_scored_reason"].items()]
        ),
    )
    columns = ["patient_id", "name", "clinic", "urgency", "what"]
    return counts, {movement: table.reindex(columns=columns) for movement, table in zip(members, tables, strict=True)}


def _first(clinic: Clinic, members: BoolArray) -> pd.DataFrame:
    """Of those whom the actor may see, in the worklist's order and words."""
    ranking, care = Ranking.of(clinic), clinic.care
    rows = clinic.patients.among(ranking.rows()[members[ranking.rows()]])[:_MOST_LISTED]
    return listed_patients(
        care.findings(rows), care.opened(rows), ranking.risk[rows], model_reasons(clinic, rows), None
    )
