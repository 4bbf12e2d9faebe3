"""The median added at one connection, and p99 at 64 connections and half load, against nginx's."""

from dataclasses import replace
from math import inf

from harness import gateway, nginx, report
from harness.errors import BenchError
from harness.load import Load, measure
from harness.rounds import alternate, median_of, ratios
from harness.session import Session

CUSTOMERS = 1000
NEAR_THE_PACE = 0.8


def run(session: Session) -> None:
    upstream = nginx.start_upstream(session)
    paystile = gateway.start(session, upstream)
    proxies = {"nginx": nginx.start_proxy(session, upstream), "Paystile": paystile}
    load = Load(paystile.add_customers(CUSTOMERS), gateway.PATH)

    single = replace(load, connections=1)
    alone = alternate(
        session, {name: (each, single) for name, each in {"Direct": upstream, **proxies}.items()}
    )
    full = min(measure(session, each, load, session.seconds).calls_per_second for each in proxies.values())
    half = replace(load, calls_per_second=round(full / 2))
    paced = alternate(session, {name: (each, half) for name, each in proxies.items()})
    paystile.stop_and_verify()
    for name, samples in paced.items():
        if (rate := median_of(samples, lambda s: s.calls_per_second)) < NEAR_THE_PACE * half.calls_per_second:
            raise BenchError(f"{name} got {rate:,.0f} calls/s, paced to {half.calls_per_second:,}")

    print("\nOne connection:")
    report.medians(alone)
    added = [
        (ours.p50_us - direct.p50_us) / (peer.p50_us - direct.p50_us) if peer.p50_us > direct.p50_us else inf
        for direct, peer, ours in zip(alone["Direct"], alone["nginx"], alone["Paystile"], strict=True)
    ]
    report.ratio("Added median against nginx's", added, at_most=1.5, aim=1)
    print(f"\n{half.connections} connections, paced to {half.calls_per_second:,} calls/s:")
    report.medians(paced)
    p99 = ratios(paced["Paystile"], paced["nginx"], lambda s: s.p99_us)
    report.ratio("p99 against nginx's", p99, at_most=3, aim=1.5)
