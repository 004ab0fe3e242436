"""Mail each provider a digest of their new alerts. It holds counts and a link, and no patient data."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ckd_core.access.actors import Actor, Permission
from ckd_core.care.rules import Urgency
from ckd_core.errors import Refused
from ckd_core.ingest.cells import counted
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


def send_digests(actor: Actor, dataset: Artefact) -> Deliveries | None:
    """One message to each address that has new alerts not yet mailed. None where no server is configured."""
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
    for alert in alerts.listed(database, dataset.name):
        if alert.state is AlertState.NEW and not alert.mailed:
            waiting[addresses.get(alert.provider.casefold(), settings.others)].append(alert)
    sent, failures = 0, []
    for address, own in waiting.items():
        if address is None:
            continue
        try:
            mail.send(settings, address, *_digest(own, settings.link))
        except (OSError, UnicodeError) as error:
            failures.append(f"The digest for {address} was not delivered ({error}).")
        else:
            alerts.change(database, dataset.name, [alert.id for alert in own], mailed=True)
            sent += 1
    return Deliveries(sent, tuple(failures), tuple(sorted({alert.provider for alert in waiting[None]})))


def _digest(own: Sequence[Alert], link: str) -> tuple[str, str]:
    """Its subject and its text."""
    new, counts = counted(len(own), "new alert"), Counter(alert.urgency for alert in own)
    lines = "\n".join(f"{words}: {counts[urgency]:,}" for urgency, words in _COUNTED.items() if counts[urgency])
    today = f", {count:,} for today" if (count := counts[Urgency.TODAY.word]) else ""
    return f"Kidney risk: {new}{today}", f"Your inbox has {new}.\n\n{lines}\n\n{link}\n"
