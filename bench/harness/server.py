"""Something that load can be sent to."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from harness.machine import HOST
from harness.processes import Process


@dataclass
class Tally:
    """The calls that the load saw answered, and how many more it may have left in flight."""

    answered: int = 0
    abandoned_at_most: int = 0


@dataclass
class Server:
    process: Process
    port: int
    # A database in a process of its own, whose CPU time counts as this server's.
    storage: Sequence[Process] = field(default=(), kw_only=True)
    # Set if it serves TLS.
    certificate: Path | None = field(default=None, kw_only=True)

    @property
    def url(self) -> str:
        return f"{'https' if self.certificate else 'http'}://{HOST}:{self.port}"

    def cpu_seconds(self) -> float:
        return sum(process.cpu_seconds() for process in (self.process, *self.storage))

    @contextmanager
    def audit(self) -> Iterator[Tally]:
        """Wraps a run of load. A server that bills compares its books with the tally afterwards."""
        yield Tally()
