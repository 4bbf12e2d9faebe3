"""Calls a second on one core, with SQLite and 1,000 customers, against plain nginx."""

from harness import gateway, nginx, report
from harness.load import Load
from harness.rounds import alternate, ratios
from harness.session import Session

CUSTOMERS = 1000
TARGET = 0.6


def run(session: Session) -> None:
    upstream = nginx.start_upstream(session)
    peer = nginx.start_proxy(session, upstream)
    paystile = gateway.start(session, upstream)
    load = Load(paystile.add_customers(CUSTOMERS), gateway.PATH)

    results = alternate(session, {"nginx": (peer, load), "Paystile": (paystile, load)})
    paystile.stop_and_verify()

    ours, peers = results["Paystile"], results["nginx"]
    report.medians(results)
    report.ratio("Calls/s against nginx", ratios(ours, peers, lambda s: s.calls_per_second), at_least=TARGET)
    report.ratio("CPU per call against nginx", ratios(ours, peers, lambda s: s.cpu_us_per_call))
    print(f"All {sum(sample.calls for sample in ours):,} counted calls were charged, and the books verify.")
