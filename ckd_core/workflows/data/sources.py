"""Import and update a dataset from files or from a database, which the dataset then remembers.

What a fetch saw is noted under the version that it made, and only once that is published. So a held or failed night
moves nothing on.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from pydantic import TypeAdapter

from ckd_core.access import datasets
from ckd_core.access.actors import Action, Actor, Permission
from ckd_core.errors import Refused
from ckd_core.ingest.database.connecting import FetchFailed
from ckd_core.ingest.database.fetching import FetchPlan, Seen, fetch
from ckd_core.ingest.database.source import DatabaseSource as DatabaseSource
from ckd_core.ingest.database.source import is_url, parsed_url
from ckd_core.ingest.database.source import read_queries as read_queries
from ckd_core.ingest.proposal import NO_ANSWERS, ROLE, Answers
from ckd_core.progress import Progress, portion, silent
from ckd_core.workflows.clinic.alerts import raise_alerts
from ckd_core.workflows.clinic.digests import send_digests
from ckd_core.workflows.data import holds, importing, runs, updates
from ckd_core.workflows.data.lineage import extracts_in, fingerprint, setting_key
from ckd_core.workflows.data.names import checked_name
from ckd_core.workspace import settings
from ckd_core.workspace.shelf import Artefact

URL_VARIABLE = "CKD_SOURCE_URL"
"""The one database that a browser may have the server connect to."""
DataOrigin = Sequence[Path] | DatabaseSource

_FETCHING = 0.3
_UNDONE = "A revert undid what was last fetched, and the database may still hold the same rows."


@dataclass(frozen=True)
class _TakenFetch:
    version: int
    """The one that it made, or found to be up to date."""
    first_extract: str
    """Tells whether a later version still rests on that one."""
    source: DatabaseSource
    seen: Seen | None
    """Only the newest keeps this, which is large."""


@dataclass(frozen=True)
class _Fetches:
    taken: tuple[_TakenFetch, ...] = ()
    held: str = ""
    """The extract of the last fetch's hold, if it was held."""


_FETCHES = TypeAdapter(_Fetches)


def origin_of(given: Sequence[str], options: DatabaseSource) -> DataOrigin:
    """From what was typed: paths, or one URL, or only options for the database that the dataset has."""
    if any(map(is_url, given)):
        if len(given) > 1:
            raise Refused("Give one database's URL, or else files.")
        return replace(options, url=given[0])
    if options == DatabaseSource():
        # An empty path would stand for the whole working folder.
        if "" in given:
            raise Refused("A path is empty. Give a file, a folder or a database's URL.")
        return [Path(each) for each in given]
    if given:
        raise Refused("--schema, --queries, --changed-column, --look-back and --timeout are for a database, not files.")
    return options


def import_from(
    actor: Actor,
    origin: DataOrigin,
    name: str,
    answers: Answers = NO_ANSWERS,
    progress: Progress = silent,
    complete_through: date | None = None,
) -> Artefact:
    """The whole of the named dataset's next version. After files, it no longer has a database."""
    if not isinstance(origin, DatabaseSource):
        return importing.import_dataset(actor, _found(origin), name, answers, progress, complete_through)
    actor.require(Permission.MANAGE_DATA)
    name, source = checked_name(name, "dataset"), origin.checked()
    with updates.turn(actor):
        plan = FetchPlan(source, _roles(actor, importing.newest_version(actor, name), answers))
        with _fetched(actor, plan, progress) as (folder, seen):
            rest = portion(progress, _FETCHING, 1)
            dataset = importing.import_dataset(actor, [folder], name, answers, rest, complete_through)
        _keep(actor, dataset, source, seen)
        return dataset


def update_from(
    actor: Actor,
    origin: DataOrigin,
    name: str,
    complete_through: date | None = None,
    progress: Progress = silent,
    answers: Answers = NO_ANSWERS,
    accept: bool = False,
    full: bool = False,
) -> updates.Update:
    """With no files, from the dataset's database or, if it has none, only to retry. `full` fetches every row again."""
    actor.require(Permission.MANAGE_DATA)
    with updates.turn(actor):
        dataset = updates.require_existing(actor, checked_name(name, "dataset"))
        kept = _kept(actor, dataset)
        if isinstance(origin, DatabaseSource) or (kept and not origin):
            given = origin if isinstance(origin, DatabaseSource) else DatabaseSource()
            if not (kept or given.url):
                raise Refused(f"'{dataset.name}' has no database. Give its URL too.")
            with runs.recorded(actor, dataset):
                source = (given.over(kept.source) if kept else given).checked()
                if kept and not accept:
                    _hold_if_undone(actor, dataset)
                plan = _plan(actor, dataset, source, None if full else kept, answers)
                return _update(actor, dataset, plan, complete_through, progress, answers, accept)
        if full:
            raise Refused("--full is for an update from a database.")
        if not origin:
            return updates.update_dataset(actor, [], name, complete_through, progress, answers, accept)
        with runs.recorded(actor, dataset):
            return updates.update_dataset(actor, _found(origin), name, complete_through, progress, answers, accept)


def take_from(
    actor: Actor, source: DatabaseSource, name: str, answers: Answers, accept: bool, full: bool, progress: Progress
) -> None:
    """For Upload, where a name that exists is updated and never replaced."""
    if importing.newest_version(actor, name):
        update_from(actor, source, name, None, progress, answers, accept, full)
    else:
        import_from(actor, source, name, answers, progress)


def offered_url(actor: Actor) -> str | None:
    """A page takes no URL: one could send the server's password to any host, or open any file that it can read."""
    actor.require(Permission.MANAGE_DATA)
    address = os.environ.get(URL_VARIABLE)
    return parsed_url(address).render_as_string() if address else None


def require_offered(actor: Actor, source: DatabaseSource) -> None:
    if source.url is None or source.url != offered_url(actor):
        actor.refuse("connect to another database", f"The dashboard connects only to the database in {URL_VARIABLE}.")
    source.checked()


def source_of(actor: Actor, dataset: Artefact) -> DatabaseSource | None:
    actor.require(Permission.MANAGE_DATA)
    return kept.source if (kept := _kept(actor, dataset)) else None


def last_update(actor: Actor, dataset: Artefact) -> runs.LastUpdate:
    return runs.last_update(actor, dataset, nightly=_kept(actor, dataset) is not None)


def _plan(
    actor: Actor, dataset: Artefact, source: DatabaseSource, kept: _TakenFetch | None, answers: Answers
) -> FetchPlan:
    before = kept.seen if kept and _tables_of(kept.source) == _tables_of(source) else None
    # A new answer is about every row, and a table with one row for each patient replaces the last.
    everything = answers != NO_ANSWERS or importing.extendable(actor, dataset.name) is None
    return FetchPlan(source, _roles(actor, dataset, answers), before, everything, label=dataset.id)


def _update(
    actor: Actor,
    dataset: Artefact,
    plan: FetchPlan,
    complete_through: date | None,
    progress: Progress,
    answers: Answers,
    accept: bool,
) -> updates.Update:
    try:
        with _fetched(actor, plan, progress) as (folder, seen):
            rest = portion(progress, _FETCHING, 1)
            try:
                done = updates.update_dataset(actor, [folder], dataset.name, complete_through, rest, answers, accept)
            except holds.Held:
                _note_hold(actor, dataset, fingerprint([folder]))
                raise
    except FetchFailed as failure:
        raise FetchFailed("\n".join([str(failure), *_finish_earlier(actor, dataset)])) from None
    _keep(actor, done.dataset, plan.source, seen)
    return done


def _hold_if_undone(actor: Actor, dataset: Artefact) -> None:
    """Otherwise the next night would quietly undo the revert."""
    if _recall(actor, dataset).taken[-1].version not in {each.version for each in datasets.lineage(actor, dataset)}:
        hold = holds.place(actor, dataset, dataset.id, [_UNDONE], 0, False, None)
        _note_hold(actor, dataset, dataset.id)
        advice = "Once the database is right, run ckd update with --accept."
        raise holds.Held("\n".join([_UNDONE, hold.urgency, advice, *_finish_earlier(actor, dataset)]))


def _finish_earlier(actor: Actor, dataset: Artefact) -> Sequence[str]:
    """While the database gives nothing, what earlier runs left undone must not wait. Gives what was not mailed."""
    raise_alerts(actor, dataset)
    mailed = send_digests(actor, dataset)
    return mailed.failures if mailed else ()


@contextmanager
def _fetched(actor: Actor, plan: FetchPlan, progress: Progress) -> Iterator[tuple[Path, Seen]]:
    with actor.workspace.temporary_folder() as folder:
        yield folder, fetch(plan, folder, portion(progress, 0, _FETCHING))


def _found(paths: Sequence[Path]) -> Sequence[Path]:
    if absent := next((path for path in paths if not path.exists()), None):
        raise Refused(f"{absent} does not exist: no file or folder is there. Check the path.")
    return paths


def _roles(actor: Actor, dataset: Artefact | None, answers: Answers) -> dict[str, str]:
    kept = importing.answers_of(actor, dataset) if dataset else {}
    return {header: said[ROLE] for header, said in kept.items() if ROLE in said} | answers.roles


def _tables_of(source: DatabaseSource) -> tuple[object, ...]:
    return source.url, source.schema, source.queries


def _kept(actor: Actor, dataset: Artefact) -> _TakenFetch | None:
    """The last fetch that this version rests on. Files may have been added since, but not put in its place."""
    if not (taken := _recall(actor, dataset).taken):
        return None
    lineage, first = {each.version for each in datasets.lineage(actor, dataset)}, extracts_in(dataset)[:1]
    return next((each for each in reversed(taken) if each.version in lineage and [each.first_extract] == first), None)


def _keep(actor: Actor, dataset: Artefact, source: DatabaseSource, seen: Seen) -> None:
    with actor.workspace.database.writing():
        _note_hold(actor, dataset, "")
        taken = _recall(actor, dataset).taken
        earlier = (replace(each, seen=None) for each in taken if each.version != dataset.version)
        newest = _TakenFetch(dataset.version, extracts_in(dataset)[0], source, seen)
        _remember(actor, dataset, _Fetches((*earlier, newest)))
        if not taken or taken[-1].source != source:
            actor.record(Action.SETTING, f"Fetches from {source.place}", dataset.name)


def _note_hold(actor: Actor, dataset: Artefact, extract: str) -> None:
    """A fetch has all that a held one before it had, so the notice of that ends."""
    with actor.workspace.database.writing():
        if (fetches := _recall(actor, dataset)).held != extract:
            holds.end(actor, dataset, fetches.held)
            _remember(actor, dataset, replace(fetches, held=extract))


def _recall(actor: Actor, dataset: Artefact) -> _Fetches:
    return _FETCHES.validate_python(
        settings.recall(actor.workspace.database, setting_key(actor, dataset, "source")) or {}
    )


def _remember(actor: Actor, dataset: Artefact, fetches: _Fetches) -> None:
    dataset.require_stored()
    settings.remember(
        actor.workspace.database, setting_key(actor, dataset, "source"), _FETCHES.dump_python(fetches, mode="json")
    )
