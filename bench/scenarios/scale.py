"""Calls a second with 100,000 customers, 1,000 routes or a large usage log, against the base case."""

from harness import gateway, history, nginx, report
from harness.load import Load
from harness.rounds import alternate
from harness.session import Session

CUSTOMERS = 1000
MANY_CUSTOMERS = 100_000
MANY_ROUTES = 1000


def run(session: Session) -> None:
    upstream = nginx.start_upstream(session)
    stored, stored_keys = history.start(session, upstream, f"{session.rows:,} rows")
    base = gateway.start(session, upstream, name="Base")
    crowded = gateway.start(session, upstream, name=f"{MANY_CUSTOMERS:,} customers")
    prefixes = [f"/v1/group-{number // 10}/kind-{number % 10}" for number in range(MANY_ROUTES)]
    routes = "".join(
        f'[[routes]]\nmethod = "GET"\npath = "{prefix}/{{id}}"\nprice = {gateway.PRICE}\n'
        for prefix in prefixes
    )
    routed = gateway.start(session, upstream, name=f"{MANY_ROUTES:,} routes", tables=routes)
    paths = [f"{prefix}/42" for prefix in prefixes]
    cases = [
        (base, Load(base.add_customers(CUSTOMERS), gateway.PATH)),
        (crowded, Load(crowded.import_customers(MANY_CUSTOMERS), gateway.PATH)),
        (routed, Load(routed.add_customers(CUSTOMERS), paths[0], paths=paths)),
        (stored, Load(stored_keys, gateway.PATH)),
    ]

    results = alternate(session, {paystile.process.name: (paystile, load) for paystile, load in cases})
    for paystile, _ in cases:
        paystile.stop_and_verify()

    report.medians(results)
    for paystile in (crowded, routed, stored):
        report.against(results, paystile.process.name, "Base", at_least=0.8, aim=0.95)
