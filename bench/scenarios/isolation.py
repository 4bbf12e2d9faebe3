"""A healthy upstream's p99 while another is hung with its bulkhead full, against its p99 alone."""

import socket
from contextlib import ExitStack, closing
from http.client import HTTPConnection

from harness import gateway, nginx, report
from harness.client import request
from harness.errors import BenchError
from harness.load import Load
from harness.machine import HOST
from harness.rounds import alternate, ratios
from harness.session import Session

CUSTOMERS = 1000
TARGET = 1.5
HUNG_PATH = "/hung"

# A call takes two of the gateway's open files, and many systems allow only 1,024.
SLOTS = 256


def run(session: Session) -> None:
    upstream = nginx.start_upstream(session)
    with ExitStack() as hung_calls:
        # The kernel completes its connections, and nobody ever reads them.
        hung = hung_calls.enter_context(socket.create_server((HOST, 0), backlog=SLOTS))
        tables = gateway.ROUTES + _hung_tables(hung.getsockname()[1])
        alone = gateway.start(session, upstream, name="Alone")
        beside = gateway.start(session, upstream, name="Beside a hung one", tables=tables)
        alone_load = Load(alone.add_customers(CUSTOMERS), gateway.PATH)
        beside_load = Load(beside.add_customers(CUSTOMERS), gateway.PATH)

        for key in beside_load.keys[:SLOTS]:
            caller = hung_calls.enter_context(closing(HTTPConnection(HOST, beside.port)))
            caller.request("GET", HUNG_PATH, headers={"Authorization": f"Bearer {key}"})
        beside.process.wait_until(lambda: _hung_calls(beside) == SLOTS)

        results = alternate(
            session, {"Alone": (alone, alone_load), "Beside a hung one": (beside, beside_load)}
        )
        _check_still_full(beside, beside_load.keys[0])
    alone.stop_and_verify()
    beside.stop_and_verify()

    ours, peers = results["Beside a hung one"], results["Alone"]
    report.medians(results)
    report.ratio("p99 against alone", ratios(ours, peers, lambda s: s.p99_us), at_most=TARGET)
    report.ratio("Calls/s against alone", ratios(ours, peers, lambda s: s.calls_per_second))
    print(f"All {SLOTS} slots of the hung upstream were taken throughout.")


def _hung_tables(port: int) -> str:
    return f"""
        [upstreams.hung]
        url = "http://{HOST}:{port}"
        timeout = {{ connect = "1d", read = "1d", call = "1d" }}
        bulkhead = {{ max_concurrent_calls = {SLOTS} }}

        [[routes]]
        path = "{HUNG_PATH}"
        upstream = "hung"
        price = {gateway.PRICE}
    """


def _hung_calls(paystile: gateway.Gateway) -> int:
    upstreams = paystile.admin("GET", "/v1/upstreams")["items"]
    return sum(upstream["in_flight"] for upstream in upstreams if upstream["name"] == "hung")


def _check_still_full(paystile: gateway.Gateway, key: str) -> None:
    if (calls := _hung_calls(paystile)) != SLOTS:
        raise BenchError(f"the hung upstream ended with {calls} of its {SLOTS} slots taken")
    response = request(paystile.port, "GET", HUNG_PATH, {"Authorization": f"Bearer {key}"})
    if response.status != 503 or "upstream_busy" not in response.text:
        raise BenchError(f"a full bulkhead answered {response.status}: {response.text}")
