"""Bring files or DataFrames in as a dataset, with what the user has said about that dataset's columns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path, PureWindowsPath
from typing import TypeVar

import pandas as pd
from filelock import BaseFileLock, FileLock

from ckd_core import disk
from ckd_core.access import datasets, site
from ckd_core.access.actors import Action, Actor, Permission
from ckd_core.clinical.kfre import EQUATIONS, HORIZON_MONTHS
from ckd_core.errors import Damaged, Refused
from ckd_core.ingest import frames, importing
from ckd_core.ingest.doubts.extract import doubts_about
from ckd_core.ingest.files.clutter import has_other_suffix, is_document
from ckd_core.ingest.proposal import NO_ANSWERS, ROLE, Answers, KeptAnswers, Proposal, changed_answers
from ckd_core.ingest.report import read_answers
from ckd_core.ingest.site_codes import rereading
from ckd_core.ingest.site_codes.meanings import codes_in, with_codes
from ckd_core.progress import Progress, portion, silent
from ckd_core.records.dataset import Dataset, Shape
from ckd_core.scoring.preparing import prepare_import
from ckd_core.studies.horizons import Horizon
from ckd_core.workflows.data import holds
from ckd_core.workflows.data.datasets import check_complete_through
from ckd_core.workflows.data.lineage import (
    copy_extracts,
    fingerprint,
    is_repeat,
    size_in_bytes,
    why_unwanted,
    write_extracts,
)
from ckd_core.workflows.data.names import checked_name
from ckd_core.workspace import settings, site_codes
from ckd_core.workspace.cache import forget_deleted, forget_versions
from ckd_core.workspace.compaction import require_rows
from ckd_core.workspace.inputs import remember_inputs
from ckd_core.workspace.shelf import Artefact, Shelf

_Read = TypeVar("_Read")


@dataclass(frozen=True)
class Upload:
    """A file as a browser sent it."""

    name: str
    content: bytes


@dataclass(frozen=True)
class Draft:
    """How some files would be read."""

    proposal: Proposal
    kept: KeptAnswers
    """The named dataset's own answers, which the proposal uses."""
    offers: dict[str, KeptAnswers]
    """For a new dataset: what others answered for the same headers, by name. One serves only as `Answers.kept`."""

    @property
    def changes_an_answer(self) -> bool:
        return any(earlier for _, earlier, _ in changed_answers(self.kept, self.proposal.kept))


@dataclass(frozen=True)
class Trial:
    """What some files would make of a dataset, and why they would be held, if they would."""

    version: Artefact
    doubts: tuple[str, ...]


def draft(
    actor: Actor, paths: Sequence[Path], answers: Answers = NO_ANSWERS, onto: Artefact | None = None, name: str = ""
) -> Draft:
    actor.require(Permission.MANAGE_DATA if onto else Permission.IMPORT)
    existing = newest_version(actor, name)
    kept = answers_of(actor, existing) if existing else {}
    if onto:
        require_rows(actor.workspace, onto)
    with actor.workspace.temporary_folder() as scratch:
        given = replace(answers, kept=kept) if existing else answers
        proposal = importing.propose(paths, given, Dataset(onto.folder) if onto else None, scratch)
    others = [] if existing else datasets.list_datasets(actor)
    offers = {other.name: offer for other in others if (offer := _offer(answers_of(actor, other), proposal))}
    return Draft(proposal, kept, offers)


def draft_uploads(
    actor: Actor, uploads: Sequence[Upload], answers: Answers = NO_ANSWERS, onto: Artefact | None = None, name: str = ""
) -> Draft:
    actor.require(Permission.IMPORT)
    with actor.workspace.temporary_folder() as folder:
        return draft(actor, write_uploads(uploads, folder), answers, onto, name)


def suggested_name(uploads: Sequence[Upload]) -> str:
    """That of the first file that may hold data, without its endings."""
    tables = [each for each in uploads if not (is_document(each.name) or has_other_suffix(each.name))] or uploads
    return PureWindowsPath(tables[0].name).name.split(".")[0]


def require_name(actor: Actor, name: str) -> None:
    """Anyone with a role may bring data of their own, but a new version changes what everyone else sees."""
    now = actor.require(Permission.IMPORT)
    if actor.workspace.datasets.versions(name) and not now.may(Permission.MANAGE_DATA):
        why = f"'{name}' exists, and only an administrator can add to it or replace it. Choose another name."
        actor.refuse(Permission.MANAGE_DATA.value, why)


def newest_version(actor: Actor, name: str) -> Artefact | None:
    """Of the upload with this name, if there is one."""
    uploads = (each for each in datasets.list_datasets(actor) if not each.synthetic)
    return next((each for each in uploads if each.name == " ".join(name.split())), None)


def extendable(actor: Actor, name: str) -> Artefact | None:
    """The newest version of the records with this name, which an extract can add to; else None."""
    found = newest_version(actor, name)
    return found if found and datasets.contents(actor, found).shape is Shape.RECORDS else None


def has_already(
    actor: Actor, paths: Sequence[Path], dataset: Artefact, answers: Answers, onto: Artefact | None
) -> bool:
    """Whether the dataset has these very files, read with the same answers."""
    if not is_repeat(fingerprint(paths), dataset, adds=onto is not None):
        return False
    again = None if answers == NO_ANSWERS else draft(actor, paths, answers, onto, dataset.name)
    return again is None or again.kept == again.proposal.kept


def import_dataset(
    actor: Actor,
    paths: Sequence[Path],
    name: str,
    answers: Answers = NO_ANSWERS,
    progress: Progress = silent,
    complete_through: date | None = None,
    onto: Artefact | None = None,
    vet: Callable[[Path], None] | None = None,
) -> Artefact:
    """Store the files as the next version of the named dataset, added to any `onto`. A refusal stores nothing.

    `vet` is shown the version's folder before that is published, and may refuse it.
    """
    name = checked_name(name, "dataset")
    require_name(actor, name)

    def write(folder: Path) -> None:
        changes = _write(actor, paths, name, answers, portion(progress, 0, 0.8), complete_through, onto, folder)
        if vet:
            vet(folder)
        # Before the version appears, so that a crash cannot leave one that the log does not know of.
        actor.record(Action.IMPORT, "Added an extract" if onto else "A whole version", name)
        if changes:
            actor.record(Action.SETTING, f"Answers about columns: {'; '.join(changes)}", name)

    with turn(actor):
        dataset = actor.workspace.datasets.add(name, write)
        remember_inputs(actor.workspace, name, paths)
        holds.settle(actor, dataset, size_in_bytes(paths))
    site.adopt_if_first(actor, dataset)
    prepare_import(actor, dataset, portion(progress, 0.8, 1), alerts_first=vet is not None)
    return dataset


def has_other_codes(actor: Actor, dataset: Artefact) -> bool:
    """Whether it was read by another mapping of the site's codes than today's."""
    actor.require(Permission.MANAGE_DATA)
    is_readable = not (dataset.synthetic or dataset.damage())
    return is_readable and codes_in(answers_of(actor, dataset)) != site_codes.in_force(actor.workspace.database)


def with_site_codes(actor: Actor, dataset: Artefact, progress: Progress = silent) -> Artefact:
    """The newest version, or a new one that reads it by today's mapping. The caller holds the turn."""
    if not has_other_codes(actor, dataset):
        return dataset
    workspace, earlier = actor.workspace, datasets.open_dataset(actor, dataset)
    if earlier.contents.shape is Shape.RECORDS:
        require_rows(workspace, dataset)

    def write(folder: Path) -> None:
        kept, stored = with_codes(answers_of(actor, dataset), site_codes.in_force(workspace.database)), Dataset(folder)
        with workspace.temporary_folder() as scratch:
            rereading.read_again(earlier, kept, stored, scratch, progress)
        copy_extracts(folder, dataset)
        stored.write_contents(replace(stored.contents, complete_through=datasets.complete_through(actor, dataset)))
        actor.record(Action.IMPORT, "Read again by the site's codes", dataset.name)

    return workspace.datasets.add(dataset.name, write)


def turn(actor: Actor) -> BaseFileLock:
    """Held to publish a dataset's version: two made at once would each leave out the other. A holder may ask again."""
    actor.require(Permission.IMPORT)
    return FileLock(actor.workspace.root / "update.lock", is_singleton=True)


@contextmanager
def trial(
    actor: Actor, paths: Sequence[Path], name: str, answers: Answers = NO_ANSWERS, onto: Artefact | None = None
) -> Iterator[Trial]:
    """The version that these files would make. It is never published, and nothing of it outlasts the block."""
    name = checked_name(name, "dataset")
    require_name(actor, name)

    def write(folder: Path) -> None:
        added_or_whole(lambda base: _write(actor, paths, name, answers, silent, None, base, folder), onto)

    with unpublished(actor, name, write) as version:
        yield Trial(version, doubts_of(actor, paths, name, version.folder, adds=onto is not None))


def added_or_whole(read: Callable[[Artefact | None], _Read], onto: Artefact | None) -> _Read:
    """Files that cannot be added to records may be a dataset of another shape, which would replace them."""
    try:
        return read(onto)
    except importing.NotRecords as not_records:
        try:
            return read(None)
        except holds.Held:
            raise
        except Refused as refusal:
            raise Refused(f"{not_records}\n{refusal}") from refusal


def doubts_of(actor: Actor, paths: Sequence[Path], name: str, folder: Path, adds: bool) -> tuple[str, ...]:
    """Why the version that these files have made in `folder` should be held. A first version never is."""
    if (existing := newest_version(actor, name)) is None:
        return ()
    try:
        found = doubts_about(Dataset(folder), datasets.open_dataset(actor, existing), adds)
    except Damaged:
        return ("It cannot be compared with the dataset, which is damaged.",)
    return (unwanted, *found) if (unwanted := why_unwanted(actor, fingerprint(paths), existing)) else found


@contextmanager
def unpublished(actor: Actor, name: str, write: Callable[[Path], object]) -> Iterator[Artefact]:
    """The next version, on a shelf of its own in the scratch folder."""
    workspace, existing = actor.workspace, newest_version(actor, name)
    with workspace.temporary_folder() as folder:
        shelf = Shelf(folder / "datasets", folder / "scratch")
        shelf.scratch.mkdir()
        version = replace(shelf.add(name, write), version=existing.version + 1 if existing else 1)
        try:
            yield version
        finally:
            # In this order, since Windows will not move the files of results that are still in memory.
            disk.remove(shelf.folder)
            forget_deleted()
            forget_versions(workspace, {version.id})


def _write(
    actor: Actor,
    paths: Sequence[Path],
    name: str,
    answers: Answers,
    progress: Progress,
    complete_through: date | None,
    onto: Artefact | None,
    folder: Path,
) -> list[str]:
    """Fill a version's folder. Gives the answers about columns that it changes, as the audit log words them."""
    existing = newest_version(actor, name)
    kept = answers_of(actor, existing) if existing else {}
    codes = site_codes.in_force(actor.workspace.database)
    given = replace(answers, kept=with_codes(kept if existing else answers.kept, codes))
    if onto:
        require_rows(actor.workspace, onto)
    with actor.workspace.temporary_folder() as scratch:
        importing.import_files(paths, given, folder, progress, Dataset(onto.folder) if onto else None, scratch)
    write_extracts(folder, fingerprint(paths), onto)
    stored, through = Dataset(folder), complete_through
    if stored.contents.shape is not Shape.RECORDS:
        rereading.translate_table(stored, codes)
    if through:
        check_complete_through(stored.contents, through)
    elif onto:
        through = max(filter(None, [stored.contents.complete_through, datasets.complete_through(actor, onto)]))
    if through:
        stored.write_contents(replace(stored.contents, complete_through=through))
    return [_for_the_log(*change) for change in changed_answers(with_codes(kept, codes), read_answers(stored) or {})]


def write_uploads(uploads: Sequence[Upload], folder: Path) -> list[Path]:
    """Each file gets a folder of its own, since two may share a name; a name never leads elsewhere."""
    paths = []
    for number, upload in enumerate(uploads):
        path = folder / str(number) / disk.file_name(upload.name)
        path.parent.mkdir()
        path.write_bytes(upload.content)
        paths.append(path)
    return paths


def answers_of(actor: Actor, dataset: Artefact) -> KeptAnswers:
    """A version holds its own. Folders never change, so a migration put the first release's among the settings."""
    try:
        held = read_answers(datasets.open_dataset(actor, dataset))
    except Damaged:
        # Importing again is a way out of damage, and must not bring back a column that was to be ignored.
        whole = [each for each in datasets.lineage(actor, dataset) if not each.damage(only=["answers.json"])]
        held = read_answers(Dataset(whole[-1].folder)) if whole else None
    return held or settings.recall(actor.workspace.database, f"answers:{dataset.id}") or {}


def _offer(kept: KeptAnswers, proposal: Proposal) -> KeptAnswers:
    """Those about these files' headers, and those about whole files that settle one of their questions."""
    offer = {column.header: kept[column.header] for column in proposal.columns if kept.get(column.header)}
    asked = {question.key for question in proposal.questions}
    if about_files := {key: answer for key, answer in kept.get("", {}).items() if key in asked}:
        offer[""] = about_files
    return offer


def _for_the_log(key: str, earlier: str, later: str) -> str:
    """The log outlives the dataset, so it holds no header, file name or cell, as other answers may."""
    if key.startswith("holds_"):
        return "what a table's codes are"
    return f"{key} from {earlier or 'none'} to {later or 'none'}" if key == ROLE or key.endswith("_unit") else key


@contextmanager
def frames_as_files(actor: Actor, tables: Mapping[str, pd.DataFrame]) -> Iterator[list[Path]]:
    """Each is read as a file of that name would be. The files never leave the workspace."""
    uploads = [Upload(f"{table}.parquet", frames.as_parquet(table, frame)) for table, frame in tables.items()]
    with actor.workspace.temporary_folder() as folder:
        yield write_uploads(uploads, folder)


def kfre_risks(patients: pd.DataFrame, region: str, variables: int) -> pd.DataFrame:
    if (equation := EQUATIONS.get(f"kfre-{variables}-{region}")) is None:
        forms = ", ".join(f"{each.region} ({len(each.inputs)})" for each in EQUATIONS.values())
        raise Refused(f"There is no {variables}-variable KFRE for '{region}'. Choose from: {forms}.")
    inputs = frames.equation_inputs(patients, equation.inputs)
    risks = {f"risk_{Horizon(months).key}": equation.risk(inputs, months) for months in HORIZON_MONTHS}
    return pd.DataFrame({**risks, "not_scored_reason": equation.why_not(inputs).to_numpy()}, patients.index)
