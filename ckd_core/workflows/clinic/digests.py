"""Tell each provider by mail how many alerts await them. A digest holds counts and a link, and no patient data."""

import ipaddress
import os
import smtplib
import ssl
import tomllib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ckd_core.access.actors import Actor, Permission
from ckd_core.errors import Refused
from ckd_core.ingest.cells import counted
from ckd_core.workspace import alerts
from ckd_core.workspace.alerts import Alert, AlertState
from ckd_core.workspace.shelf import Artefact

SETTINGS_FILE = "mail.toml"
PASSWORD_VARIABLE = "CKD_SMTP_PASSWORD"
_IMPLICIT_TLS_PORT = 465
_TIMEOUT_SECONDS = 30

_Address = Annotated[str, Field(pattern=r"^[^@\s,;<>]+@[^@\s,;<>]+$")]


class _Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    host: str = Field(min_length=1)
    port: int = Field(587, ge=1, le=65535)
    username: str | None = None
    sender: _Address
    link: str = Field(pattern=r"^https?://\S+$")
    providers: dict[str, _Address] = {}
    others: _Address | None = None


@dataclass(frozen=True)
class Deliveries:
    """Alerts behind `failures` and `without_address` stay unmailed, for the next run."""

    sent: int
    failures: tuple[str, ...]
    without_address: tuple[str, ...]


def send_digests(actor: Actor, dataset: Artefact) -> Deliveries | None:
    """One message to each address that has new alerts not yet mailed. None where no server is configured."""
    actor.require(Permission.MANAGE_DATA)
    database, path = actor.workspace.database, actor.workspace.root / SETTINGS_FILE
    if not path.exists():
        return None
    try:
        settings = _read_settings(path, actor.workspace.secret())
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
            _send(settings, _digest(settings, address, own))
        except (OSError, UnicodeError) as error:
            failures.append(f"The digest for {address} was not delivered ({error}).")
        else:
            alerts.change(database, dataset.name, [alert.id for alert in own], mailed=True)
            sent += 1
    return Deliveries(sent, tuple(failures), tuple(sorted({alert.provider for alert in waiting[None]})))


def _read_settings(path: Path, secret: str) -> _Settings:
    try:
        settings = _Settings.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        raise Refused(f"{path} needs correcting. {faults}.") from error
    except ValueError as error:
        raise Refused(f"{path} cannot be read as TOML: {error}.") from error
    if settings.username and not os.environ.get(PASSWORD_VARIABLE):
        raise Refused(f"{path} gives a username. Set {PASSWORD_VARIABLE} to its password.")
    if secret in settings.link:
        raise Refused(f"The link in {path} holds the dashboard's secret, which must not be mailed. Remove that part.")
    return settings


def _digest(settings: _Settings, address: str, own: Sequence[Alert]) -> EmailMessage:
    reached = sum(alert.reached for alert in own)
    message = EmailMessage()
    message["From"], message["To"] = settings.sender, address
    message["Subject"] = f"Kidney risk: {counted(len(own), 'new alert')}"
    message["Date"], message["Message-ID"] = formatdate(), make_msgid(domain=settings.sender.partition("@")[2])
    message.set_content(
        f"Your inbox has {counted(len(own), 'new alert')}.\n\n"
        f"Reached a higher risk tier: {reached:,}\nCame near one: {len(own) - reached:,}\n\n{settings.link}\n"
    )
    return message


def _send(settings: _Settings, message: EmailMessage) -> None:
    context = ssl.create_default_context()
    implicit = settings.port == _IMPLICIT_TLS_PORT
    with (
        smtplib.SMTP_SSL(settings.host, settings.port, timeout=_TIMEOUT_SECONDS, context=context)
        if implicit
        else smtplib.SMTP(settings.host, settings.port, timeout=_TIMEOUT_SECONDS)
    ) as server:
        if not implicit and not _is_loopback(settings.host):
            server.starttls(context=context)
        if settings.username:
            server.login(settings.username, os.environ[PASSWORD_VARIABLE])
        server.send_message(message)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
