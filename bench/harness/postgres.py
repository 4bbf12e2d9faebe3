"""A throwaway PostgreSQL with its default settings, and pgbench."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness.errors import BenchError
from harness.machine import HOST, free_port
from harness.processes import START_SECONDS, Process, pinned, run_to_end
from harness.session import Session


@dataclass(frozen=True)
class Postgres:
    url: str
    process: Process

    def run(self, sql: str) -> None:
        run_to_end(
            "psql", [_program("psql"), "--set=ON_ERROR_STOP=1", "--command", sql, self.url], START_SECONDS
        )

    def transactions_per_second(self, session: Session, script: str, clients: int) -> float:
        file = session.directory() / "script.sql"
        file.write_text(script)
        options = ["--no-vacuum", "--protocol=prepared", f"--client={clients}", f"--time={session.seconds}"]
        command = pinned([_program("pgbench"), *options, "--file", file, self.url], [session.cores.load])
        output = run_to_end("pgbench", command, session.seconds + START_SECONDS)
        if not (found := re.search(r"^tps = ([\d.]+)", output, re.MULTILINE)):
            raise BenchError(f"pgbench printed no rate:\n{output}")
        return float(found[1])


def start(session: Session) -> Postgres:
    """Runs on the proxy's core, like all storage."""
    data, port = session.directory(), free_port()
    as_owner = []
    if os.geteuid() == 0:
        shutil.chown(data, "postgres")
        as_owner = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"]
    options = ["--auth=trust", "--username=bench", "--encoding=UTF8", "--no-sync"]
    run_to_end("initdb", [*as_owner, _program("initdb"), *options, data], START_SECONDS)
    options = ["-h", HOST, "-p", str(port), "-k", ""]
    server = session.start(
        "PostgreSQL", [*as_owner, _program("postgres"), "-D", data, *options], [session.cores.proxy]
    )
    url = f"postgres://bench@{HOST}:{port}/postgres?sslmode=disable"
    server.wait_until(
        lambda: subprocess.run([_program("pg_isready"), "-qd", url], check=False).returncode == 0
    )
    return Postgres(url, server)


def _program(name: str) -> Path:
    installed = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    if installed:
        return installed[-1]
    if found := shutil.which(name):
        return Path(found)
    raise BenchError(f"{name} is missing; install the postgresql package")
