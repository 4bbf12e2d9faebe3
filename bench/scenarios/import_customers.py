"""Seconds to import 100,000 customers with keys, on SQLite and on PostgreSQL."""

import time

from harness import gateway, nginx, postgres, report
from harness.client import request
from harness.errors import BenchError
from harness.session import Session

CUSTOMERS = 100_000
TARGET_SECONDS = 30


def run(session: Session) -> None:
    upstream = nginx.start_upstream(session)
    file = session.directory() / "customers.csv"
    keys = gateway.write_customers(file, CUSTOMERS)
    stores = {"SQLite": "", "PostgreSQL": f'database = "{postgres.start(session).url}"'}
    for store, settings in stores.items():
        paystile = gateway.start(session, upstream, server_settings=settings)
        started = time.monotonic()
        imported = paystile.import_file(file)
        seconds = time.monotonic() - started

        if (imported["customers"], imported["keys"]) != (CUSTOMERS, CUSTOMERS):
            raise BenchError(f"{CUSTOMERS:,} rows gave {imported}")
        for key in (keys[0], keys[-1]):
            if request(paystile.port, "GET", gateway.PATH, {"X-API-Key": key}).status != 200:
                raise BenchError(f"an imported key does not work on {store}")
        paystile.stop_and_verify()
        report.limit(f"{CUSTOMERS:,} customers on {store}", seconds, "s", under=TARGET_SECONDS)
