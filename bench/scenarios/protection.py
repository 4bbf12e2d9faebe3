"""What a circuit breaker and a rate limit cost together, against Paystile with neither."""

from harness import gateway, nginx, report
from harness.client import request
from harness.errors import BenchError
from harness.load import Load
from harness.rounds import alternate, ratios
from harness.session import Session

CUSTOMERS = 1000
TARGET = 0.95

# The limit is checked on every call and never reached.
PROTECTION = """
[upstreams.devices.circuit_breaker]
sliding_window_size = 100

[plans.default]
rate_limit = { requests = 100000, per = "1s" }
"""


def run(session: Session) -> None:
    upstream = nginx.start_upstream(session)
    plain = gateway.start(session, upstream, name="Plain")
    protected = gateway.start(session, upstream, name="Protected", tables=gateway.ROUTES + PROTECTION)
    plain_load = Load(plain.add_customers(CUSTOMERS), gateway.PATH)
    protected_load = Load(protected.add_customers(CUSTOMERS), gateway.PATH)

    results = alternate(session, {"Plain": (plain, plain_load), "Protected": (protected, protected_load)})
    _check_both_were_on(protected, protected_load.keys[0])
    plain.stop_and_verify()
    protected.stop_and_verify()

    ours, peers = results["Protected"], results["Plain"]
    report.medians(results)
    report.ratio("Calls/s against plain", ratios(ours, peers, lambda s: s.calls_per_second), at_least=TARGET)
    report.ratio("CPU per call against plain", ratios(ours, peers, lambda s: s.cpu_us_per_call))


def _check_both_were_on(paystile: gateway.Gateway, key: str) -> None:
    breaker = paystile.admin("GET", "/v1/upstreams")["items"][0]["breaker"]
    if breaker["failure_rate"] != 0:
        raise BenchError(f"the breaker did not record a window of successes: {breaker}")
    response = request(paystile.port, "GET", gateway.PATH, {"Authorization": f"Bearer {key}"})
    if "x-ratelimit-remaining" not in response.header_names:
        raise BenchError("the calls were not rate limited")
