"""Calls a second with durability "power", with PostgreSQL and with TLS, against the base case."""

from pathlib import Path

from harness import gateway, nginx, postgres, report
from harness.load import Load
from harness.machine import HOST, tool
from harness.processes import START_SECONDS, run_to_end
from harness.rounds import alternate
from harness.session import Session

CUSTOMERS = 1000


def run(session: Session) -> None:
    upstream = nginx.start_upstream(session)
    database = postgres.start(session)
    certificate, key = _self_signed(session.directory())
    settings = {
        "Base": "",
        "Durability power": 'durability = "power"',
        "PostgreSQL": f'database = "{database.url}"',
        "TLS": f'tls = {{ cert = "{certificate}", key = "{key}" }}',
    }
    gateways = {
        name: gateway.start(session, upstream, name=name, server_settings=line)
        for name, line in settings.items()
    }
    gateways["PostgreSQL"].storage = [database.process]
    gateways["TLS"].certificate = certificate

    results = alternate(
        session,
        {name: (each, Load(each.add_customers(CUSTOMERS), gateway.PATH)) for name, each in gateways.items()},
    )
    for paystile in gateways.values():
        paystile.stop_and_verify()

    report.medians(results)
    for name in list(settings)[1:]:
        report.against(results, name, "Base")


def _self_signed(directory: Path) -> tuple[Path, Path]:
    certificate, key = directory / "cert.pem", directory / "key.pem"
    command = [
        tool("openssl"),
        "req",
        "-x509",
        "-nodes",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
    ]
    command += ["-subj", "/CN=bench", "-addext", f"subjectAltName=IP:{HOST}"]
    run_to_end("openssl", [*command, "-out", certificate, "-keyout", key], START_SECONDS)
    return certificate, key
