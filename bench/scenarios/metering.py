"""The memory that metering a 100 MB response adds, against passing it through at a fixed price."""

from collections.abc import Mapping
from pathlib import Path

from harness import gateway, nginx, report
from harness.client import request
from harness.errors import BenchError
from harness.server import Server
from harness.session import Session

MB = 10**6
SIZE = 100 * MB
TARGET = 10 * MB
TOKENS = 1234

USAGE = f'"usage":{{"total_tokens":{TOKENS}}}'
EVENT = 'data: {"choices":[{"index":0,"delta":{"content":"word "}}],"usage":null}\n\n'

# Each is a file's suffix, its start, what is repeated, and its end.
BODIES: Mapping[str, tuple[str, str, str, str]] = {
    "Small events": ("sse", "", EVENT, f"data: {{{USAGE}}}\n\ndata: [DONE]\n\n"),
    "One event": ("sse", 'data: {"image":"', "x", f'",{USAGE}}}\n\n'),
    "JSON, one string": ("json", '{"image":"', "x", f'",{USAGE}}}'),
}

FIXED = f"""
[[routes]]
path = "/{{*file}}"
price = {gateway.PRICE}
"""
METERED = FIXED + 'metered = { max = 9999, units = [{ json = "/usage/total_tokens", credits = 1 }] }'


def run(session: Session) -> None:
    directory = session.directory()
    location = f"root {directory}; types {{ text/event-stream sse; application/json json; }}"
    upstream = nginx.start(session, "upstream", session.cores.load, location)

    rows, most = [], 0
    for name, (suffix, start, piece, end) in BODIES.items():
        small, large = directory / f"small.{suffix}", directory / f"large.{suffix}"
        small.write_text(start + piece + end)
        large.write_text(start + piece * (SIZE // len(piece)) + end)
        fixed = _added_memory(session, upstream, FIXED, gateway.PRICE, small, large)
        metered = _added_memory(session, upstream, METERED, gateway.PRICE + TOKENS, small, large)
        rows.append([name, f"{fixed / MB:.1f}", f"{metered / MB:.1f}"])
        most = max(most, metered)

    report.table(["Peak memory added, MB", "Fixed price", "Metered"], rows)
    report.limit("Most added by a metered response", most / MB, "MB", under=TARGET / MB)


def _added_memory(
    session: Session, upstream: Server, routes: str, price: int, small: Path, large: Path
) -> int:
    """Each reading has a new gateway, so that no memory freed by an earlier one can hide it."""
    paystile = gateway.start(session, upstream, tables=routes)
    headers = {"Authorization": f"Bearer {paystile.add_customers(1)[0]}"}
    request(paystile.port, "GET", f"/{small.name}", headers)
    before = paystile.process.reset_peak_memory()
    received = len(request(paystile.port, "GET", f"/{large.name}", headers).text)
    added = paystile.process.peak_memory() - before

    charged = [row["charged"] for row in paystile.admin("GET", "/v1/usage")["items"]]
    if received != large.stat().st_size or charged != [price, price]:
        raise BenchError(f"received {received:,} bytes and was charged {charged}; expected {price} a call")
    paystile.stop_and_verify()
    return added
