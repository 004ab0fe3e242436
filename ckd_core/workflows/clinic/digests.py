"""Mail each provider a digest of their new alerts, and notice of holds. Neither has any patient data."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from ckd_core.access.actors import Actor, Permission
from ckd_core.care.rules import Urgency
from ckd_core.errors import Refused
from ckd_core.ingest.cells import counted
from ckd_core.workflows.data import holds
from ckd_core.workspace import alerts, mail
from ckd_core.workspace.alerts import Alert, AlertState
from ckd_core.workspace.shelf import Artefact

_COUNTED = {
    Urgency.TODAY.word: "For today",
    Urgency.SOON.word: "Within two weeks",
    Urgency.ROUTINE.word: "To refer",
    None: "At higher risk",
}


@dataclass(frozen=True)
class Deliveries:
    """Alerts behind `failures` and `without_address` stay unmailed, for the next run."""

    sent: int
    failures: tuple[str, ...]
    without_address: tuple[str, ...]


@dataclass(frozen=True)
class _Letter:
    kind: str
    address: str
    subject: str
    text: str
    note_sent: Callable[[], object]


def send_digests(actor: Actor, dataset: Artefact) -> Deliveries | None:
    """One message to each address that has new alerts not yet mailed, after any notices of holds.

    None where no server is configured.
    """
    return _deliver(actor, dataset, with_digests=True)


def send_notices(actor: Actor, dataset: Artefact) -> Deliveries | None:
    """Of holds alone."""
    return _deliver(actor, dataset, with_digests=False)


def _deliver(actor: Actor, dataset: Artefact, with_digests: bool) -> Deliveries | None:
    actor.require(Permission.MANAGE_DATA)
    database, path = actor.workspace.database, actor.workspace.root / mail.SETTINGS_FILE
    if not path.exists():
        return None
    try:
        settings = mail.read_settings(path, actor.workspace.secret())
    except Refused as refusal:
        return Deliveries(0, (str(refusal),), ())
    addresses = {provider.casefold(): address for provider, address in settings.providers.items()}
    waiting: dict[str | None, list[Alert]] = defaultdict(list)
    for alert in alerts.listed(database, dataset.name) if with_digests else ():
        if alert.state is AlertState.NEW and not alert.mailed:
            waiting[addresses.get(alert.provider.casefold(), settings.others)].append(alert)
    letters, sent, failures = list(_notices(actor, dataset, settings)), 0, []
    for address, own in waiting.items():
        if address:
            note_sent = partial(alerts.change, database, dataset.name, [alert.id for alert in own], mailed=True)
            letters.append(_Letter("digest", address, *_digest(own, settings.link), note_sent))
    for letter in letters:
        try:
            mail.send(settings, letter.address, letter.subject, letter.text)
        except (OSError, UnicodeError) as error:
            failures.append(f"The {letter.kind} for {letter.address} was not delivered ({error}).")
        else:
            letter.note_sent()
            sent += 1
    return Deliveries(sent, tuple(failures), tuple(sorted({alert.provider for alert in waiting[None]})))


def _notices(actor: Actor, dataset: Artefact, settings: mail.MailSettings) -> Iterator[_Letter]:
    """To every address, since anyone's patients may be in the extract."""
    for hold in holds.open_holds(actor, dataset):
        today = f", with {counted(hold.today, 'possible result')} for today" if hold.today else ""
        paragraphs = (
            f"An extract for '{dataset.name}' was held, so its results are not on the worklist. {hold.urgency}",
            "\n".join(hold.doubts),
            "An administrator can send a corrected extract, or accept this one.",
            f"{settings.link}\n",
        )
        subject = f"Kidney risk: an extract was held{today}"
        for address in dict.fromkeys([settings.others, *settings.providers.values()]):
            if address and address not in hold.mailed_to:
                note_sent = partial(holds.note_mailed, actor, dataset, hold, address)
                yield _Letter("notice of a hold", address, subject, "\n\n".join(paragraphs), note_sent)


def _digest(own: Sequence[Alert], link: str) -> tuple[str, str]:
    """Its subject and its text."""
    new, counts = counted(len(own), "new alert"), Counter(alert.urgency for alert in own)
    lines = "\n".join(f"{words}: {counts[urgency]:,}" for urgency, words in _COUNTED.items() if counts[urgency])
    today = f", {count:,} for today" if (count := counts[Urgency.TODAY.word]) else ""
    return f"Kidney risk: {new}{today}", f"Your inbox has {new}.\n\n{lines}\n\n{link}\n"
