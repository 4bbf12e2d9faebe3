"""Paystile itself: starting it, giving it customers, and checking its books."""

import csv
import json
import os
import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from harness.client import answers_ok, request
from harness.errors import BenchError
from harness.machine import HOST, free_port
from harness.processes import Process, run_to_end
from harness.server import Server, Tally
from harness.session import Session

PATH = "/devices/42"
PRICE = 1
FIRST_DAY = datetime.now(UTC).date()
AMPLE_CREDITS = 10**12
SETTLE_SECONDS = 30
VERIFY_SECONDS = 600
IMPORT_SECONDS = 600
ROWS_AN_IMPORT = 200_000

ROUTES = f"""
[[routes]]
name = "read-device"
method = "GET"
path = "/devices/{{id}}"
upstream = "devices"
price = {PRICE}
"""


@dataclass
class Gateway(Server):
    binary: Path
    config: Path
    admin_port: int
    token: str

    def admin(self, method: str, path: str, body: Mapping[str, object] | None = None) -> Any:
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        response = request(self.admin_port, method, path, headers, None if body is None else json.dumps(body))
        if response.status not in (200, 201, 204):
            raise self.process.failure(f"answered {method} {path} with {response.status}: {response.text}")
        return None if response.status == 204 else json.loads(response.text)

    def add_customers(self, count: int, **fields: object) -> list[str]:
        """Returns one key for each. `fields`, such as `plan`, go to every customer."""
        keys = []
        for number in range(count):
            body = {"name": f"Customer {number}", "credits": AMPLE_CREDITS, **fields}
            customer = self.admin("POST", "/v1/customers", body)
            keys.append(self.admin("POST", f"/v1/customers/{customer['id']}/keys", {})["key"])
        return keys

    def import_customers(self, count: int) -> list[str]:
        """Like `add_customers`, for large numbers."""
        keys: list[str] = []
        file = self.config.with_name("customers.csv")
        while len(keys) < count:
            keys += write_customers(file, min(count - len(keys), ROWS_AN_IMPORT))
            self.import_file(file)
        return keys

    def import_file(self, file: Path) -> Any:
        command: list[str | Path] = [self.binary, "customer", "import", file, "--json"]
        command += ["--config", self.config]
        return json.loads(run_to_end("paystile import", command, IMPORT_SECONDS, _environment(self.token)))

    def copy_to(self, url: str) -> None:
        """Into an empty PostgreSQL. It must be stopped."""
        command: list[str | Path] = [self.binary, "migrate-store", "--to", url, "--config", self.config]
        run_to_end("paystile migrate-store", command, IMPORT_SECONDS, _environment(self.token))

    @contextmanager
    def audit(self) -> Iterator[Tally]:
        before, tally = self._credits_charged(), Tally()
        yield tally
        charged = self._credits_charged_once_quiet() - before
        least, most = tally.answered * PRICE, (tally.answered + tally.abandoned_at_most) * PRICE
        if not least <= charged <= most:
            raise self.process.failure(
                f"charged {charged:,} credits for {tally.answered:,} answered calls; "
                f"expected {least:,} to {most:,}"
            )

    def restart(self, session: Session) -> None:
        """Starts it again on the same files and ports, on the proxy's core."""
        self.process.stop()
        cores = [session.cores.proxy]
        self.process = _serve(session, self.process.name, self.config, cores, self.admin_port, self.token)

    def stop_and_verify(self) -> None:
        if (code := self.process.stop()) != 0:
            raise self.process.failure(f"exited with {code} on SIGTERM")
        command: list[str | Path] = [self.binary, "verify", "--config", self.config]
        run_to_end("paystile verify", command, VERIFY_SECONDS, _environment(self.token))

    def _credits_charged(self) -> int:
        summary = self.admin("GET", f"/v1/usage/summary?group_by=day&from={FIRST_DAY}")
        return sum(item["credits"] for item in summary["items"])

    def _credits_charged_once_quiet(self) -> int:
        """Calls that the load hung up on are still charged, and must not fall into the next round."""
        deadline = time.monotonic() + SETTLE_SECONDS
        previous = None
        while (charged := self._credits_charged()) != previous:
            if time.monotonic() > deadline:
                raise BenchError(f"{self.process.name} was still charging {SETTLE_SECONDS} s after the load")
            previous = charged
            time.sleep(0.25)
        return charged


def write_customers(file: Path, count: int) -> list[str]:
    """Writes a file for `paystile customer import`, and returns its keys."""
    keys = [secrets.token_hex(24) for _ in range(count)]
    with file.open("w", newline="") as output:
        rows = csv.writer(output)
        rows.writerow(["name", "email", "external_id", "credits", "key"])
        for number, key in enumerate(keys):
            tag = secrets.token_hex(8)
            rows.writerow([f"Customer {number}", f"{tag}@example.com", f"crm-{tag}", AMPLE_CREDITS, key])
    return keys


def start(
    session: Session,
    upstream: Server | Sequence[Server],
    *,
    name: str = "Paystile",
    cores: Sequence[int] = (),
    server_settings: str = "",
    upstream_settings: str = "",
    tables: str = ROUTES,
) -> Gateway:
    """Runs one worker on each of `cores` (the proxy's core alone by default), with default settings.

    The settings are TOML lines for `[server]` and `[upstreams.devices]`; `tables` is the rest of the file.
    """
    cores = cores or [session.cores.proxy]
    port, admin_port, token = free_port(), free_port(), secrets.token_hex(32)
    if isinstance(upstream, Server):
        address = f'url = "{upstream.url}"'
    else:
        address = f"urls = {json.dumps([server.url for server in upstream])}"
    config = session.directory() / "paystile.toml"
    config.write_text(f"""
        [server]
        listen = "{HOST}:{port}"
        admin_listen = "{HOST}:{admin_port}"
        workers = {len(cores)}
        {server_settings}

        [upstreams.devices]
        {address}
        {upstream_settings}

        {tables}
    """)
    process = _serve(session, name, config, cores, admin_port, token)
    return Gateway(process, port, session.binary, config, admin_port, token)


def _serve(
    session: Session, name: str, config: Path, cores: Sequence[int], admin_port: int, token: str
) -> Process:
    process = session.start(name, [session.binary, "serve", "--config", config], cores, _environment(token))
    process.wait_until(lambda: answers_ok(admin_port, "/readyz"))
    return process


def _environment(token: str) -> dict[str, str]:
    """The caller's own settings must not point the gateway elsewhere or change its logging."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("PAYSTILE_", "RUST_"))}
    return kept | {"PAYSTILE_ADMIN_TOKEN": token}
