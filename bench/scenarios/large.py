"""On a large usage log: search, pages, export, a start after kill -9, and disk bytes per row."""

import time
from threading import Timer

from harness import browsing, gateway, history, nginx, report
from harness.client import download
from harness.errors import BenchError
from harness.gateway import Gateway
from harness.load import Load, send
from harness.session import Session

MB = 10**6


def run(session: Session) -> None:
    paystile, keys = history.start(session, nginx.start_upstream(session))
    paystile.process.stop()
    size, rows = history.size(session)
    paystile.restart(session)
    print(f"\nThe log has {rows:,} rows.")

    # First, while no memory that earlier work has freed can hide it.
    _export(paystile, rows)
    _searches(paystile, keys)
    _scans(paystile, keys)
    _pages(paystile, keys)
    _crash(session, paystile, Load(keys, gateway.PATH))
    paystile.stop_and_verify()
    report.limit("Disk bytes a row, with a label on each", size / rows, "bytes", under=40)


def _export(paystile: Gateway, rows: int) -> None:
    before, started = paystile.process.reset_peak_memory(), time.monotonic()
    size, lines = download(
        paystile.admin_port, "/v1/usage.csv", {"Authorization": f"Bearer {paystile.token}"}
    )
    added, seconds = paystile.process.peak_memory() - before, time.monotonic() - started
    if lines != rows + 1:
        raise BenchError(f"the export of {rows:,} rows had {lines:,} lines")
    report.limit(
        f"Memory added by a full export ({size / MB:,.0f} MB in {seconds:.0f} s)", added / MB, "MB", under=20
    )


def _searches(paystile: Gateway, keys: list[str]) -> None:
    by_filter = browsing.searches(paystile, keys).values()
    worst = [max((ms, search) for search, ms in timings.items()) for timings in by_filter]
    report.table(["Slowest search of each filter", "ms"], [[search, f"{ms:.1f}"] for ms, search in worst])
    ms, search = max(worst)
    report.limit(f"Slowest of {sum(map(len, by_filter))} searches ({search})", ms, "ms", under=50, aim=10)


def _scans(paystile: Gateway, keys: list[str]) -> None:
    timings = browsing.scans(paystile, keys)
    report.table(["Over the whole log", "ms"], [[path, f"{ms:.0f}"] for path, ms in timings.items()])
    report.limit("Slowest search or summary over the whole log", max(timings.values()), "ms", under=1000)


def _pages(paystile: Gateway, keys: list[str]) -> None:
    timings = browsing.pages(paystile, keys)
    report.table(["Page", "ms"], [[page, f"{ms:.1f}"] for page, ms in timings.items()])
    ms, page = max((ms, page) for page, ms in timings.items())
    report.limit(f"Slowest page ({page})", ms, "ms", under=200)


def _crash(session: Session, paystile: Gateway, load: Load) -> None:
    with paystile.audit() as tally:
        # Just before the load ends, so that the journal has charges to replay.
        killer = Timer(session.seconds - 0.1, paystile.process.kill)
        killer.start()
        answered = send(session, paystile, load, session.seconds)["calls"]
        killer.join()
        if answered == 0:
            raise BenchError("no call was answered before the kill")
        started = time.monotonic()
        paystile.restart(session)
        download(paystile.port, load.path, {"Authorization": f"Bearer {load.keys[0]}"})
        seconds = time.monotonic() - started
        tally.answered, tally.abandoned_at_most = answered + 1, load.connections
    report.limit("Start after kill -9, to the first answer", seconds * 1000, "ms", under=2000)
