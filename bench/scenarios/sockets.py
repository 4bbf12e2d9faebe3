"""The memory of 10,000 idle WebSockets, and small messages per CPU second, against nginx."""

import time
from collections.abc import Sequence
from functools import partial

from harness import gateway, report, websocket
from harness.errors import BenchError
from harness.load import Sample
from harness.machine import allow_most_open_files
from harness.rounds import WARM_UP_SECONDS, ratios, take_turns
from harness.server import Server
from harness.session import Session

MB = 10**6
CUSTOMERS = 1000
IDLE_SOCKETS = 10_000
FEWEST_TO_SCALE_FROM = 9000
# For a proxy's listeners, logs and database.
SPARE_FILES = 200
BUSY_SOCKETS = 64
METERED = "Paystile, metered"

ROUTE = f'[[routes]]\nmethod = "GET"\npath = "{websocket.PATH}"\nprice = 0\n'
BY_THE_HOUR = ROUTE + f'websocket = {{ credits = {gateway.PRICE}, per = "1h" }}'
BY_THE_MESSAGE = f"""{ROUTE}
websocket = {{}}
metered = {{ max = 1000000000, hold = 1000, units = [{{ json = "/readings", credits = {gateway.PRICE} }}] }}
"""


def run(session: Session) -> None:
    files = allow_most_open_files()
    upstream = websocket.start_upstream(session)
    _messages(session, upstream)
    _idle(session, upstream, files)


def _messages(session: Session, upstream: Server) -> None:
    peer = websocket.start_proxy(session, upstream, BUSY_SOCKETS)
    paystile = gateway.start(session, upstream, tables=BY_THE_HOUR)
    metered = gateway.start(session, upstream, name=METERED, tables=BY_THE_MESSAGE)
    keys = paystile.add_customers(BUSY_SOCKETS)
    contenders = {
        "nginx": partial(_measure, peer, keys),
        "Paystile": partial(_measure, paystile, keys),
        METERED: partial(_measure, metered, metered.add_customers(BUSY_SOCKETS), is_metered=True),
    }
    for measure in contenders.values():
        measure(WARM_UP_SECONDS)
    results = take_turns(session, contenders)
    paystile.stop_and_verify()
    metered.stop_and_verify()

    report.medians(results)
    print("A call is a message and its echo. The load's core is the limit, so the target is for CPU.")
    for name, target in (("Paystile", 0.7), (METERED, None)):
        pair, label = (results[name], results["nginx"]), f"{name} against nginx"
        per_cpu_second = ratios(*pair, lambda sample: sample.calls / sample.cpu_seconds)
        report.ratio(f"{label}, messages per CPU second", per_cpu_second, at_least=target)
        report.ratio(f"{label}, messages/s", ratios(*pair, lambda sample: sample.calls_per_second))


def _measure(server: Server, keys: Sequence[str], seconds: int, *, is_metered: bool = False) -> Sample:
    with server.audit() as tally, websocket.connect(server, keys, BUSY_SOCKETS) as sockets:
        cpu_before, started = server.cpu_seconds(), time.monotonic()
        echoes, p50_us, p99_us = websocket.echo_for(server, sockets, seconds)
        elapsed = time.monotonic() - started
        tally.answered = echoes if is_metered else len(sockets)
    # Read after the audit, so that storage work which the server put off is counted too.
    cpu_seconds = server.cpu_seconds() - cpu_before
    return Sample(echoes, elapsed, cpu_seconds, p50_us, p99_us, server.process.core_count())


def _idle(session: Session, upstream: Server, files: int) -> None:
    count = min(IDLE_SOCKETS, (files - SPARE_FILES) // 2)
    shortage = (
        f"{IDLE_SOCKETS:,} sockets need a `ulimit -Hn` of {2 * IDLE_SOCKETS + SPARE_FILES:,}, not {files:,}"
    )
    if count < FEWEST_TO_SCALE_FROM:
        raise BenchError(shortage)
    paystile = gateway.start(
        session,
        upstream,
        server_settings='idle_timeout = "1h"',
        upstream_settings=f"bulkhead = {{ max_concurrent_calls = {count} }}",
        tables=BY_THE_HOUR,
    )
    keys = paystile.add_customers(CUSTOMERS)
    peer = websocket.start_proxy(session, upstream, count)

    peaks, rows = {}, []
    for server in (peer, paystile):
        name, before = server.process.name, server.process.reset_peak_memory()
        peaks[name], core_share = _hold(server, keys, count, session.seconds)
        each = (peaks[name] - before) / count
        rows.append([name, f"{peaks[name] / MB:.1f}", f"{each / 1000:.1f}", f"{core_share:.1%}"])
    paystile.stop_and_verify()

    report.table([f"{count:,} idle sockets", "Peak MB", "KB a socket", "Core used"], rows)
    print(f"Peak memory against nginx: {peaks['Paystile'] / peaks['nginx']:.2f}×")
    if count < IDLE_SOCKETS:
        print(f"ESTIMATE, scaled up from {count:,}: {shortage}.")
    scaled = peaks["Paystile"] * IDLE_SOCKETS / count
    report.limit(f"With {IDLE_SOCKETS:,} idle sockets", scaled / MB, "MB", under=500)


def _hold(server: Server, keys: Sequence[str], count: int, seconds: int) -> tuple[int, float]:
    """Returns the peak memory, and the share of a core that the idle sockets took."""
    with server.audit() as tally, websocket.connect(server, keys, count) as sockets:
        # A proxy may make its buffers only when the first message comes.
        websocket.echo_once(server, sockets)
        cpu_before = server.cpu_seconds()
        time.sleep(seconds)
        cpu_seconds = server.cpu_seconds() - cpu_before
        websocket.echo_once(server, sockets)
        tally.answered = count
        return server.process.peak_memory(), cpu_seconds / seconds
