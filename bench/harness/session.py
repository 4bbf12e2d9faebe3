"""What one scenario is given: its options, and an owner for its files and servers."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.machine import Cores
from harness.processes import Command, Process, pinned


@dataclass(frozen=True)
class Session:
    binary: Path
    # Another build, to compare with.
    baseline: Path
    rounds: int
    seconds: int
    rows: int
    # The groups that `neighbour` measures; none means all.
    groups: Sequence[str]
    cores: Cores
    # Outlives the scenario, for what is too slow to make twice.
    shared_directory: Path
    # However the scenario ends, this stops its servers and removes its directories.
    cleanup: ExitStack

    def directory(self) -> Path:
        return Path(self.cleanup.enter_context(TemporaryDirectory(prefix="paystile-bench-")))

    def start(
        self, name: str, command: Command, cores: Sequence[int], env: Mapping[str, str] | None = None
    ) -> Process:
        process = Process(name, pinned(command, cores), self.directory() / "output.log", env)
        self.cleanup.callback(process.stop)
        return process
