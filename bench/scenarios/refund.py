"""Seconds and memory to refund 1,000,000 calls of 1,000 customers under load, on SQLite and on PostgreSQL."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from harness import gateway, history, nginx, postgres, report
from harness.errors import BenchError
from harness.gateway import Gateway
from harness.load import Load, measure
from harness.session import Session

# One row in 211 is a server error, which has no charge to refund.
ROWS = 1_005_000
CALLS_PER_SECOND = 500
MB = 10**6


def run(session: Session) -> None:
    # A log of its own, since the refund changes it.
    session = replace(session, rows=min(session.rows, ROWS), shared_directory=session.directory())
    upstream = nginx.start_upstream(session)
    paystile, keys = history.start(session, upstream)
    paystile.process.stop()
    url = postgres.start(session).url
    paystile.copy_to(url)
    load = Load(keys, gateway.PATH, connections=16, calls_per_second=CALLS_PER_SECOND)

    paystile.restart(session)
    _refund(session, "SQLite", paystile, load)
    paystile = gateway.start(session, upstream, server_settings=f'database = "{url}"', tables=history.ROUTES)
    _refund(session, "PostgreSQL", paystile, load)


def _refund(session: Session, store: str, paystile: Gateway, load: Load) -> None:
    body = {"filter": {"from": "2001-01-01", "to": datetime.now(UTC).isoformat()}, "reference": "incident"}
    expected = paystile.admin("POST", "/v1/refunds", body | {"dry_run": True})

    def timed() -> tuple[Any, float]:
        started = time.monotonic()
        return paystile.admin("POST", "/v1/refunds", body), time.monotonic() - started

    paystile.process.reset_peak_memory()
    with ThreadPoolExecutor(1) as pool:
        refund = pool.submit(timed)
        samples = [measure(session, paystile, load, session.seconds)]
        while not refund.done():
            samples.append(measure(session, paystile, load, session.seconds))
    refunded, seconds = refund.result()
    peak = paystile.process.peak_memory()
    if refunded != expected or refunded["calls"] < 0.99 * session.rows:
        raise BenchError(f"of {session.rows:,} rows, the dry run gave {expected} and the refund {refunded}")
    paystile.stop_and_verify()

    what = f"{refunded['calls']:,} calls of {refunded['customers']:,} customers on {store}"
    report.limit(what, seconds, "s", under=30)
    report.limit("Peak memory", peak / MB, "MB", under=100)
    calls, p99_ms = sum(each.calls for each in samples), max(each.p99_us for each in samples) / 1000
    print(f"Meanwhile {calls:,} calls had no error, with a p99 of at most {p99_ms:.1f} ms")
