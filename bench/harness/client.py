"""Single HTTP requests to the benchmark's own servers."""

import ssl
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from pathlib import Path

from harness.errors import BenchError
from harness.machine import HOST


@dataclass(frozen=True)
class Response:
    status: int
    text: str
    header_names: frozenset[str]
    # As a `Cookie` header would send it back.
    cookie: str


def request(
    port: int,
    method: str,
    path: str,
    headers: Mapping[str, str],
    body: str | None = None,
    certificate: Path | None = None,
) -> Response:
    """With a `certificate` to trust, it speaks TLS."""
    with _exchange(port, method, path, headers, body, certificate) as response:
        names = frozenset(name.lower() for name in response.headers)
        cookie = response.getheader("Set-Cookie", "").partition(";")[0]
        return Response(response.status, response.read().decode(errors="replace"), names, cookie)


def download(port: int, path: str, headers: Mapping[str, str]) -> tuple[int, int]:
    """Returns the bytes and the lines of a body that is too large to keep."""
    size = lines = 0
    with _exchange(port, "GET", path, headers, None, None) as response:
        if response.status != 200:
            raise BenchError(f"GET {path} on port {port} was answered with {response.status}")
        while piece := response.read(2**20):
            size += len(piece)
            lines += piece.count(b"\n")
    return size, lines


def answers_ok(port: int, path: str) -> bool:
    try:
        return request(port, "GET", path, {}).status == 200
    except BenchError:
        return False


@contextmanager
def _exchange(
    port: int, method: str, path: str, headers: Mapping[str, str], body: str | None, certificate: Path | None
) -> Iterator[HTTPResponse]:
    connection = HTTPConnection(HOST, port, timeout=300)
    if certificate:
        trust = ssl.create_default_context(cafile=certificate)
        connection = HTTPSConnection(HOST, port, timeout=300, context=trust)
    try:
        with closing(connection):
            connection.request(method, path, body.encode() if body else None, headers)
            yield connection.getresponse()
    except (OSError, HTTPException) as error:
        raise BenchError(f"{method} {path} on port {port} failed: {error}") from error
