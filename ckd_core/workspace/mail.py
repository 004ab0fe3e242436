"""The mail server that a workspace's `mail.toml` names, and sending through it."""

import ipaddress
import os
import smtplib
import ssl
import tomllib
from contextlib import closing, suppress
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ckd_core.errors import Refused

SETTINGS_FILE = "mail.toml"
PASSWORD_VARIABLE = "CKD_SMTP_PASSWORD"
_IMPLICIT_TLS_PORT = 465
_TIMEOUT_SECONDS = 30

_Address = Annotated[str, Field(pattern=r"^[^@\s,;<>]+@[^@\s,;<>]+$")]


class MailSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    host: str = Field(min_length=1)
    port: int = Field(587, ge=1, le=65535)
    username: str | None = None
    sender: _Address
    link: str = Field(pattern=r"^https?://\S+$")
    providers: dict[str, _Address] = {}
    others: _Address | None = None


def read_settings(path: Path, secret: str) -> MailSettings:
    try:
        settings = MailSettings.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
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


def send(settings: MailSettings, address: str, subject: str, text: str) -> None:
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = settings.sender, address, subject
    message["Date"], message["Message-ID"] = formatdate(), make_msgid(domain=settings.sender.partition("@")[2])
    message.set_content(text)
    local, implicit = _is_loopback(settings.host), settings.port == _IMPLICIT_TLS_PORT
    context = ssl.create_default_context()
    if local:
        # Nothing leaves the machine, and a relay's certificate is for its public name or is its own.
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with closing(
        smtplib.SMTP_SSL(settings.host, settings.port, timeout=_TIMEOUT_SECONDS, context=context)
        if implicit
        else smtplib.SMTP(settings.host, settings.port, timeout=_TIMEOUT_SECONDS)
    ) as server:
        if not implicit:
            try:
                server.starttls(context=context)
            except (smtplib.SMTPNotSupportedError, smtplib.SMTPResponseException):
                if not local:
                    raise
        if settings.username:
            server.login(settings.username, os.environ[PASSWORD_VARIABLE])
        server.send_message(message)
        # The server has taken the message, and to report a failure now would have it sent again.
        with suppress(OSError):
            server.quit()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
