"""A gateway that a test stops and starts itself, on ports that stay the same."""

import os
import subprocess
from contextlib import suppress

import requests
import smtp
from conftest import ADMIN_TOKEN, PATIENCE_SECONDS, Gateway, wait_for


class Node:
    """Runs inside `with`. Keys before the config's first table go to [server]."""

    def __init__(self, binary, folder, config, environment=None):
        listen, admin_listen = (f"127.0.0.1:{port}" for port in two_free_ports())
        self.gateway = Gateway(f"http://{listen}", f"http://{admin_listen}")
        self.file, self.log = folder / "paystile.toml", folder / "log"
        self.file.write_text(
            f'[server]\nlisten = "{listen}"\nadmin_listen = "{admin_listen}"\nworkers = 2\n{config}'
        )
        self.binary = binary
        self.environment = os.environ | {"PAYSTILE_ADMIN_TOKEN": ADMIN_TOKEN} | (environment or {})

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def start(self):
        with self.log.open("ab") as output:
            command = [self.binary, "serve", "--config", self.file]
            self.process = subprocess.Popen(command, env=self.environment, stdout=output, stderr=output)
        try:
            wait_for(self.is_ready)
        except BaseException:
            self.process.kill()
            raise

    def is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(requests.ConnectionError):
            return requests.get(f"{self.gateway.admin_url}/readyz", timeout=PATIENCE_SECONDS).ok
        return False

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE_SECONDS) == 0, self.log.read_text()


def two_free_ports():
    ports = set()
    while len(ports) < 2:
        ports.add(smtp.free_port())
    return ports
