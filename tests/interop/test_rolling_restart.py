"""Two nodes on PostgreSQL are restarted in turn, behind an HAProxy that follows /readyz and retries nothing."""

import http.client
import shutil
import socket
import subprocess
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import postgres
import pytest
import smtp
from conftest import PATIENCE_SECONDS, Mock, wait_for
from node import Node

PRICE, CREDITS, CALLERS = 3, 1_000_000, 6
NODE = """
database = "{database}"
database_connections = 4
drain_delay = "3s"

[upstreams.api]
url = "{upstream}"
headers = {{ X-Node = "{name}" }}

[[routes]]
path = "/work"
price = {price}
"""
HAPROXY = """
global
    nbthread 1
    maxconn 100
defaults
    mode http
    retries 0
    retry-on none
    timeout connect {patience}s
    timeout client {patience}s
    timeout server {patience}s
    timeout check {patience}s
listen gateway
    bind 127.0.0.1:{port}
    balance roundrobin
    option httpchk GET /readyz
    default-server check inter 100ms fall 1 rise 1
"""


@contextmanager
def balancer(folder, nodes):
    """Yields its port."""
    program = shutil.which("haproxy") or shutil.which("haproxy", path="/usr/sbin")
    assert program, "haproxy is not on PATH"
    port, file = smtp.free_port(), folder / "haproxy.cfg"
    servers = "".join(
        f"    server {name} {node.gateway.url.removeprefix('http://')}"
        f" port {node.gateway.admin_url.rpartition(':')[2]}\n"
        for name, node in nodes.items()
    )
    file.write_text(HAPROXY.format(patience=PATIENCE_SECONDS, port=port) + servers)

    def is_listening():
        assert process.poll() is None, "haproxy did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([program, "-db", "-f", file]) as process:
        try:
            wait_for(is_listening)
            yield port
        finally:
            process.kill()


def call_until(stop, port, key, keeps_alive):
    """Returns the transaction ids. http.client never sends a request twice."""
    ids, headers = [], {"X-API-Key": key} | ({} if keeps_alive else {"Connection": "close"})
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS)) as connection:
        while not stop.is_set():
            connection.request("POST", "/work", b"{}", headers)
            response = connection.getresponse()
            assert (response.status, response.read()) == (200, b'"done"')
            ids.append(response.headers["X-Transaction-Id"])
    return ids


@pytest.fixture
def database():
    with postgres.running() as url:
        yield url


def test_a_rolling_restart_fails_no_call(binary, database, start_mock, tmp_path_factory):
    served_by = []

    class Upstream(Mock):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            self.read_json()
            served_by.append(self.headers["X-Node"])
            # Bounds the load, and keeps calls in flight at every moment.
            time.sleep(0.02)
            self.send_json("done")

    upstream, stop, nodes = start_mock(Upstream), threading.Event(), {}
    with ExitStack() as stack:
        for name in ("first", "second"):
            config = NODE.format(database=database, upstream=upstream, name=name, price=PRICE)
            nodes[name] = stack.enter_context(Node(binary, tmp_path_factory.mktemp(name), config))
        gateway = nodes["first"].gateway
        customer = gateway.customer(CREDITS)
        port = stack.enter_context(balancer(tmp_path_factory.mktemp("haproxy"), nodes))
        pool = stack.enter_context(ThreadPoolExecutor(CALLERS))
        stack.callback(stop.set)
        callers = [pool.submit(call_until, stop, port, customer.key, number % 2) for number in range(CALLERS)]

        def wait_until_both_serve():
            start = len(served_by)

            def both_serve():
                for caller in filter(Future.done, callers):
                    caller.result()
                return all(served_by[start:].count(name) >= 20 for name in nodes)

            wait_for(both_serve)

        wait_until_both_serve()
        for node in nodes.values():
            node.stop()
            node.start()
            wait_until_both_serve()
        stop.set()

        ids = [each for caller in callers for each in caller.result()]
        assert len(set(ids)) == len(ids) == len(served_by)
        assert gateway.balance(customer) == CREDITS - PRICE * len(ids)
        subprocess.run([binary, "verify", "--config", nodes["first"].file], check=True)
