"""Something that load can be sent to."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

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

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    @contextmanager
    def audit(self) -> Iterator[Tally]:
        """Wraps a run of load. A server that bills compares its books with the tally afterwards."""
        yield Tally()
