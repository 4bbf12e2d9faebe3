"""httpbin, under gunicorn, answers the same through the gateway as it does directly."""

import gzip
import json
import random
import re
import socket
import sys
import time
from dataclasses import dataclass
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

KEEP_ALIVE_SECONDS = 1
HOP_BY_HOP = {"connection", "keep-alive", "transfer-encoding"}
ADDED = {
    "cache-control",
    "via",
    "x-credits-charged",
    "x-credits-pending",
    "x-credits-remaining",
    "x-duration-ms",
    "x-request-id",
    "x-transaction-id",
}


@dataclass
class Answer:
    status: int
    headers: list
    body: bytes


def open_response(url, method, target, body=None, headers=None):
    # http.client neither follows redirects, nor decodes bodies, nor merges repeated headers.
    connection = HTTPConnection(urlsplit(url).netloc, timeout=60)
    connection.request(method, target, body, headers or {})
    return connection.getresponse()


def fetch(*request):
    with open_response(*request) as response:
        headers = [(name.lower(), value) for name, value in response.getheaders()]
        return Answer(response.status, headers, response.read())


def end_to_end(answer, ignored=()):
    """The headers that must not differ, with repeated ones in their order."""
    ignored = HOP_BY_HOP | ADDED | {"date", *ignored}
    return sorted(
        (header for header in answer.headers if header[0] not in ignored), key=lambda header: header[0]
    )


@pytest.fixture(scope="module")
def httpbin(start_server):
    options = f"--bind 127.0.0.1:0 --worker-class gthread --threads 4 --keep-alive {KEEP_ALIVE_SECONDS}"
    command = [sys.executable, "-m", "gunicorn", *options.split(), "httpbin:app"]
    return start_server(command, lambda lines: re.search(r"Listening at: (\S+)", "\n".join(lines)))[1]


@pytest.fixture(scope="module")
def gateway(start_gateway, httpbin):
    return start_gateway(f"""
        [upstreams.httpbin]
        url = "{httpbin}"
        timeout = {{ connect = "30s" }}

        [[routes]]
        name = "any"
        path = "/{{*rest}}"
        price = 1
    """)


@pytest.fixture
def customer(gateway):
    return gateway.customer(100)


@pytest.fixture
def both(httpbin, gateway, customer):
    """Makes one request directly and then through the gateway."""

    def call(method, target, body=None, headers=None):
        direct = fetch(httpbin, method, target, body, headers)
        return direct, fetch(
            gateway.url, method, target, body, {"X-API-Key": customer.key, **(headers or {})}
        )

    return call


@pytest.mark.parametrize(
    ("method", "target", "headers", "status", "charged"),
    [
        ("GET", "/json", {}, 200, 1),
        ("GET", "/encoding/utf8", {}, 200, 1),
        ("GET", "/image/png", {}, 200, 1),
        ("GET", "/bytes/100000?seed=1", {}, 200, 1),
        ("GET", "/range/1024", {"Range": "bytes=10-99"}, 206, 1),
        ("GET", "/response-headers?X-Tag=b&X-Tag=a&Set-Cookie=a%3D1&Set-Cookie=b%3D2", {}, 200, 1),
        ("GET", "/cookies/set?a=1&b=2", {}, 302, 1),
        ("GET", "/redirect-to?url=/get&status_code=307", {}, 307, 0),
        ("HEAD", "/html", {}, 200, 1),
        ("DELETE", "/status/204", {}, 204, 1),
        ("GET", "/etag/abc", {"If-None-Match": '"abc"'}, 304, 1),
        ("GET", "/status/418", {}, 418, 1),
        ("GET", "/no/such/page", {}, 404, 1),
        ("GET", "/basic-auth/user/password", {}, 401, 0),
        ("POST", "/status/429", {}, 429, 0),
        ("PUT", "/status/500", {}, 500, 0),
        ("PATCH", "/status/503", {}, 503, 0),
    ],
)
def test_status_headers_and_body_are_the_same(
    both, gateway, customer, method, target, headers, status, charged
):
    direct, proxied = both(method, target, None, headers)
    assert (direct.status, proxied.status) == (status, status)
    assert end_to_end(proxied) == end_to_end(direct)
    assert proxied.body == direct.body
    assert gateway.balance(customer) == 100 - charged


def test_gzip_arrives_still_compressed(both):
    # The body echoes the request's headers, so its length differs.
    direct, proxied = both("GET", "/gzip", None, {"Accept-Encoding": "gzip"})
    assert ("content-encoding", "gzip") in proxied.headers
    assert end_to_end(proxied, ["content-length"]) == end_to_end(direct, ["content-length"])
    echo = json.loads(gzip.decompress(proxied.body))
    assert (echo["gzipped"], echo["headers"]["Accept-Encoding"]) == (True, "gzip")


@pytest.mark.parametrize(
    "target", ["/stream-bytes/50000?seed=2&chunk_size=999", "/drip?duration=1&numbytes=5"]
)
def test_streams_are_the_same(both, gateway, customer, target):
    direct, proxied = both("GET", target)
    assert (proxied.status, proxied.body) == (200, direct.body)
    assert end_to_end(proxied, ["content-length"]) == end_to_end(direct, ["content-length"])
    assert gateway.balance(customer) == 99


@pytest.mark.parametrize("chunked", [False, True])
def test_an_upload_of_megabytes_arrives_whole(both, chunked):
    text = random.Random(3).randbytes(3 << 20).hex()
    body = [text[:1000].encode(), text[1000:].encode()] if chunked else text.encode()
    for answer in both("POST", "/post?a=1&a=%ED%95%9C", body, {"Content-Type": "text/plain"}):
        echo = json.loads(answer.body)
        assert (answer.status, echo["args"], len(echo["data"])) == (200, {"a": ["1", "한"]}, len(text))
        is_unchanged = echo["data"] == text  # Keeps pytest from working out a diff of megabytes.
        assert is_unchanged


def wait_for_idle_connections_to_be_closed(httpbin):
    """gunicorn closes idle connections oldest first, so this one outlives all that came before it."""
    address = urlsplit(httpbin)
    with socket.create_connection((address.hostname, address.port), timeout=60) as connection:
        connection.sendall(b"GET /status/204 HTTP/1.1\r\nHost: httpbin\r\n\r\n")
        started = time.monotonic()
        while connection.recv(4096):
            pass
        assert time.monotonic() - started > KEEP_ALIVE_SECONDS / 2, "gunicorn kept no connection alive"


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_call_succeeds_after_the_idle_connection_was_closed(httpbin, gateway, customer, method):
    # One connection to the gateway stays with one worker, and so with one pool.
    connection = HTTPConnection(urlsplit(gateway.url).netloc, timeout=60)
    for _ in range(2):
        wait_for_idle_connections_to_be_closed(httpbin)
        connection.request(method, "/anything", headers={"X-API-Key": customer.key})
        response = connection.getresponse()
        assert (response.status, json.loads(response.read())["method"]) == (200, method)
    connection.close()
    assert gateway.balance(customer) == 98
