"""Unary gRPC: an upstream, nginx's `grpc_pass`, and load from h2load."""

import re
from pathlib import Path

from harness import nginx
from harness.load import CALL_TIMEOUT_SECONDS, Sample, percentile
from harness.machine import HOST, free_port, tool
from harness.processes import Command, pinned, run_to_end
from harness.server import Server
from harness.session import Session

PATH = "/devices.Devices/Get"
PACKAGE = "nghttp2-client"
CONNECTIONS = 8
STREAMS = 8


def _message(text: str) -> bytes:
    """A protobuf message whose first field is a string of under 128 bytes, behind gRPC's prefix."""
    message = bytes([0x0A, len(text)]) + text.encode()
    return b"\0" + len(message).to_bytes(4) + message


REQUEST = _message("42")
ANSWER = _message(nginx.BODY)


def start_upstream(session: Session) -> Server:
    # `return` alone would answer before it has read the request, and reset the stream, as no gRPC server
    # does. `mirror` reads the request, and `empty_gif` then refuses the POST without touching the disk.
    locations = f"""
        location / {{ mirror /read; empty_gif; error_page 405 = @answer; }}
        location = /read {{ return 204; }}
        location @answer {{
            types {{}}
            default_type application/grpc;
            add_trailer grpc-status 0;
            return 200 '{ANSWER.decode()}';
        }}
    """
    return _start_nginx(session, "upstream", session.cores.load, locations)


def start_proxy(session: Session, upstream: Server) -> Server:
    pool = f"upstream api {{ server {HOST}:{upstream.port}; keepalive 256; {nginx.KEEP_ALIVE} }}"
    return _start_nginx(session, "nginx", session.cores.proxy, "location / { grpc_pass grpc://api; }", pool)


def measure(session: Session, server: Server, key: str, seconds: int) -> Sample:
    """Fails unless every call brought a message and, where the server bills, was charged."""
    directory = session.directory()
    body, log = directory / "request", directory / "calls.tsv"
    body.write_bytes(REQUEST)
    call = [
        f"--data={body}",
        "--header=content-type: application/grpc",
        "--header=te: trailers",
        f"--header=authorization: Bearer {key}",
        server.url + PATH,
    ]
    load = [f"--clients={CONNECTIONS}", f"--max-concurrent-streams={STREAMS}", f"--duration={seconds}"]
    command = pinned([tool("h2load", PACKAGE), *load, f"--log-file={log}", *call], [session.cores.load])
    with server.audit() as tally:
        _probe(server, call)
        cpu_before = server.cpu_seconds()
        times = _checked_times(server, run_to_end("h2load", command, seconds + 60), log)
        tally.answered = len(times) + 1  # With the probe.
        tally.abandoned_at_most = CONNECTIONS * STREAMS
    # Read after the audit, so that storage work which the server put off is counted too.
    cpu_seconds = server.cpu_seconds() - cpu_before
    p50_us, p99_us = percentile(times, 50), percentile(times, 99)
    return Sample(len(times), seconds, cpu_seconds, p50_us, p99_us, server.process.core_count())


def _start_nginx(session: Session, name: str, core: int, locations: str, http: str = "") -> Server:
    """On a port of its own, since before 1.25 a port without TLS speaks HTTP/2 or HTTP/1.1, never both."""
    port = free_port()
    http += f"server {{ listen {HOST}:{port} http2; {locations} }}"
    return Server(nginx.start(session, name, core, "return 404;", http).process, port)


def _probe(server: Server, call: Command) -> None:
    """h2load does not read `grpc-status`, and a refusal has the HTTP status 200."""
    output = run_to_end("nghttp", [tool("nghttp", PACKAGE), "--verbose", *call], CALL_TIMEOUT_SECONDS)
    if "grpc-status: 0\n" not in output or nginx.BODY not in output:
        headers = re.findall(r"recv \(stream_id=\d+\) (.*)", output)
        raise server.process.failure(f"answered {PATH} with {headers}")


def _checked_times(server: Server, summary: str, log: Path) -> list[int]:
    """Returns the µs of each answered call."""
    calls = [line.split("\t") for line in log.read_text().splitlines()]
    times = [int(call[2]) for call in calls if call[1] == "200"]
    data = re.search(r"\((\d+)\) data", summary)
    is_clean = " 0 failed, 0 errored, 0 timeout" in summary and len(times) == len(calls)
    if not (times and is_clean and data and int(data[1]) >= len(times) * len(ANSWER)):
        raise server.process.failure(f"did not answer every call with a message:\n{summary}")
    return times
