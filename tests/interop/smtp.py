"""A real mail server on loopback, and the config of a gateway that sends to it."""

import email
import email.policy
import random
import re
import socket
import ssl
import subprocess
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.message import EmailMessage
from pathlib import Path

from aiosmtpd.controller import Controller
from conftest import PATIENCE_SECONDS, wait_for


@dataclass
class Certificate:
    """For 127.0.0.1, from an authority of its own."""

    folder: Path

    @classmethod
    def issue(cls, folder, name="IP:127.0.0.1"):
        new = "openssl req -x509 -newkey rsa:2048 -nodes -days 2"
        authority = "-subj /CN=Authority -keyout ca.key -out ca.pem"
        server = "-subj /CN=Server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key"
        server += f" -addext subjectAltName={name} -addext basicConstraints=CA:FALSE"
        for options in (authority, server):
            subprocess.run(f"{new} {options}".split(), cwd=folder, check=True, capture_output=True)
        return cls(folder)

    @property
    def ca_file(self):
        return self.folder / "ca.pem"

    def context(self):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(self.folder / "server.pem", self.folder / "server.key")
        return context


@dataclass
class Mail:
    recipients: list[str]
    raw: bytes
    over_tls: bool

    @property
    def message(self) -> EmailMessage:
        return email.message_from_bytes(self.raw, policy=email.policy.strict)

    @property
    def link(self):
        [link] = re.findall(r"https?://\S+", self.message.get_content())
        return link


@dataclass
class Inbox:
    port: int
    mails: list[Mail] = field(default_factory=list)
    # While it is set, it makes the reply that refuses a mail, or None to accept it.
    refuse = None

    async def handle_DATA(self, server, session, envelope):
        over_tls = server.transport.get_extra_info("ssl_object") is not None
        mail = Mail(envelope.rcpt_tos, envelope.content, over_tls)
        if refusal := self.refuse and self.refuse(mail):
            return refusal
        self.mails.append(mail)
        return "250 OK"

    def take(self):
        def a_mail():
            return self.mails and self.mails.pop(0)

        return wait_for(a_mail)


def free_port():
    """It is below the ports that the system hands out, so no connection takes it before it is bound."""
    for port in random.sample(range(20_000, 32_000), 100):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("no port is free")


@contextmanager
def running(**options):
    """Yields its inbox. `options` are aiosmtpd's: `ssl_context` for TLS from the start, `tls_context` for STARTTLS."""
    inbox = Inbox(free_port())
    server = Controller(
        inbox, "127.0.0.1", inbox.port, server_hostname="localhost", ready_timeout=PATIENCE_SECONDS, **options
    )
    server.start()
    try:
        yield inbox
    finally:
        server.stop()


def config(url, ca_file=None):
    trust = f'ca_file = "{ca_file}"\n' if ca_file else ""
    return f'[mail]\nfrom = "한빛 API <api@example.com>"\nsmtp = "{url}"\n{trust}'
