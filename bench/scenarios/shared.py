"""Calls a second on PostgreSQL with 1,000 customers, against --baseline, another build."""

from dataclasses import replace

from harness import gateway, nginx, postgres, report
from harness.load import Load
from harness.rounds import alternate
from harness.server import Server
from harness.session import Session

CUSTOMERS = 1000
TARGET = 2


def run(session: Session) -> None:
    upstream = nginx.start_upstream(session)
    ours = _start(session, upstream, "This build")
    baseline = _start(replace(session, binary=session.baseline), upstream, "Baseline")
    # Not in turns of a second: a node forgets keys within that time, so each turn would start cold.
    results = alternate(
        session,
        {
            each.process.name: (each, Load(each.add_customers(CUSTOMERS), gateway.PATH))
            for each in (ours, baseline)
        },
    )
    ours.stop_and_verify()
    baseline.stop_and_verify()

    report.facts({"Build": str(session.binary), "Baseline": str(session.baseline)})
    report.medians(results)
    target = None if session.baseline == session.binary else TARGET
    report.against(results, "This build", "Baseline", at_least=target)
    calls = sum(sample.calls for samples in results.values() for sample in samples)
    print(f"All {calls:,} counted calls were charged, and the books verify.")


def _start(session: Session, upstream: Server, name: str) -> gateway.Gateway:
    """Each build has a server of its own, so that neither pays for the other's vacuum."""
    database = postgres.start(session)
    paystile = gateway.start(session, upstream, name=name, server_settings=f'database = "{database.url}"')
    paystile.storage = [database.process]
    return paystile
