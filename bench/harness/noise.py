"""Load in the background, as fast as it is answered, whose answers need not be successes."""

import json
import secrets
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.client import Response, request
from harness.machine import tool
from harness.processes import Command, pinned, run_to_end
from harness.server import Server
from harness.session import Session

SCRIPT = Path(__file__).with_name("noise.lua")
# For the answers that are still due when the noise stops.
DRAIN_SECONDS = 90


@dataclass(frozen=True)
class Kind:
    """One request, and the status that it gets when nothing holds it back."""

    name: str
    path: str
    headers: Mapping[str, str]
    status: int = 200
    method: str = "GET"
    body: str = ""
    new_idempotency_keys: bool = False
    # 0 is no limit.
    stop_after_successes: int = 0

    def send_once(self, server: Server) -> Response:
        key = {"Idempotency-Key": secrets.token_hex(16)} if self.new_idempotency_keys else {}
        return request(server.port, self.method, self.path, {**self.headers, **key}, self.body)


@contextmanager
def running(
    session: Session, server: Server, kinds: Sequence[Kind], connections: int
) -> Iterator[Mapping[str, Counter[int]]]:
    """Shares the connections among the kinds. Afterwards, what it gave holds each kind's answers by status.

    Each kind has a wrk of its own, since a script cannot tell which request an answer belongs to.
    """
    stop_file, seconds = session.directory() / "stop", session.seconds + DRAIN_SECONDS
    answers: dict[str, Counter[int]] = {}
    with ThreadPoolExecutor(len(kinds)) as threads:
        try:
            runs = {}
            for position, kind in enumerate(kinds):
                share = len(range(position, connections, len(kinds)))
                command = pinned(_wrk_command(server, kind, share, seconds, stop_file), [session.cores.load])
                runs[kind.name] = threads.submit(run_to_end, "wrk", command, seconds + 10)
            yield answers
        finally:
            stop_file.touch()
    for name, run in runs.items():
        last_line = run.result().splitlines()[-1]
        if not last_line.startswith("{"):
            raise server.process.failure(f"left requests of the kind {name!r} unanswered for {seconds} s")
        answers[name] = Counter({int(status): count for status, count in json.loads(last_line).items()})


def _wrk_command(server: Server, kind: Kind, connections: int, seconds: int, stop_file: Path) -> Command:
    return [
        # It shares a core with the load that is being timed, and must not delay that.
        tool("nice", "coreutils"),
        tool("wrk"),
        "--threads=1",
        f"--connections={connections}",
        f"--duration={seconds}s",
        f"--script={SCRIPT}",
        *(f"--header={name}: {value}" for name, value in kind.headers.items()),
        server.url + kind.path,
        "--",
        stop_file,
        str(connections),
        kind.method,
        kind.body,
        secrets.token_hex(8) if kind.new_idempotency_keys else "",
        str(kind.stop_after_successes),
    ]
