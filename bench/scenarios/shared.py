"""Calls a second on PostgreSQL with 1,000 customers, against --baseline, another build."""

from harness import gateway, nginx, postgres, report
from harness.baseline import BASELINE, OURS, compare
from harness.rounds import alternate
from harness.server import Server
from harness.session import Session

TARGET = 2


def run(session: Session) -> None:
    upstream = nginx.start_upstream(session)
    # Not in turns of a second: a node forgets keys within that time, so each turn would start cold.
    results = compare(session, lambda build, name: _start(build, upstream, name), alternate)
    target = None if session.baseline == session.binary else TARGET
    report.against(results, OURS, BASELINE, at_least=target)
    calls = sum(sample.calls for samples in results.values() for sample in samples)
    print(f"All {calls:,} counted calls were charged, and the books verify.")


def _start(session: Session, upstream: Server, name: str) -> gateway.Gateway:
    """Each build has a server of its own, so that neither pays for the other's vacuum."""
    database = postgres.start(session)
    paystile = gateway.start(session, upstream, name=name, server_settings=f'database = "{database.url}"')
    paystile.storage = [database.process]
    return paystile
