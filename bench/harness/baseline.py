"""Measures this build beside --baseline, each with 1,000 customers of its own."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from harness import gateway, report
from harness.load import Load
from harness.rounds import Results
from harness.server import Server
from harness.session import Session

CUSTOMERS = 1000
OURS, BASELINE = "This build", "Baseline"


def compare(
    session: Session,
    start: Callable[[Session, str], gateway.Gateway],
    run_rounds: Callable[[Session, Mapping[str, tuple[Server, Load]]], Results],
) -> Results:
    """Verifies both builds' books, and prints their medians. `start` is given a build's session and its name."""
    builds = [start(session, OURS), start(replace(session, binary=session.baseline), BASELINE)]
    results = run_rounds(
        session,
        {each.process.name: (each, Load(each.add_customers(CUSTOMERS), gateway.PATH)) for each in builds},
    )
    for each in builds:
        each.stop_and_verify()

    report.facts({"Build": str(session.binary), "Baseline": str(session.baseline)})
    report.medians(results)
    return results
