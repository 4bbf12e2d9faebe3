"""Calls a second on one core, with SQLite and 1,000 customers, against nginx, HAProxy and a Lua plugin."""

from harness import gateway, haproxy, nginx, plugin, report
from harness.load import Load
from harness.rounds import alternate_in_slices
from harness.session import Session

CUSTOMERS = 1000


def run(session: Session) -> None:
    upstream = nginx.start_upstream(session)
    paystile = gateway.start(session, upstream)
    load = Load(paystile.add_customers(CUSTOMERS), gateway.PATH)
    servers = [
        nginx.start_proxy(session, upstream),
        paystile,
        plugin.start_proxy(session, upstream, load.keys),
        haproxy.start_proxy(session, upstream),
    ]

    results = alternate_in_slices(session, {server.process.name: (server, load) for server in servers})
    paystile.stop_and_verify()

    report.medians(results)
    report.against(results, "Paystile", "nginx", at_least=0.75, aim=0.9)
    report.against(results, "Paystile", plugin.NAME, at_least=4.5, aim=7)
    report.against(results, "Paystile", "HAProxy")
    calls = sum(sample.calls for sample in results["Paystile"])
    print(f"All {calls:,} counted calls were charged, and the books verify.")
