"""Peak memory while 200 bodies of 30 MB are sent at once to be inspected, and small calls beside them."""

import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from statistics import median

from harness import gateway, nginx, report
from harness.machine import HOST
from harness.server import Server
from harness.session import Session

MB = 10**6
BODIES = 200
BODY_BYTES = 30 * MB
CUSTOMERS = 10
INSPECTION_MEMORY = 256 * 2**20
TARGET = INSPECTION_MEMORY + 50 * MB
# A body may wait for all the others.
PATIENCE_SECONDS = 600

INSPECTED = "/inspected"
SMALL_CALLS: Mapping[str, str] = {"Inspected": INSPECTED, "Plain": "/plain"}

ROUTES = f"""
[[routes]]
method = "POST"
path = "{INSPECTED}"
when = [{{ json = "/model", equals = "large" }}]
price = {gateway.PRICE}

[[routes]]
method = "POST"
path = "/plain"
price = {gateway.PRICE}
"""


def run(session: Session) -> None:
    paystile = gateway.start(
        session,
        _start_upstream(session),
        server_settings=f"inspection_memory = {INSPECTION_MEMORY}",
        upstream_settings=f'timeout = {{ call = "{PATIENCE_SECONDS}s" }}',
        tables=ROUTES,
    )
    bystander, *keys = paystile.add_customers(1 + CUSTOMERS)
    large, small = _body(BODY_BYTES), _body(200)
    times: dict[str, list[float]] = {name: [] for name in SMALL_CALLS}

    with paystile.audit() as tally, ThreadPoolExecutor(BODIES) as senders:
        started = time.monotonic()
        uploads = [
            senders.submit(_post, paystile, keys[number % CUSTOMERS], INSPECTED, large, number >= BODIES // 2)
            for number in range(BODIES)
        ]
        while not all(upload.done() for upload in uploads):
            for name, path in SMALL_CALLS.items():
                times[name].append(_post(paystile, bystander, path, small, chunked=False))
        seconds = time.monotonic() - started
        tally.answered = len([upload.result() for upload in uploads]) + sum(map(len, times.values()))
    peak = paystile.process.peak_memory()
    paystile.stop_and_verify()

    rows = [
        [name, f"{len(each):,}", f"{median(each) * 1000:.1f}", f"{max(each) * 1000:.1f}"]
        for name, each in times.items()
    ]
    report.table(["Small calls", "Served", "Median ms", "Slowest ms"], rows)
    print(f"All {BODIES} bodies were served in {seconds:.1f} s, and no small call failed.")
    report.limit("Peak resident memory", peak / MB, "MB", under=round(TARGET / MB, 1))


def _start_upstream(session: Session) -> Server:
    """`return` would answer before the body has come, so nginx first passes the body on to itself."""
    sink = session.directory() / "sink"
    location = f"""
        client_max_body_size 0;
        proxy_pass http://unix:{sink};
        proxy_pass_request_body off;
        proxy_set_header Content-Length "";
    """
    http = f"server {{ listen unix:{sink}; return 200 '{nginx.BODY}'; }}"
    return nginx.start(session, "upstream", session.cores.load, location, http)


def _body(size: int) -> bytes:
    start, end = b'{"image":"', b'","model":"large"}'
    return start + b"x" * (size - len(start) - len(end)) + end


def _post(paystile: Server, key: str, path: str, body: bytes, chunked: bool) -> float:
    """Returns the seconds that the call took."""
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    pieces = (body[start : start + 2**16] for start in range(0, len(body), 2**16))
    what, started = f"a body of {len(body):,} bytes to {path}", time.monotonic()
    try:
        with closing(HTTPConnection(HOST, paystile.port, timeout=PATIENCE_SECONDS)) as connection:
            connection.request("POST", path, pieces if chunked else body, headers)
            response = connection.getresponse()
            text = response.read().decode(errors="replace")
    except (OSError, HTTPException) as error:
        raise paystile.process.failure(f"failed on {what}: {error}") from error
    if response.status != 200:
        raise paystile.process.failure(f"answered {what} with {response.status}: {text}")
    return time.monotonic() - started
