"""Next month's extract: import it, raise its alerts and send the digests, one process at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from ckd_core.access import datasets
from ckd_core.access.actors import Actor, Permission
from ckd_core.errors import Refused
from ckd_core.ingest.proposal import NO_ANSWERS, Answers
from ckd_core.progress import Progress, portion, silent
from ckd_core.scoring.preparing import prepare_dataset
from ckd_core.workflows.clinic.alerts import Raised, raise_alerts
from ckd_core.workflows.clinic.digests import Deliveries, send_digests
from ckd_core.workflows.data.importing import draft, extendable, extracts_in, fingerprint, import_dataset
from ckd_core.workflows.data.importing import turn as turn
from ckd_core.workflows.data.names import checked_name
from ckd_core.workflows.models.monitoring import Monitored, monitor_service
from ckd_core.workspace.shelf import Artefact


@dataclass(frozen=True)
class Update:
    """`digests` is None where no mail server is configured."""

    dataset: Artefact
    imported: bool
    alerts: Raised
    digests: Deliveries | None
    monitoring: list[Monitored]


def update_dataset(
    actor: Actor,
    paths: Sequence[Path],
    name: str,
    complete_through: date | None = None,
    progress: Progress = silent,
    answers: Answers = NO_ANSWERS,
    accept: bool = False,
) -> Update:
    """Each step does only what is still undone, so a rerun finishes an interrupted run and repeats nothing."""
    name = checked_name(name, "dataset")
    if (complete_through or answers != NO_ANSWERS) and not paths:
        raise Refused("A complete-through date, or an answer, belongs to an extract. Give its files too.")
    actor.require(Permission.MANAGE_DATA)
    with turn(actor):
        onto = extendable(actor, name)
        if imported := bool(paths) and _is_news(actor, paths, name, complete_through):
            import_dataset(actor, paths, name, answers, portion(progress, 0, 0.7), complete_through, onto)
        elif answers != NO_ANSWERS and (again := draft(actor, paths, answers, onto, name)).kept != again.proposal.kept:
            raise Refused(
                f"These files are already part of '{name}', and were read with other answers. "
                "To read them afresh, replace the dataset with ckd import."
            )
        dataset = datasets.find_dataset(actor, name)
        progress(0.7, "Looking for alerts")
        raised = raise_alerts(actor, dataset)
        progress(0.8, "Sending digests")
        digests = send_digests(actor, dataset)
        prepare_dataset(actor, dataset, portion(progress, 0.8, 0.9))
        progress(0.9, "Checking the models in service")
        return Update(dataset, imported, raised, digests, monitor_service(actor, dataset))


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
    with turn(actor):
        onto = extendable(actor, name) if add else None
        # An old extract would bring back details that later ones have corrected.
        if onto and fingerprint(paths) in extracts_in(onto)[:-1]:
            raise Refused(f"These files are already part of '{onto.name}', and a later extract has been added since.")
        dataset = import_dataset(actor, paths, name, answers, portion(progress, 0, 0.8), onto=onto)
        progress(0.8, "Looking for alerts")
        raise_alerts(actor, dataset)
        prepare_dataset(actor, dataset, portion(progress, 0.9, 1))
        return dataset


def _is_news(actor: Actor, paths: Sequence[Path], name: str, complete_through: date | None) -> bool:
    versions, extract = actor.workspace.datasets.versions(name), fingerprint(paths)
    if not any(extract in extracts_in(version) for version in versions):
        return True
    redated = complete_through is not None and complete_through != datasets.complete_through(actor, versions[-1])
    return redated and extracts_in(versions[-1])[-1:] == [extract]
