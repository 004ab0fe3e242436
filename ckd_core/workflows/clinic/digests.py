"""Tell each provider by mail how many alerts await them. A digest holds counts and a link, and no patient data."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ckd_core.access.actors import Actor, Permission
from ckd_core.errors import Refused
from ckd_core.ingest.cells import counted
from ckd_core.workspace import alerts, mail
from ckd_core.workspace.alerts import Alert, AlertState
from ckd_core.workspace.shelf import Artefact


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
    new, reached = counted(len(own), "new alert"), sum(alert.reached for alert in own)
    counts = f"Reached a higher risk tier: {reached:,}\nCame near one: {len(own) - reached:,}"
    return f"Kidney risk: {new}", f"Your inbox has {new}.\n\n{counts}\n\n{link}\n"
