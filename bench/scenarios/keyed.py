"""POSTs a second with a new Idempotency-Key on each, against POSTs with none, on SQLite."""

from dataclasses import replace

from harness import gateway, nginx, report
from harness.errors import BenchError
from harness.load import Load
from harness.rounds import alternate, median_of, ratios
from harness.session import Session

CUSTOMERS = 1000
TARGET_CALLS_PER_SECOND = 5000
PATH = "/devices/42/commands"

ROUTES = f"""
[[routes]]
name = "command"
method = "POST"
path = "/devices/{{id}}/commands"
price = {gateway.PRICE}
"""


def run(session: Session) -> None:
    upstream = nginx.start_upstream(session)
    unkeyed = gateway.start(session, upstream, name="Unkeyed", tables=ROUTES)
    keyed = gateway.start(session, upstream, name="Keyed", tables=ROUTES)
    load = Load(unkeyed.add_customers(CUSTOMERS), PATH, "POST", body='{"action":"reboot"}')
    keyed_load = replace(load, keys=keyed.add_customers(CUSTOMERS), unique_header="Idempotency-Key")

    # A replay is free, so a key that came twice would fail the round's audit.
    results = alternate(session, {"Unkeyed": (unkeyed, load), "Keyed": (keyed, keyed_load)})
    if keyed.admin("GET", "/v1/usage?limit=1")["items"][0]["idempotency_key"] is None:
        raise BenchError("the keyed calls had no key")
    unkeyed.stop_and_verify()
    keyed.stop_and_verify()

    ours, peers = results["Keyed"], results["Unkeyed"]
    report.medians(results)
    report.ratio("Calls/s against unkeyed", ratios(ours, peers, lambda s: s.calls_per_second))
    report.ratio("CPU per call against unkeyed", ratios(ours, peers, lambda s: s.cpu_us_per_call))
    report.rate("Keyed calls/s", median_of(ours, lambda s: s.calls_per_second), TARGET_CALLS_PER_SECOND)
