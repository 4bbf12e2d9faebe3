"""Single HTTP requests to the benchmark's own servers."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException

from harness.errors import BenchError
from harness.machine import HOST


@dataclass(frozen=True)
class Response:
    status: int
    text: str
    header_names: frozenset[str]


def request(
    port: int, method: str, path: str, headers: Mapping[str, str], body: str | None = None
) -> Response:
    try:
        with closing(HTTPConnection(HOST, port, timeout=60)) as connection:
            connection.request(method, path, body.encode() if body else None, headers)
            response = connection.getresponse()
            names = frozenset(name.lower() for name in response.headers)
            return Response(response.status, response.read().decode(errors="replace"), names)
    except (OSError, HTTPException) as error:
        raise BenchError(f"{method} {path} on port {port} failed: {error}") from error


def answers_ok(port: int, path: str) -> bool:
    try:
        return request(port, "GET", path, {}).status == 200
    except BenchError:
        return False
