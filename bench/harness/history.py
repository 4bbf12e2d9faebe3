"""A gateway with a large usage log, which is written straight into SQLite once a run, and then packed."""

import os
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

from harness import gateway
from harness.errors import BenchError
from harness.gateway import Gateway
from harness.server import Server
from harness.session import Session

CUSTOMERS = 1000
DAYS = 30
DAY_MS = 86_400_000
ROWS_AT_A_TIME = 65_536
ROWS_A_BLOCK = 4096
PACK_SECONDS = 1200
# Enough for every value that the searches expect to find.
FEWEST_ROWS = 1000

# Positions among the keys, and among the customers in the order of their making.
HOT, COLD = 0, 1

ROUTES = f"""{gateway.ROUTES}
[[routes]]
name = "command"
method = "POST"
path = "/devices/{{id}}/commands"
price = {gateway.PRICE}

[[routes]]
name = "remove-device"
method = "DELETE"
path = "/devices/{{id}}"
price = {gateway.PRICE}

[[routes]]
name = "never-called"
path = "/never-called"
price = {gateway.PRICE}
"""

ADD_ROWS = Path(__file__).with_name("history.sql").read_text()
ADD_CALLERS = """
    CREATE TEMP TABLE callers (caller INTEGER PRIMARY KEY, customer_id, key_id);
    INSERT INTO callers SELECT row_number() OVER (ORDER BY customer_id) - 1, customer_id, id FROM keys;
"""
ADD_TO_DAYS = f"""
    INSERT INTO usage_daily (day, customer_id, route, calls, errors, duration_ms, charged)
    SELECT (seq >> 12) / {DAY_MS}, customer_id, route, count(*), sum(status >= 500), sum(duration_ms), sum(charged)
    FROM usage WHERE seq >= :first_seq GROUP BY 1, 2, 3
    ON CONFLICT DO UPDATE SET calls = calls + excluded.calls, errors = errors + excluded.errors,
        duration_ms = duration_ms + excluded.duration_ms, charged = charged + excluded.charged
"""
# Each customer has one grant.
SETTLE = """
    UPDATE grants SET remaining = credits
        - (SELECT coalesce(sum(charged), 0) FROM usage_daily WHERE customer_id = grants.customer_id);
    UPDATE accounts SET balance = (SELECT remaining FROM grants WHERE customer_id = accounts.customer_id);
"""


def start(session: Session, upstream: Server, name: str = "Paystile") -> tuple[Gateway, list[str]]:
    """Returns it with one key for each customer."""
    settings = f'database = "sqlite:{_database(session)}"'
    paystile = gateway.start(session, upstream, name=name, server_settings=settings, tables=ROUTES)
    keys = session.shared_directory / "history.keys"
    if not keys.exists():
        made = paystile.add_customers(CUSTOMERS)
        paystile.process.stop()
        started = time.monotonic()
        _fill(_database(session), session.rows)
        print(f"wrote {session.rows:,} rows in {time.monotonic() - started:.0f} s", file=sys.stderr)
        keys.write_text("\n".join(made))
        paystile.restart(session)
        _await_packing(_database(session))
    return paystile, keys.read_text().split()


def size(session: Session) -> tuple[int, int]:
    """Returns the database's bytes and its usage rows."""
    return bytes_and_rows(_database(session))


def bytes_and_rows(path: Path) -> tuple[int, int]:
    """Free pages do not count, since later rows fill them."""
    with closing(sqlite3.connect(path)) as database:
        used, rows = database.execute(
            """SELECT (page_count - freelist_count) * page_size,
                   (SELECT count(*) FROM usage) + (SELECT coalesce(sum(size), 0) FROM usage_blocks)
               FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
        ).fetchone()
    return used, rows


def _await_packing(path: Path) -> None:
    started = time.monotonic()
    with closing(sqlite3.connect(path)) as database:
        while database.execute("SELECT 1 FROM usage LIMIT 1 OFFSET ?", [ROWS_A_BLOCK - 1]).fetchall():
            if time.monotonic() - started > PACK_SECONDS:
                raise BenchError(f"the log was not packed after {PACK_SECONDS} s")
            time.sleep(0.5)
    print(f"the gateway packed them in {time.monotonic() - started:.0f} s", file=sys.stderr)


def _database(session: Session) -> Path:
    return session.shared_directory / "history.db"


def _fill(path: Path, rows: int) -> None:
    span_ms = DAYS * DAY_MS
    start_ms = int(time.time() * 1000) - span_ms
    whole = {"rows": rows, "customers": CUSTOMERS, "start_ms": start_ms, "span_ms": span_ms}
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -65536;" + ADD_CALLERS
        )
        for first in range(0, rows, ROWS_AT_A_TIME):
            first_seq = (start_ms + first * span_ms // rows) << 12
            last = min(first + ROWS_AT_A_TIME, rows) - 1
            for statement in (ADD_ROWS, ADD_TO_DAYS):
                database.execute(statement, whole | {"first": first, "last": last, "first_seq": first_seq})
        for table in ("customers", "keys", "grants"):
            database.execute(f"UPDATE {table} SET created_at = ?", [start_ms])
        database.executescript(SETTLE)
    # Otherwise the kernel writes it out during the rounds.
    with path.open("rb") as file:
        os.fsync(file.fileno())
