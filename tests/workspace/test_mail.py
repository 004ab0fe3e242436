import shutil
import smtplib
import socket
import ssl
import subprocess
from contextlib import contextmanager

import pytest
from aiosmtpd.controller import Controller

from ckd_core.workspace import mail


class Relay:
    def __init__(self):
        self.encrypted = []

    async def handle_DATA(self, server, session, envelope):
        self.encrypted.append(session.ssl is not None)
        return "250 OK"


class RudeRelay(Relay):
    async def handle_QUIT(self, server, session, envelope):
        return "421 Shutting down"


class FullRelay(RudeRelay):
    async def handle_DATA(self, server, session, envelope):
        return "452 No room"


@contextmanager
def serving(relay, **options):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    controller = Controller(relay, hostname="127.0.0.1", port=port, ready_timeout=30, **options)
    controller.start()
    try:
        settings = mail.MailSettings(host="127.0.0.1", port=port, sender="ckd@example.org", link="https://example.org")
        yield lambda: mail.send(settings, "gp@example.org", "Subject", "Text")
    finally:
        controller.stop()


@pytest.fixture
def own_certificate(tmp_path):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    files = tmp_path / "certificate.pem", tmp_path / "key.pem"
    make = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=mail.example.org"]
    subprocess.run([*make, "-out", files[0], "-keyout", files[1]], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*files)
    return context


def test_a_loopback_relay_that_needs_starttls_gets_it(own_certificate):
    with serving(relay := Relay(), tls_context=own_certificate, require_starttls=True) as send:
        send()
    assert relay.encrypted == [True]


def test_any_other_hosts_certificate_is_checked(own_certificate, monkeypatch):
    monkeypatch.setattr(mail, "_is_loopback", lambda host: False)
    with serving(relay := Relay(), tls_context=own_certificate) as send, pytest.raises(ssl.SSLCertVerificationError):
        send()
    assert relay.encrypted == []


def test_an_error_at_quit_does_not_undo_a_delivery():
    with serving(relay := RudeRelay()) as send:
        send()
    assert relay.encrypted == [False]


def test_an_error_at_quit_does_not_hide_why_a_message_was_refused():
    with serving(FullRelay()) as send, pytest.raises(smtplib.SMTPDataError, match="No room"):
        send()
