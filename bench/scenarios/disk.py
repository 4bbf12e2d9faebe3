"""The bytes that a call adds to SQLite, flat out and at 100 calls a second."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from harness import gateway, history, nginx, report
from harness.errors import BenchError
from harness.load import Load, measure
from harness.server import Server
from harness.session import Session

CUSTOMERS = 1000
QUIET_RATE = 100
# Long enough for two blocks.
QUIET_SECONDS = 95
BUSY_SECONDS = 10


def run(session: Session) -> None:
    upstream = nginx.start_upstream(session)
    _measure(session, upstream, 0, BUSY_SECONDS)
    _measure(session, upstream, QUIET_RATE, QUIET_SECONDS)


def _measure(session: Session, upstream: Server, rate: int, seconds: int) -> None:
    """Compares moments at which a block has just been written, when few rows wait in the table."""
    path = session.directory() / "paystile.db"
    paystile = gateway.start(session, upstream, server_settings=f'database = "sqlite:{path}"')
    keys = paystile.add_customers(CUSTOMERS)
    load = Load(keys, gateway.PATH, connections=4 if rate else 64, calls_per_second=rate)
    sizes: dict[int, tuple[int, int]] = {}
    with ThreadPoolExecutor(1) as pool:
        sample = pool.submit(measure, session, paystile, load, seconds)
        while not sample.done():
            if (blocks := _blocks(path)) and blocks not in sizes:
                sizes[blocks] = history.bytes_and_rows(path)
            time.sleep(0.1)
    calls_per_second = sample.result().calls_per_second
    paystile.stop_and_verify()
    if len(sizes) < 2:
        raise BenchError(f"{calls_per_second:,.0f} calls a second made fewer than two blocks")
    (first_bytes, first_rows), (last_bytes, last_rows) = sizes[min(sizes)], sizes[max(sizes)]
    rows = last_rows - first_rows
    what = f"Disk bytes a row at {calls_per_second:,.0f} calls a second, over {rows:,} rows"
    report.limit(what, (last_bytes - first_bytes) / rows, "bytes", under=40)


def _blocks(path: Path) -> int:
    with closing(sqlite3.connect(path)) as database:
        return int(database.execute("SELECT count(*) FROM usage_blocks").fetchone()[0])
