"""Unary gRPC calls a second on one core, for one customer, against nginx's grpc_pass."""

from functools import partial

from harness import gateway, grpc, report
from harness.rounds import WARM_UP_SECONDS, take_turns
from harness.session import Session

ROUTES = f"""
[[routes]]
method = "POST"
path = "{grpc.PATH}"
price = {gateway.PRICE}
"""


def run(session: Session) -> None:
    upstream = grpc.start_upstream(session)
    paystile = gateway.start(session, upstream, upstream_settings="http2 = true", tables=ROUTES)
    key = paystile.add_customers(1)[0]
    servers = [grpc.start_proxy(session, upstream), paystile]

    contenders = {server.process.name: partial(grpc.measure, session, server, key) for server in servers}
    for measure in contenders.values():
        measure(WARM_UP_SECONDS)
    results = take_turns(session, contenders)
    paystile.stop_and_verify()

    report.medians(results)
    report.against(results, "Paystile", "nginx")
    calls = sum(sample.calls for sample in results["Paystile"])
    print(f"All {calls:,} counted calls were charged, and the books verify.")
