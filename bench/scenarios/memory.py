"""Resident memory when idle, under load with 100,000 customers, and added by a 1 GB response."""

from harness import gateway, nginx, report
from harness.client import download
from harness.errors import BenchError
from harness.load import Load, measure
from harness.rounds import warm_up
from harness.session import Session

MB = 10**6
CUSTOMERS = 100_000
RESPONSE_BYTES = 1000 * MB


def run(session: Session) -> None:
    paystile = gateway.start(session, nginx.start_upstream(session))
    report.limit("Idle", paystile.process.reset_peak_memory() / MB, "MB", under=30)
    report.limit("Added by a 1 GB response", _added_by_large_response(session) / MB, "MB", under=20)

    load = Load(paystile.import_customers(CUSTOMERS), gateway.PATH)
    # What the import took is no part of serving.
    paystile.restart(session)
    warm_up(session, paystile, load)
    sample = measure(session, paystile, load, session.seconds)
    peak = paystile.process.peak_memory()
    paystile.stop_and_verify()
    report.medians({f"{CUSTOMERS:,} customers": [sample]})
    report.limit(f"Under load with {CUSTOMERS:,} customers", peak / MB, "MB", under=250)


def _added_by_large_response(session: Session) -> int:
    directory = session.directory()
    (directory / "small").write_text("small")
    with (directory / "large").open("wb") as file:
        file.truncate(RESPONSE_BYTES)
    upstream = nginx.start(session, "files", session.cores.load, f"alias {directory}/; sendfile on;")
    routes = f'[[routes]]\npath = "/{{file}}"\nprice = {gateway.PRICE}'
    paystile = gateway.start(session, upstream, tables=routes)
    headers = {"Authorization": f"Bearer {paystile.add_customers(1)[0]}"}
    with paystile.audit() as tally:
        download(paystile.port, "/small", headers)
        before = paystile.process.reset_peak_memory()
        received, _ = download(paystile.port, "/large", headers)
        added = paystile.process.peak_memory() - before
        tally.answered = 2
    if received != RESPONSE_BYTES:
        raise BenchError(f"received {received:,} of {RESPONSE_BYTES:,} bytes")
    paystile.stop_and_verify()
    return added
