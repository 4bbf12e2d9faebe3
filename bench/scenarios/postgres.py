"""Calls a second on PostgreSQL for one hot customer, against a transaction for each call."""

from statistics import median

from harness import gateway, nginx, postgres, report
from harness.load import Load, measure
from harness.rounds import WARM_UP_SECONDS
from harness.session import Session

TARGET = 5
CLIENTS = 16

TABLES = """
    CREATE TABLE plain_accounts (id bigint PRIMARY KEY, balance bigint NOT NULL);
    INSERT INTO plain_accounts VALUES (1, 1000000000000);
    CREATE TABLE plain_usage (
        id bigserial PRIMARY KEY, customer bigint, time timestamptz, path text, status int, charged bigint);
    CREATE INDEX ON plain_usage (customer, id);
"""

# Only the database's share of a call: pgbench proxies nothing.
ONE_CALL = """
    BEGIN;
    UPDATE plain_accounts SET balance = greatest(balance - 1, 0) WHERE id = 1;
    INSERT INTO plain_usage VALUES (DEFAULT, 1, now(), '/devices/42', 200, 1);
    COMMIT;
"""


def run(session: Session) -> None:
    database = postgres.start(session)
    database.run(TABLES)
    paystile = gateway.start(
        session, nginx.start_upstream(session), server_settings=f'database = "{database.url}"'
    )
    load = Load(paystile.add_customers(1), gateway.PATH)

    measure(session, paystile, load, WARM_UP_SECONDS)
    ours, peers = [], []
    for _ in range(session.rounds):
        peers.append(database.transactions_per_second(session, ONE_CALL, CLIENTS))
        ours.append(measure(session, paystile, load, session.seconds).calls_per_second)
    paystile.stop_and_verify()

    rows = [[f"pgbench, {CLIENTS} clients", f"{median(peers):,.0f}"], ["Paystile", f"{median(ours):,.0f}"]]
    report.table(["Median", "Calls/s"], rows)
    report.ratio(
        "Calls/s against pgbench",
        [our / peer for our, peer in zip(ours, peers, strict=True)],
        at_least=TARGET,
    )
