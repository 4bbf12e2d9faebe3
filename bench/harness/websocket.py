"""WebSocket load: sockets to the echo server through a proxy, and messages on them."""

import base64
import secrets
import select
import socket
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import cycle, islice, pairwise

from harness import echo, nginx
from harness.echo import CLIENT_CLOSE, CLIENT_MESSAGE, SERVER_CLOSE, SERVER_MESSAGE
from harness.load import CALL_TIMEOUT_SECONDS, percentile
from harness.machine import HOST, free_port
from harness.server import Server
from harness.session import Session

PATH = "/live"
# Opened or closed at once, so that the handshakes overlap and still fit nginx's backlog of 511.
BATCH = 250


def start_upstream(session: Session) -> Server:
    port = free_port()
    command = [sys.executable, "-I", echo.__file__, HOST, str(port)]
    process = session.start("echo server", command, [session.cores.load])
    process.wait_until(lambda: _accepts(port))
    return Server(process, port)


def start_proxy(session: Session, upstream: Server, sockets: int) -> Server:
    location = f"""
        proxy_pass {upstream.url};
        proxy_http_version 1.1;
        proxy_set_header Upgrade $http_upgrade;
        proxy_set_header Connection upgrade;
        proxy_read_timeout 1h;
    """
    # Two for each socket. nginx starts to drop new connections when under a sixteenth is free.
    connections = (sockets + BATCH) * 9 // 4
    return nginx.start(session, "nginx", session.cores.proxy, location, connections=connections)


@contextmanager
def connect(server: Server, keys: Sequence[str], count: int) -> Iterator[list[socket.socket]]:
    """The sockets take the keys in turn, and end with a closing handshake."""
    try:
        with ExitStack() as cleanup:
            sockets: list[socket.socket] = []
            turns = cycle(keys)
            while room := min(BATCH, count - len(sockets)):
                batch = [cleanup.enter_context(_request(server, key)) for key in islice(turns, room)]
                for each in batch:
                    _await_upgrade(server, each)
                sockets += batch
            yield sockets
            _exchange(server, sockets, CLIENT_CLOSE, SERVER_CLOSE)
    except OSError as error:
        raise server.process.failure(f"failed a WebSocket: {error}") from error


def echo_once(server: Server, sockets: Sequence[socket.socket]) -> None:
    _exchange(server, sockets, CLIENT_MESSAGE, SERVER_MESSAGE)


def echo_for(server: Server, sockets: Sequence[socket.socket], seconds: int) -> tuple[int, int, int]:
    """Keeps one message in flight on each. Returns the echoes, and the first socket's p50 and p99 in µs."""
    by_file = {each.fileno(): each for each in sockets}
    timed, moments, echoes = sockets[0], [time.monotonic()], len(sockets)
    deadline = moments[0] + seconds
    with select.epoll() as poller:
        for each in sockets:
            # With a timeout, Python would poll before every read and write.
            each.settimeout(None)
            poller.register(each, select.EPOLLIN)
            each.sendall(CLIENT_MESSAGE)
        while time.monotonic() < deadline:
            if not (ready := poller.poll(CALL_TIMEOUT_SECONDS)):
                raise server.process.failure(f"passed no message for {CALL_TIMEOUT_SECONDS} s")
            for file, _ in ready:
                each = by_file[file]
                if (received := each.recv(256)) != SERVER_MESSAGE:
                    each.settimeout(CALL_TIMEOUT_SECONDS)
                    _expect(server, each, SERVER_MESSAGE, received)
                    each.settimeout(None)
                each.sendall(CLIENT_MESSAGE)
                if each is timed:
                    moments.append(time.monotonic())
            echoes += len(ready)
    for each in sockets:
        each.settimeout(CALL_TIMEOUT_SECONDS)
        _expect(server, each, SERVER_MESSAGE)
        if each is timed:
            moments.append(time.monotonic())
    times = [round((end - start) * 1e6) for start, end in pairwise(moments)]
    return echoes, percentile(times, 50), percentile(times, 99)


def _request(server: Server, key: str) -> socket.socket:
    connection = socket.create_connection((HOST, server.port), CALL_TIMEOUT_SECONDS)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    nonce = base64.b64encode(secrets.token_bytes(16)).decode()
    connection.sendall(
        f"GET {PATH} HTTP/1.1\r\nHost: {HOST}\r\nAuthorization: Bearer {key}\r\nConnection: Upgrade\r\n"
        f"Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {nonce}\r\n\r\n".encode()
    )
    return connection


def _await_upgrade(server: Server, connection: socket.socket) -> None:
    head = b""
    while b"\r\n\r\n" not in head and (more := connection.recv(4096)):
        head += more
    if not head.startswith(b"HTTP/1.1 101 "):
        raise server.process.failure(f"answered an upgrade with {head!r}")


def _exchange(server: Server, sockets: Sequence[socket.socket], frame: bytes, answer: bytes) -> None:
    for start in range(0, len(sockets), BATCH):
        batch = sockets[start : start + BATCH]
        for each in batch:
            each.sendall(frame)
        for each in batch:
            _expect(server, each, answer)


def _expect(server: Server, connection: socket.socket, frame: bytes, received: bytes = b"") -> None:
    while received != frame:
        if not frame.startswith(received) or not (more := connection.recv(256)):
            raise server.process.failure(f"sent {received!r} in place of {frame!r}")
        received += more


def _accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
