"""Load from wrk, and what it measured."""

import json
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from typing import Any

from harness.client import request
from harness.machine import tool
from harness.processes import Command, pinned, run_to_end
from harness.server import Server
from harness.session import Session

SCRIPT = Path(__file__).with_name("load.lua")
CALL_TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class Load:
    keys: Sequence[str]
    path: str
    method: str = "GET"
    headers: Mapping[str, str] = field(default_factory=dict)
    body: str = ""
    connections: int = 64
    # Names a header that gets a new value on every request.
    unique_header: str = ""
    # If given, the keys take these in turn, and only the probe goes to `path`.
    paths: Sequence[str] = ()
    # 0 is as fast as the server answers.
    calls_per_second: int = 0


@dataclass(frozen=True)
class Sample:
    calls: int
    seconds: float
    cpu_seconds: float
    p50_us: int
    p99_us: int
    cores: int

    @property
    def calls_per_second(self) -> float:
        """Work that a server put off until after the round lengthens the round."""
        return self.calls / max(self.seconds, self.cpu_seconds / self.cores)

    @property
    def cpu_us_per_call(self) -> float:
        return self.cpu_seconds * 1e6 / self.calls

    @property
    def core_share(self) -> float:
        return self.cpu_seconds / self.seconds


def measure(session: Session, server: Server, load: Load, seconds: int) -> Sample:
    """Fails unless every call succeeded and, where the server bills, was charged."""
    with server.audit() as tally:
        _probe(server, load)
        cpu_before = server.cpu_seconds()
        result = send(session, server, load, seconds)
        check_answers(server, result["calls"], result["errors"])
        tally.answered = result["calls"] + 1  # With the probe.
        tally.abandoned_at_most = load.connections
    # Read after the audit, so that storage work which the server put off is counted too.
    cpu_seconds = server.cpu_seconds() - cpu_before
    return Sample(
        calls=result["calls"],
        seconds=result["duration_us"] / 1e6,
        cpu_seconds=cpu_seconds,
        p50_us=result["p50_us"],
        p99_us=result["p99_us"],
        cores=server.process.core_count(),
    )


def send(session: Session, server: Server, load: Load, seconds: int) -> Any:
    """Returns wrk's figures, unchecked."""
    output = run_to_end("wrk", _wrk_command(session, server, load, seconds), timeout=seconds + 60)
    return json.loads(output.splitlines()[-1])


def percentile(values: Sequence[int], percent: int) -> int:
    return sorted(values)[len(values) * percent // 100]


def _wrk_command(session: Session, server: Server, load: Load, seconds: int) -> Command:
    keys = session.directory() / "keys"
    keys.write_text("\n".join(map(" ".join, zip(load.keys, cycle(load.paths or [load.path])))))
    command: Command = [
        tool("wrk"),
        "--threads=1",
        f"--connections={load.connections}",
        f"--duration={seconds}s",
        f"--timeout={CALL_TIMEOUT_SECONDS}s",
        f"--script={SCRIPT}",
        *(f"--header={name}: {value}" for name, value in load.headers.items()),
        server.url + load.path,
        "--",
        keys,
        load.method,
        load.body,
        load.unique_header,
        secrets.token_hex(8),
        str(load.calls_per_second),
    ]
    return pinned(command, [session.cores.load])


def _probe(server: Server, load: Load) -> None:
    """wrk takes a redirect for a success, and never shows why a call was refused."""
    headers = {**load.headers, "Authorization": f"Bearer {load.keys[0]}"}
    response = request(server.port, load.method, load.path, headers, load.body, server.certificate)
    if not 200 <= response.status < 300:
        raise server.process.failure(
            f"answered {load.method} {load.path} with {response.status}: {response.text}"
        )


def check_answers(server: Server, calls: int, errors: Mapping[str, int]) -> None:
    if failed := [f"{count:,} {kind} errors" for kind, count in errors.items() if count]:
        raise server.process.failure(f"had {', '.join(failed)} in {calls:,} calls")
    if calls == 0:
        raise server.process.failure("answered no call")
