"""A throwaway PostgreSQL server."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

PATIENCE_SECONDS = 60


def program(name):
    found = shutil.which(name) or max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=None)
    assert found, f"no {name} on PATH or under /usr/lib/postgresql: install PostgreSQL"
    return found


@contextmanager
def running():
    """Yields its URL."""
    # PostgreSQL refuses to run as root, and its own user has no way into pytest's directories.
    owner = {"user": "postgres", "group": "postgres"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as data:
        if owner:
            shutil.chown(data, **owner)
        options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"]
        subprocess.run([program("initdb"), *options, data], check=True, cwd="/", **owner)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        url = f"postgres://postgres@127.0.0.1:{port}/postgres"
        command = [program("postgres"), "-D", data, "-F", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        with subprocess.Popen(command, cwd="/", **owner) as server:
            try:
                deadline = time.monotonic() + PATIENCE_SECONDS
                while subprocess.run([program("pg_isready"), "-qd", url], check=False).returncode:
                    assert server.poll() is None and time.monotonic() < deadline, "PostgreSQL did not start"
                    time.sleep(0.05)
                yield url
            finally:
                server.send_signal(signal.SIGQUIT)


def new_database(server_url, name):
    """Returns its URL."""
    subprocess.run([program("createdb"), "--maintenance-db", server_url, name], check=True)
    return f"{server_url.rpartition('/')[0]}/{name}"
