"""Bring files in as a dataset, remembering what the user said about their columns."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import date
from pathlib import Path, PureWindowsPath

from ckd_core.access import datasets, site
from ckd_core.access.actors import Action, Actor, Permission
from ckd_core.ingest import importing
from ckd_core.ingest.files.clutter import has_other_suffix, is_document
from ckd_core.ingest.proposal import NO_ANSWERS, Answers, Proposal
from ckd_core.ingest.roles import EXTRA, IGNORE
from ckd_core.progress import Progress, silent
from ckd_core.records.dataset import Dataset, Shape
from ckd_core.workflows.data.names import checked_name
from ckd_core.workflows.data.records import check_complete_through
from ckd_core.workspace import erasure, settings
from ckd_core.workspace.shelf import Artefact

_EXTRACTS = "extracts.txt"


@dataclass(frozen=True)
class Upload:
    """A file as a browser sent it."""

    name: str
    content: bytes


@dataclass(frozen=True)
class Draft:
    """How some files would be read. `answers` are the remembered ones, overlaid with the user's latest."""

    proposal: Proposal
    answers: Answers
    remembered: bool


def draft(actor: Actor, paths: Sequence[Path], answers: Answers = NO_ANSWERS, onto: Artefact | None = None) -> Draft:
    actor.require(Permission.MANAGE_DATA if onto else Permission.IMPORT)

    def propose(given: Answers) -> Proposal:
        with actor.workspace.temporary_folder() as scratch:
            return importing.propose(paths, given, Dataset(onto.folder) if onto else None, scratch)

    proposal = propose(answers)
    stored = settings.recall(actor.workspace.database, _memory(proposal))
    if stored is None:
        return Draft(proposal, answers, remembered=False)
    earlier = Answers(**stored)
    # A role given now takes over from the column that held it last time, unless many columns can share it.
    taken = set(answers.roles.values()) - {EXTRA, IGNORE, "code"}
    kept = {header: role for header, role in earlier.roles.items() if role not in taken}
    merged = Answers(kept | answers.roles, earlier.choices | answers.choices, answers.outcome or earlier.outcome)
    return Draft(proposal if merged == answers else propose(merged), merged, remembered=earlier != NO_ANSWERS)


def draft_uploads(
    actor: Actor, uploads: Sequence[Upload], answers: Answers = NO_ANSWERS, onto: Artefact | None = None
) -> Draft:
    actor.require(Permission.IMPORT)
    with actor.workspace.temporary_folder() as folder:
        return draft(actor, write_uploads(uploads, folder), answers, onto)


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


def extendable(actor: Actor, name: str) -> Artefact | None:
    """The newest version of the records with this name, which an extract can add to; else None."""
    named = (
        each for each in datasets.list_datasets(actor) if each.name == " ".join(name.split()) and not each.synthetic
    )
    return next((each for each in named if datasets.contents(actor, each).shape is Shape.RECORDS), None)


def fingerprint(paths: Sequence[Path]) -> str:
    """The same for the same files, wherever they lie."""
    digests = []
    for path in paths:
        for file in filter(Path.is_file, [path, *path.rglob("*")]):
            with file.open("rb") as content:
                digests.append(hashlib.file_digest(content, "sha256").digest())
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()


def extracts_in(dataset: Artefact) -> list[str]:
    """The fingerprint of each extract that the version holds, oldest first."""
    path = dataset.folder / _EXTRACTS
    return path.read_text().split() if path.exists() else []


def import_dataset(
    actor: Actor,
    paths: Sequence[Path],
    name: str,
    answers: Answers = NO_ANSWERS,
    progress: Progress = silent,
    complete_through: date | None = None,
    onto: Artefact | None = None,
) -> Artefact:
    """Store the files as the next version of the named dataset, added to any `onto`. A refusal stores nothing."""
    name = checked_name(name, "dataset")
    require_name(actor, name)
    agreed = draft(actor, paths, answers, onto)

    def write(folder: Path) -> None:
        earlier = Dataset(onto.folder) if onto else None
        with actor.workspace.temporary_folder() as scratch:
            importing.import_files(paths, agreed.answers, folder, progress, earlier, scratch)
        (folder / _EXTRACTS).write_text("\n".join([*(extracts_in(onto) if onto else []), fingerprint(paths)]))
        (folder / erasure.LAYOUT).write_text(agreed.proposal.signature)
        stored, through = Dataset(folder), complete_through
        if through:
            check_complete_through(stored.contents, through)
        elif onto:
            through = max(filter(None, [stored.contents.complete_through, datasets.complete_through(actor, onto)]))
        if through:
            stored.write_contents(replace(stored.contents, complete_through=through))
        # Before the version appears, so that a crash cannot leave one that the log does not know of.
        actor.record(Action.IMPORT, "Added an extract" if onto else "A whole version", name)

    dataset = actor.workspace.datasets.add(name, write)
    settings.remember(actor.workspace.database, _memory(agreed.proposal), asdict(agreed.answers))
    site.adopt_if_first(actor, dataset)
    return dataset


def write_uploads(uploads: Sequence[Upload], folder: Path) -> list[Path]:
    """Each file gets a folder of its own, since two may share a name; a name never leads elsewhere."""
    paths = []
    for number, upload in enumerate(uploads):
        path = folder / str(number) / (PureWindowsPath(upload.name).name.strip(".\0")[-120:] or "upload")
        path.parent.mkdir()
        path.write_bytes(upload.content)
        paths.append(path)
    return paths


def _memory(proposal: Proposal) -> str:
    return f"answers:{proposal.signature}"
