"""Fixtures for checking the real program against other people's software.

Build first with `cargo build`, or name another binary in PAYSTILE_BINARY.
"""

import json
import os
import re
import shutil
import subprocess
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import requests
from playwright.sync_api import expect, sync_playwright

pytest_plugins = ["deployments"]

ADMIN_TOKEN = "admin-token-for-tests-0123456789abcdef"
PATIENCE_SECONDS = 60
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@dataclass
class Customer:
    id: str
    key: str


@dataclass
class Gateway:
    url: str
    admin_url: str
    admin_token: str = ADMIN_TOKEN
    # If the URLs are a load balancer's, what is behind it.
    nodes: list["Gateway"] = field(default_factory=list)
    # Its URL, if it is on PostgreSQL.
    database: str = ""

    def admin(self, method, path, body=None):
        headers = {"Authorization": f"Bearer {self.admin_token}"}
        url = self.admin_url + path
        response = requests.request(method, url, json=body, headers=headers, timeout=PATIENCE_SECONDS)
        assert response.ok, response.text
        return response.json() if response.content else None

    def customer(self, credits, **fields):
        customer = self.admin("POST", "/v1/customers", {"name": "Acme", "credits": credits, **fields})
        return Customer(customer["id"], self.admin("POST", f"/v1/customers/{customer['id']}/keys", {})["key"])

    def balance(self, customer):
        return self.admin("GET", f"/v1/customers/{customer.id}")["balance"]

    def rows(self, customer, at_least=1):
        """The usage rows, oldest first, once none is streaming: a client may return before a stream's end."""

        def settled():
            rows = self.admin("GET", f"/v1/usage?customer={customer.id}&limit=1000")["items"]
            return len(rows) >= at_least and all(row["outcome"] != "streaming" for row in rows) and rows[::-1]

        return wait_for(settled)


def wait_for(find):
    """Returns the first true value that `find` gives."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := find()):
        assert time.monotonic() < deadline, f"gave up waiting for {find.__name__}"
        time.sleep(0.02)
    return found


class Mock(BaseHTTPRequestHandler):
    """The base of an upstream that answers with JSON or server-sent events."""

    def read_json(self):
        return json.loads(self.rfile.read(int(self.headers["Content-Length"])))

    def send_body(self, body, media_type, status=200):
        self.send_response(status)
        self.send_header("Content-Type", media_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def send_json(self, value, status=200):
        self.send_body(json.dumps(value).encode(), "application/json", status)

    def send_events(self, events, named=False, line_end="\n"):
        """Text is sent as it is. With `named`, each event is named after its `type`."""
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events:
            name = f"event: {event['type']}{line_end}" if named else ""
            data = event if isinstance(event, str) else json.dumps(event)
            self.wfile.write(f"{name}data: {data}{line_end * 2}".encode())


@pytest.fixture(scope="session")
def binary():
    return Path(
        os.environ.get("PAYSTILE_BINARY", Path(__file__).parents[2] / "target/debug/paystile")
    ).resolve()


@pytest.fixture(scope="session", autouse=True)
def no_proxy():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        yield


@pytest.fixture(scope="module")
def start_server(tmp_path_factory):
    """Runs a command until the module ends, and returns what `find` first sees in its whole lines of output."""
    processes = []

    def start(command, find, environment=None):
        log = tmp_path_factory.mktemp("server") / "log"
        with log.open("wb") as output:
            environment = os.environ | (environment or {})
            process = subprocess.Popen(command, cwd=log.parent, env=environment, stdout=output, stderr=output)
        processes.append(process)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (found := find(log.read_text().split("\n")[:-1])):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.02)
        return found

    yield start
    for process in reversed(processes):
        process.terminate()
        try:
            process.wait(PATIENCE_SECONDS)
        finally:
            process.kill()


@pytest.fixture(scope="module")
def start_gateway(binary, start_server, tmp_path_factory):
    """Starts a gateway on SQLite and free ports. Keys before the config's first table go to [server]."""

    def start(config, port=0):
        file = tmp_path_factory.mktemp("gateway") / "paystile.toml"
        file.write_text(
            f'[server]\nlisten = "127.0.0.1:{port}"\nadmin_listen = "127.0.0.1:0"\nworkers = 2\n{config}'
        )
        environment = {"PAYSTILE_ADMIN_TOKEN": ADMIN_TOKEN, "PAYSTILE_LOG": "info"}
        return start_server([binary, "serve", "--config", file], find_gateway, environment)

    return start


@pytest.fixture(scope="module")
def start_recipe(binary, start_gateway):
    """Starts a gateway on what `paystile init --recipe` prints."""

    def start(name, upstream):
        command = [binary, "init", "--recipe", name, "--upstream", upstream]
        config = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        return start_gateway(config.replace("\n[server]\n", "\n"))

    return start


@pytest.fixture(scope="module")
def start_guide(start_gateway):
    """Starts a gateway on the one config in a page of docs/."""

    def start(page, upstream):
        text = (Path(__file__).parents[2] / "docs" / page).read_text()
        [config] = re.findall(r"^```toml\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
        return start_gateway(re.sub(r"(?m)^url = .*", f'url = "{upstream}"', config))

    return start


@pytest.fixture(scope="module")
def start_mock():
    """Serves a request handler until the module ends, and returns its URL."""
    servers = []

    def start(handler):
        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def find_gateway(lines):
    for entry in (json.loads(line) for line in lines if line.startswith("{")):
        fields = entry.get("fields", entry)
        if fields.get("message") == "listening":
            return Gateway(f"http://{fields['listen']}", f"http://{fields['admin_listen']}")
    return None


@pytest.fixture(scope="module")
def browser():
    # The shell has no user interface to keep up to date, so it opens pages faster.
    chromium = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    assert chromium, "chromium is not on PATH"
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@pytest.fixture
def open_browser(browser):
    """Opens a tab with cookies of its own. A script's error or a breach of the CSP in it fails the test."""
    contexts, faults = [], []

    def note(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    def open_tab(locale="en-US", **options):
        permissions = ["clipboard-read", "clipboard-write"]
        # The load balancer's certificate is from an authority of the tests' own.
        options["ignore_https_errors"] = True
        contexts.append(browser.new_context(locale=locale, permissions=permissions, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.on("pageerror", faults.append)
        page.on("console", note)
        return page

    yield open_tab
    for context in contexts:
        context.close()
    assert not faults
