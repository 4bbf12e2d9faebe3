"""The time to start, and resident memory, with 1,000,000 customers on SQLite."""

import hashlib
import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from statistics import median

from harness import gateway, nginx, report
from harness.load import Load, measure
from harness.session import Session

MB = 10**6
CUSTOMERS = 1_000_000
# More than a turn of load can use.
KEYS_A_TURN, SECONDS_A_TURN = 250_000, 5

# The rows that `customer import` would write, in a fraction of its time. An id holds the time of its making.
FILL = f"""
    PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -262144;
    BEGIN;
    CREATE TEMP TABLE made AS
        WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {CUSTOMERS})
        SELECT n, 1750000000000 + n AS at, (1750000000000 + n) << 21 AS id, printf('%016x', n) AS tag FROM numbers;
    INSERT INTO customers (id, name, email, email_folded, external_id, plan, status, created_at, search_text)
        SELECT id, 'Customer ' || n, tag || '@example.com', tag || '@example.com', 'crm-' || tag, 'default',
            'active', at, printf('customer %d %s@example.com crm-%s', n, tag, tag) FROM made;
    INSERT INTO accounts (customer_id, version, stamp, balance, grants_made)
        SELECT id, 1, random(), {gateway.AMPLE_CREDITS}, 1 FROM made;
    INSERT INTO grants (customer_id, number, kind, credits, remaining, created_at)
        SELECT id, 1, 'manual', {gateway.AMPLE_CREDITS}, {gateway.AMPLE_CREDITS}, at FROM made;
    INSERT INTO keys (id, customer_id, hash, created_at) SELECT id + 1, id, hash_of_key(n), at FROM made;
    COMMIT;
"""


def run(session: Session) -> None:
    file = session.directory() / "million.db"
    settings = f'database = "sqlite:{file}"'
    paystile = gateway.start(session, nginx.start_upstream(session), server_settings=settings)
    paystile.process.stop()
    _fill(file)

    starts = []
    for _ in range(session.rounds):
        paystile.process.stop()
        began = time.monotonic()
        paystile.restart(session)
        starts.append(time.monotonic() - began)
    at_start = paystile.process.peak_memory()

    called = 0
    while called < CUSTOMERS:
        keys = [_key(number % CUSTOMERS) for number in range(called, called + KEYS_A_TURN)]
        called += min(measure(session, paystile, Load(keys, gateway.PATH), SECONDS_A_TURN).calls, len(keys))
    under_load = paystile.process.peak_memory()
    paystile.stop_and_verify()

    report.limit("Start", median(starts), "s", under=5)
    report.limit("Peak memory, once started", at_start / MB, "MB", under=600)
    report.limit("Peak memory, once every customer has called", under_load / MB, "MB", under=600)


def _key(number: int) -> str:
    return f"key-{number:044}"


def _fill(path: Path) -> None:
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.create_function(
            "hash_of_key", 1, lambda number: hashlib.sha256(_key(number).encode()).digest()
        )
        database.executescript(FILL)
    # Otherwise the kernel writes it out during the starts.
    with path.open("rb") as file:
        os.fsync(file.fileno())
