"""Next month's extract: hold it, or import it, raise its alerts and send the digests, one process at a time."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np

from ckd_core import disk
from ckd_core.access import datasets
from ckd_core.access.actors import Action, Actor, Permission
from ckd_core.care import actions
from ckd_core.care.rules import Urgency
from ckd_core.errors import Refused
from ckd_core.ingest.doubts.gaps import gap_without, is_all_read
from ckd_core.ingest.proposal import NO_ANSWERS, Answers
from ckd_core.progress import Progress, portion, silent
from ckd_core.records.dataset import Dataset
from ckd_core.scoring.care import open_clinic
from ckd_core.workflows.clinic.alerts import Raised, raise_alerts
from ckd_core.workflows.clinic.digests import Deliveries, send_digests, send_notices
from ckd_core.workflows.data import holds, importing, versions
from ckd_core.workflows.data.holds import Held
from ckd_core.workflows.data.importing import extendable, import_dataset
from ckd_core.workflows.data.importing import turn as turn
from ckd_core.workflows.data.lineage import changes_nothing, extracts_in, fingerprint, is_repeat, size_in_bytes
from ckd_core.workflows.data.names import checked_name
from ckd_core.workflows.data.readiness import prepare_pages
from ckd_core.workflows.models.monitoring import Monitored, monitor_service
from ckd_core.workspace.shelf import Artefact

_UNCHANGED = "The extract was held, and '{}' is unchanged."
_MISFIT = (
    "A column is missing or cannot be read, as when its header or unit has changed. "
    "The extract can be taken only once that is corrected, or the column is given its role."
)


class _NoNews(Exception):
    """Stops a version from being published."""


@dataclass(frozen=True)
class Update:
    """`digests` is None where no mail server is configured."""

    dataset: Artefact
    imported: bool
    alerts: Raised
    digests: Deliveries | None
    monitoring: list[Monitored]

    @property
    def unfinished(self) -> tuple[str, ...]:
        """What is left for the next run."""
        return (*filter(None, [self.alerts.why_not]), *(self.digests.failures if self.digests else ()))


def update_dataset(
    actor: Actor,
    paths: Sequence[Path],
    name: str,
    complete_through: date | None = None,
    progress: Progress = silent,
    answers: Answers = NO_ANSWERS,
    accept: bool = False,
) -> Update:
    """Each step does only what is still undone, so a rerun finishes an interrupted run and repeats nothing.

    Unless `accept`, a doubtful extract is `Held`.
    """
    name = checked_name(name, "dataset")
    if (complete_through or answers != NO_ANSWERS or accept) and not paths:
        raise Refused("A complete-through date, an answer or an acceptance belongs to an extract. Give its files too.")
    actor.require(Permission.MANAGE_DATA)
    with turn(actor):
        dataset, onto = require_existing(actor, name), extendable(actor, name)
        if imported := bool(paths) and _is_news(actor, paths, dataset, onto, complete_through):
            try:
                taken = _take(actor, paths, name, answers, portion(progress, 0, 0.7), complete_through, onto, accept)
                dataset, imported = taken, taken != dataset
            except Held as held:
                # While cron keeps sending it, what earlier runs left undone must not wait.
                raise_alerts(actor, dataset)
                raise _with_failures(held, send_digests(actor, dataset)) from None
        elif paths and not importing.has_already(actor, paths, dataset, answers, onto):
            raise Refused(
                f"These files are already part of '{name}', and were read with other answers. "
                "To read them afresh, replace the dataset with ckd import."
            )
        if not imported:
            dataset = importing.with_site_codes(actor, dataset, portion(progress, 0, 0.7))
        progress(0.7, "Looking for alerts")
        raised = raise_alerts(actor, dataset)
        progress(0.8, "Sending digests")
        digests = send_digests(actor, dataset)
        prepare_pages(actor, dataset, portion(progress, 0.8, 0.9))
        progress(0.9, "Checking the models in service")
        monitoring = monitor_service(actor, dataset)
        versions.compact(actor, name)
        return Update(dataset, imported, raised, digests, monitoring)


def import_and_alert(
    actor: Actor,
    paths: Sequence[Path],
    name: str,
    answers: Answers,
    add: bool,
    progress: Progress = silent,
    accept: bool = False,
) -> Artefact:
    """An upload. Its alerts are in the inbox at once, and in the digests of the next update."""
    name = checked_name(name, "dataset")
    with turn(actor):
        importing.require_name(actor, name)
        existing, onto = importing.newest_version(actor, name), extendable(actor, name) if add else None
        if existing and not existing.damage() and importing.has_already(actor, paths, existing, answers, onto):
            dataset = importing.with_site_codes(actor, existing, portion(progress, 0, 0.8))
        # Read again, an old extract would overrule the results that later ones have corrected.
        elif onto and fingerprint(paths) in extracts_in(onto)[:-1]:
            raise Refused(f"These files are already part of '{onto.name}', and a later extract has been added since.")
        else:
            try:
                dataset = _take(actor, paths, name, answers, portion(progress, 0, 0.8), None, onto, accept)
            except Held as held:
                raise _with_failures(held, send_notices(actor, require_existing(actor, name))) from None
        return _alerted(actor, dataset, progress)


def apply_site_codes(actor: Actor, name: str, progress: Progress = silent) -> Artefact:
    """Read a dataset again by today's mapping of the site's codes. Its alerts are as an upload's."""
    actor.require(Permission.MANAGE_DATA)
    with turn(actor):
        dataset = importing.with_site_codes(actor, require_existing(actor, name), portion(progress, 0, 0.8))
        return _alerted(actor, dataset, progress)


def _alerted(actor: Actor, dataset: Artefact, progress: Progress) -> Artefact:
    progress(0.8, "Looking for alerts")
    raise_alerts(actor, dataset)
    prepare_pages(actor, dataset, portion(progress, 0.9, 1))
    versions.compact(actor, dataset.name)
    return dataset


def require_existing(actor: Actor, name: str) -> Artefact:
    """A slip in cron's line must not start a second dataset, which nobody looks at."""
    if dataset := importing.newest_version(actor, name):
        return dataset
    known = ", ".join(each.name for each in datasets.list_datasets(actor) if not each.synthetic)
    choice = f"Choose from: {known}. " if known else ""
    raise Refused(f"There is no dataset called '{name}'. {choice}To start a new one, use ckd import.")


def _is_news(
    actor: Actor, paths: Sequence[Path], dataset: Artefact, onto: Artefact | None, complete_through: date | None
) -> bool:
    extract = fingerprint(paths)
    if not is_repeat(extract, dataset, adds=onto is not None):
        return True
    redated = complete_through is not None and complete_through != datasets.complete_through(actor, dataset)
    return redated and extracts_in(dataset)[-1:] == [extract]


def _take(
    actor: Actor,
    paths: Sequence[Path],
    name: str,
    answers: Answers,
    progress: Progress,
    complete_through: date | None,
    onto: Artefact | None,
    accept: bool,
) -> Artefact:
    """The new version or, if it would be no different, the newest."""
    newest = importing.newest_version(actor, name)

    def vet(folder: Path) -> None:
        doubts = importing.doubts_of(actor, paths, name, folder, adds=onto is not None)
        if doubts and not accept:
            raise _hold(actor, name, fingerprint(paths), folder, doubts, adds=onto is not None)
        if doubts:
            actor.record(Action.IMPORT, f"Accepted a doubtful extract. {' '.join(doubts)}", name)
        elif newest and not complete_through and changes_nothing(Dataset(folder), newest):
            raise _NoNews

    try:
        return importing.added_or_whole(
            lambda base: import_dataset(actor, paths, name, answers, progress, complete_through, base, vet), onto
        )
    except _NoNews:
        return require_existing(actor, name)
    except Refused as refusal:
        if isinstance(refusal, Held) or answers != NO_ANSWERS or not _has_misfit_column(actor, paths, name, onto):
            raise
        # A whole column in the wrong unit never gets as far as being compared, and may hide as much as a hold.
        extract, size = fingerprint(paths), size_in_bytes(paths)
        hold = holds.place(actor, require_existing(actor, name), extract, [_MISFIT], 0, False, None, size)
        raise Held("\n".join([_UNCHANGED.format(name), _MISFIT, str(refusal), hold.urgency])) from refusal


def _has_misfit_column(actor: Actor, paths: Sequence[Path], name: str, onto: Artefact | None) -> bool:
    with suppress(Refused):
        if importing.newest_version(actor, name):
            return bool(importing.draft(actor, paths, onto=onto, name=name).proposal.problems)
    return False


def _hold(actor: Actor, name: str, extract: str, folder: Path, doubts: Sequence[str], adds: bool) -> Held:
    """Place the notice. The files in `folder` are used up."""
    existing, today, all_checked, gap = datasets.find_dataset(actor, name), 0, False, None
    with (
        suppress(Refused),
        importing.unpublished(
            actor, name, lambda to: [disk.move(each, to / each.name) for each in folder.iterdir()]
        ) as new,
    ):
        files = datasets.open_dataset(actor, new)
        gap = gap_without(files, datasets.open_dataset(actor, existing)) if adds else None
        today, all_checked = _unseen_for_today(actor, existing, new), is_all_read(files)
    hold = holds.place(actor, existing, extract, doubts, today, all_checked, gap)
    advice = "Send a corrected extract or, if this one is right, accept it (--accept)."
    return Held("\n".join([_UNCHANGED.format(name), *doubts, hold.urgency, advice]))


def _unseen_for_today(actor: Actor, existing: Artefact, new: Artefact) -> int:
    """Patients with an action for today that the worklist lacks. Its words carry the result and its date."""
    return len({patient for patient, _ in _for_today(actor, new) - _for_today(actor, existing)})


def _for_today(actor: Actor, dataset: Artefact) -> set[tuple[str, str]]:
    care = open_clinic(actor, dataset).care
    rows = np.flatnonzero(care.column("urgency") == Urgency.TODAY)
    ids, worded = care.column("patient_id")[rows], actions.worded(care.findings(rows), care.opened(rows))
    urgent = (zip(ids[places], texts, strict=True) for rule, places, texts in worded if rule.urgency is Urgency.TODAY)
    return set().union(*urgent)


def _with_failures(held: Held, mailed: Deliveries | None) -> Held:
    return Held("\n".join([str(held), *(mailed.failures if mailed else ())]))
