"""Child processes, pinned to cores and ended by their id."""

import os
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from harness.errors import BenchError
from harness.machine import tool

START_SECONDS = 60
STOP_SECONDS = 40  # Longer than Paystile's default drain_timeout.
LOG_LINES_SHOWN = 20

Command = Sequence[str | Path]


def pinned(command: Command, cores: Sequence[int]) -> Command:
    return [tool("taskset", "util-linux"), "--cpu-list", ",".join(map(str, cores)), *command]


def run_to_end(name: str, command: Command, timeout: float, env: Mapping[str, str] | None = None) -> str:
    """Returns what the command printed; any exit but 0 is a failure."""
    try:
        done = subprocess.run(command, env=env, timeout=timeout, capture_output=True, text=True, check=False)
    except subprocess.TimeoutExpired as error:
        raise BenchError(f"{name} did not finish in {timeout:g} s") from error
    if done.returncode != 0:
        raise BenchError(f"{name} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


class Process:
    """A running server whose output goes to a file. Start one with `Session.start`."""

    def __init__(self, name: str, command: Command, log: Path, env: Mapping[str, str] | None) -> None:
        self.name = name
        self._log = log
        with log.open("ab") as output:
            self._child = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, cwd=log.parent, env=env
            )

    def wait_until(self, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not ready():
            self.check_running()
            if time.monotonic() > deadline:
                raise self.failure(f"was not ready after {START_SECONDS} s")
            time.sleep(0.02)

    def check_running(self) -> None:
        if self._child.poll() is not None:
            raise self.failure(f"exited with {self._child.returncode}")

    def core_count(self) -> int:
        self.check_running()
        return len(os.sched_getaffinity(self._child.pid))

    def cpu_seconds(self) -> float:
        """User and system time so far, of all its threads and its children."""
        self.check_running()
        ticks = 0
        for pid in filter(str.isdecimal, os.listdir("/proc")):
            with suppress(FileNotFoundError, ProcessLookupError):
                # The command name may hold spaces, so count from its closing bracket; see proc(5).
                fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
                if self._child.pid in (int(pid), int(fields[1])):
                    ticks += sum(map(int, fields[11:15]))
        return ticks / os.sysconf("SC_CLK_TCK")

    def peak_memory(self) -> int:
        """The most bytes that it has had resident since it started, or since `reset_peak_memory`."""
        self.check_running()
        status = Path(f"/proc/{self._child.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024

    def reset_peak_memory(self) -> int:
        """Returns the bytes resident now, where the peak starts again; see proc_pid_clear_refs(5)."""
        Path(f"/proc/{self._child.pid}/clear_refs").write_text("5")
        return self.peak_memory()

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()

    def stop(self) -> int:
        """Returns the exit code. Stopping twice is harmless."""
        try:
            self._child.terminate()
            self._child.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            pass
        finally:
            self._child.kill()
        return self._child.wait()

    def failure(self, what: str) -> BenchError:
        """An error that quotes the log, which goes with the temporary directory."""
        tail = self._log.read_text(errors="replace").splitlines()[-LOG_LINES_SHOWN:]
        return BenchError("\n  | ".join([f"{self.name} {what}", *tail]))
