"""Calls a second for a POST of 1 KB with ten headers and a metered answer of 2 KB, against nginx."""

import json

from harness import gateway, nginx, report
from harness.load import Load
from harness.rounds import alternate_in_slices
from harness.session import Session

CUSTOMERS = 1000
PATH = "/v1/summaries"
TOKENS = 500
SENTENCE = "The sensor went offline at noon, and came back without a restart. "

# The load adds Host, Authorization and Content-Length.
HEADERS = {
    "Accept": "application/json",
    "Accept-Encoding": "gzip, deflate, br",
    "Accept-Language": "en-US,en;q=0.9",
    "Content-Type": "application/json",
    "User-Agent": "example-sdk/2.4.1 python/3.12.3 (Linux; x86_64)",
    "X-Client-Retry-Count": "0",
    "X-Request-Id": "6f1c9a52-7d3e-4b80-a1f4-0c5e8d2b9a37",
}

# An answer whose tokens were not read would cost `max`, and fail the audit.
ROUTE = f"""
[[routes]]
method = "POST"
path = "{PATH}"
price = 0
metered.max = 100
metered.units = [{{ json = "/usage/tokens", credits = {gateway.PRICE}, per = {TOKENS} }}]
"""


def run(session: Session) -> None:
    upstream = nginx.start_upstream(session, _document(2048, usage={"tokens": TOKENS}))
    paystile = gateway.start(session, upstream, tables=ROUTE)
    load = Load(paystile.add_customers(CUSTOMERS), PATH, "POST", HEADERS, _document(1024, model="small"))
    servers = [nginx.start_proxy(session, upstream), paystile]

    results = alternate_in_slices(session, {server.process.name: (server, load) for server in servers})
    paystile.stop_and_verify()

    report.medians(results)
    report.against(results, "Paystile", "nginx")
    calls = sum(sample.calls for sample in results["Paystile"])
    print(f"All {calls:,} counted calls were charged, and the books verify.")


def _document(size: int, **fields: object) -> str:
    """JSON of `size` bytes, with `fields` after its text."""
    room = size - len(json.dumps({"text": "", **fields}))
    return json.dumps({"text": (SENTENCE * size)[:room], **fields})
