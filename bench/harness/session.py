"""What one scenario is given: its options, and an owner for its files and servers."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.machine import Cores
from harness.processes import Command, Process, pinned


@dataclass(frozen=True)
class Session:
    binary: Path
    rounds: int
    seconds: int
    cores: Cores
    cleanup: ExitStack

    def directory(self) -> Path:
        return Path(self.cleanup.enter_context(TemporaryDirectory(prefix="paystile-bench-")))

    def start(
        self, name: str, command: Command, cores: Sequence[int], env: Mapping[str, str] | None = None
    ) -> Process:
        process = Process(name, pinned(command, cores), self.directory() / "output.log", env)
        self.cleanup.callback(process.stop)
        return process


@contextmanager
def open_session(binary: Path, rounds: int, seconds: int, cores: Cores) -> Iterator[Session]:
    """However the block ends, its servers are stopped and its directories removed."""
    with ExitStack() as cleanup:
        yield Session(binary, rounds, seconds, cores, cleanup)
