"""The websockets library's client and server, and Chromium, talk through the gateway."""

import json
import math
import random
import ssl
import threading
from contextlib import ExitStack
from dataclasses import dataclass, field
from fractions import Fraction

import pytest
from conftest import PATIENCE_SECONDS, Mock, wait_for
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect
from websockets.sync.server import serve

PRICE, PERIOD, CREDITS, MOST = 3, 5, 1000, 50
TOKEN, BYTE = Fraction(2, 7), Fraction(1, 100_000)
ROUTES = f"""
[[routes]]
path = "/flat"
price = {PRICE}
websocket = {{}}

[[routes]]
path = "/hourly"
price = {PRICE}
websocket = {{ credits = {PERIOD}, per = "1h" }}

[[routes]]
path = "/secondly"
price = {PRICE}
websocket = {{ credits = {PERIOD}, per = "1s" }}

[[routes]]
path = "/tokens"
price = {PRICE}
websocket = {{}}
metered = {{ max = {MOST}, hold = {PRICE}, units = [
  {{ name = "tokens", json = "/usage/tokens", credits = {TOKEN.numerator}, per = {TOKEN.denominator} }},
] }}

[[routes]]
path = "/bytes"
price = {PRICE}
websocket = {{}}
metered = {{ max = {CREDITS}, units = [{{ measure = "bytes", credits = 1, per = {BYTE.denominator} }}] }}

[[routes]]
path = "/plain"
price = {PRICE}

[[routes]]
path = "/public"
public = true
websocket = {{}}
"""


@dataclass
class Upstream:
    """Hands each connection to the test, which then plays both ends."""

    port: int = 0
    accepted: list = field(default_factory=list)
    finished: threading.Event = field(default_factory=threading.Event)

    def keep(self, connection):
        self.accepted.append(connection)
        # The library closes a connection when its handler returns.
        self.finished.wait()

    def take(self):
        return wait_for(lambda: self.accepted).pop()


def refuse_if_asked(connection, request):
    status = request.headers.get("Refuse-With")
    return connection.respond(int(status), "not now") if status else None


def choose_chat(connection, offered):
    return "chat" if "chat" in offered else None


def receive(end):
    return end.recv(PATIENCE_SECONDS)


def closing(end):
    """The code and reason that `end` is sent next."""
    with pytest.raises(ConnectionClosed) as closed:
        receive(end)
    assert closed.value.rcvd, closed.value
    return closed.value.rcvd.code, closed.value.rcvd.reason


def usage(tokens):
    return json.dumps({"usage": {"tokens": tokens}})


def only_row(gateway, customer, credits=CREDITS):
    [row] = gateway.rows(customer)
    assert (row["status"], row["outcome"]) == (101, "served")
    assert gateway.balance(customer) == credits - row["charged"]
    return row


@pytest.fixture(scope="module")
def upstream():
    upstream = Upstream()
    options = {"process_request": refuse_if_asked, "select_subprotocol": choose_chat, "max_size": None}
    with serve(upstream.keep, "127.0.0.1", 0, **options) as server:
        upstream.port = server.socket.getsockname()[1]
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield upstream
        upstream.finished.set()


@pytest.fixture(scope="module")
def config(upstream):
    return f'key_query = ["key"]\n[upstreams.api]\nurl = "http://127.0.0.1:{upstream.port}"\n{ROUTES}'


@pytest.fixture(scope="module")
def gateway(start_gateway, config):
    return start_gateway(config)


@pytest.fixture
def customer(gateway):
    return gateway.customer(CREDITS)


@pytest.fixture
def open_socket(gateway, upstream):
    """Returns the caller's end and the upstream's."""
    stack = ExitStack()

    def open_one(path, customer=None, headers=None, base_url=None, **options):
        url = (base_url or gateway.url.replace("http", "ws")) + path
        headers = (headers or {}) | ({"Authorization": f"Bearer {customer.key}"} if customer else {})
        options |= {"max_size": None, "open_timeout": PATIENCE_SECONDS}
        return stack.enter_context(connect(url, additional_headers=headers, **options)), upstream.take()

    with stack:
        yield open_one


@pytest.mark.parametrize("path", ["/flat", "/tokens", "/bytes"])
def test_every_kind_of_message_passes_both_ways(gateway, customer, open_socket, path):
    noise = random.Random(1).randbytes(4 << 20)
    # These lengths lie on each side of the points where a frame's header grows.
    sized = [noise[:length] for length in (0, 125, 126, 65_535, 65_536, len(noise))]
    messages = ["", "안녕 👋", "é" * (1 << 20), *sized]
    fragmented = [["frag", "", "mented"], [noise[:70_000], b"\xff", noise[:3]]]
    client, server = open_socket(path, customer, compression=None)
    for sender, receiver in ((client, server), (server, client)):
        for message in messages:
            sender.send(message)
            assert receive(receiver) == message
        for fragments in fragmented:
            sender.send(fragments)
            assert [part for part in receiver.recv_streaming() if part] == [
                part for part in fragments if part
            ]
    client.close()
    parts = [*messages, *fragmented[0], *fragmented[1]]
    size = sum(len(part.encode() if isinstance(part, str) else part) for part in parts)
    expected = PRICE + (math.ceil(size * BYTE) if path == "/bytes" else 0)
    assert only_row(gateway, customer)["charged"] == expected


def test_pings_are_answered_by_the_other_end(gateway, customer, open_socket):
    ends = open_socket("/bytes", customer)
    for end in ends:
        assert end.ping(b"there?").wait(PATIENCE_SECONDS)
    ends[0].close()
    assert only_row(gateway, customer)["charged"] == PRICE


@pytest.mark.parametrize("code", [1000, 1008, 1011, 4000])
@pytest.mark.parametrize("closer", [0, 1], ids=["caller", "upstream"])
def test_a_close_code_passes_and_is_echoed(gateway, customer, open_socket, closer, code):
    ends = open_socket("/hourly", customer)
    ends[closer].send("last words")
    ends[closer].close(code, "잘 가")
    assert receive(ends[1 - closer]) == "last words"
    assert [closing(end) for end in ends] == [(code, "잘 가")] * 2
    row = only_row(gateway, customer)
    assert (row["charged"], row["reason"]) == (PRICE + PERIOD, None)
    assert ends[0].response.headers["X-Transaction-Id"] == row["id"]


@pytest.mark.parametrize("leaver", [0, 1], ids=["caller", "upstream"])
def test_an_end_that_vanishes_ends_the_other(gateway, customer, open_socket, leaver):
    ends = open_socket("/hourly", customer)
    ends[leaver].close_socket()
    with pytest.raises(ConnectionClosed):
        receive(ends[1 - leaver])
    assert only_row(gateway, customer)["charged"] == PRICE + PERIOD


@pytest.mark.parametrize(("path", "extensions"), [("/hourly", ["permessage-deflate"]), ("/tokens", [])])
def test_compression_is_agreed_only_where_nothing_is_metered(
    gateway, customer, open_socket, path, extensions
):
    client, server = open_socket(path, customer, compression="deflate")
    for sender, receiver in [(client, server), (server, client)] * 2:
        assert [extension.name for extension in sender.protocol.extensions] == extensions
        sender.send("again " * 50_000)
        assert receive(receiver) == "again " * 50_000
    client.close()
    assert only_row(gateway, customer)["charged"] == PRICE + (PERIOD if path == "/hourly" else 0)


@pytest.mark.parametrize("others", [[], ["other"], ["other", "chat"]])
def test_the_key_may_be_a_subprotocol(gateway, customer, open_socket, others):
    own = f"paystile.{customer.key}"
    client, server = open_socket("/flat", subprotocols=[*others[:1], own, *others[1:]])
    assert client.subprotocol == ("chat" if "chat" in others else own)
    offered = ",".join(server.request.headers.get_all("Sec-WebSocket-Protocol"))
    assert offered.replace(" ", "") == ",".join(others)
    assert customer.key not in str(server.request.headers)
    client.close()
    assert only_row(gateway, customer)["charged"] == PRICE


def test_the_key_may_be_in_the_query(gateway, customer, open_socket):
    client, server = open_socket(f"/flat?room=1&key={customer.key}", subprotocols=["chat"])
    assert (server.request.path, client.subprotocol) == ("/flat?room=1", "chat")
    client.close()
    assert only_row(gateway, customer)["charged"] == PRICE


def test_a_public_socket_needs_no_key(open_socket):
    client, server = open_socket("/public")
    client.send("hello")
    assert receive(server) == "hello"


def test_figures_are_summed_over_the_upstreams_text_and_rounded_once(gateway, customer, open_socket):
    client, server = open_socket("/tokens", customer)
    counts = [1, 1, 1, 30, 12]

    def interrupted_by_a_ping(text):
        yield text[:-3]
        # The library sends no ping of its own in the middle of a message.
        with server.send_context():
            server.protocol.send_ping(b"99")
        yield text[-3:]

    client.send(usage(100))
    assert receive(server) == usage(100)
    unmetered = [usage(100).encode(), "not JSON", "{}"]
    for message in [*unmetered, *map(usage, counts[:3]), list(usage(30)), interrupted_by_a_ping(usage(12))]:
        server.send(message)
    assert [receive(client) for _ in unmetered + counts] == unmetered + [usage(count) for count in counts]
    expected = PRICE + math.ceil(sum(counts) * TOKEN)
    wait_for(lambda: gateway.balance(customer) == CREDITS - expected)
    client.close()
    row = only_row(gateway, customer)
    assert (row["charged"], row["units"]) == (expected, {"tokens": sum(counts)})


def test_a_period_that_cannot_be_paid_closes_both_ends(gateway, open_socket):
    credits = PRICE + 3 * PERIOD - 1
    customer = gateway.customer(credits)
    ends = open_socket("/secondly", customer)
    assert [closing(end)[0] for end in ends] == [4402, 4402]
    row = only_row(gateway, customer, credits)
    assert (row["charged"], row["reason"]) == (PRICE + 2 * PERIOD, "out_of_credits")


@pytest.mark.parametrize(
    ("credits", "tokens", "reason"), [(20, 100, "out_of_credits"), (CREDITS, 700, "max_reached")]
)
def test_a_costly_message_is_delivered_and_closes_both_ends(gateway, open_socket, credits, tokens, reason):
    customer = gateway.customer(credits)
    client, server = open_socket("/tokens", customer)
    server.send(usage(tokens))
    assert receive(client) == usage(tokens)
    assert [closing(end)[0] for end in (client, server)] == [4402, 4402]
    row = only_row(gateway, customer, credits)
    cost = min(PRICE + math.ceil(tokens * TOKEN), MOST)
    assert (row["charged"], row["reason"]) == (min(credits, cost), reason)
    assert row["forgiven"] == cost - row["charged"]


@pytest.mark.parametrize("compression", [None, "deflate"])
def test_revoking_the_key_closes_both_ends(gateway, customer, open_socket, compression):
    ends = open_socket("/hourly", customer, compression=compression)
    [key] = gateway.admin("GET", f"/v1/customers/{customer.id}/keys")["items"]
    gateway.admin("DELETE", f"/v1/keys/{key['id']}")
    assert [closing(end)[0] for end in ends] == [4401, 4401]
    row = only_row(gateway, customer)
    assert (row["charged"], row["reason"]) == (PRICE + PERIOD, "key_ended")


@pytest.mark.parametrize(
    ("path", "credits", "headers", "status", "charge"),
    [
        ("/hourly", PRICE + PERIOD - 1, {}, 402, 0),
        ("/plain", CREDITS, {}, 400, 0),
        ("/hourly", CREDITS, {"Idempotency-Key": "once"}, 400, 0),
        ("/hourly", CREDITS, {"Refuse-With": "503"}, 503, 0),
        ("/hourly", CREDITS, {"Refuse-With": "404"}, 404, PRICE),
    ],
)
def test_a_refused_handshake_is_an_ordinary_call(
    gateway, open_socket, path, credits, headers, status, charge
):
    customer = gateway.customer(credits)
    with pytest.raises(InvalidStatus) as refused:
        open_socket(path, customer, headers)
    assert refused.value.response.status_code == status
    assert gateway.balance(customer) == credits - charge


def test_a_wrong_key_opens_nothing(open_socket, upstream):
    with pytest.raises(InvalidStatus) as refused:
        open_socket("/flat", subprotocols=["paystile.wrong"])
    assert refused.value.response.status_code == 401
    assert not upstream.accepted


def test_a_caller_may_use_tls(start_gateway, config, certificate, open_socket):
    files = f'cert = "{certificate.folder}/server.pem", key = "{certificate.folder}/server.key"'
    gateway = start_gateway(f"tls = {{ {files} }}\n{config}")
    customer, trust = gateway.customer(CREDITS), ssl.create_default_context(cafile=certificate.ca_file)
    client, server = open_socket("/bytes", customer, base_url=gateway.url.replace("http", "wss"), ssl=trust)
    message = random.Random(2).randbytes(3 << 20)
    for sender, receiver in ((client, server), (server, client)):
        sender.send(message)
        assert receive(receiver) == message
    server.close(4000, "done")
    assert closing(client) == (4000, "done")
    assert only_row(gateway, customer)["charged"] == PRICE + math.ceil(len(message) * BYTE)


class BlankPage(Mock):
    def do_GET(self):
        self.send_body(b"<!doctype html><title>App</title>", "text/html")


OPEN_SOCKET = """([url, protocols]) => {
    window.events = [];
    const socket = new WebSocket(url, protocols);
    socket.onopen = () => { events.push(socket.protocol); socket.send("hello"); };
    socket.onmessage = (event) => events.push(event.data);
    window.closing = new Promise((resolve) => {
        socket.onclose = (event) => resolve([...events, event.code, event.wasClean]);
    });
}"""


@pytest.mark.parametrize("others", [[], ["chat"]])
def test_a_browser_connects_with_the_key_as_a_subprotocol(
    gateway, upstream, start_mock, open_browser, others
):
    credits, tokens = 13, 35
    assert PRICE + tokens * TOKEN == credits
    customer, page = gateway.customer(credits), open_browser()
    protocols = [*others, f"paystile.{customer.key}"]
    page.goto(start_mock(BlankPage))
    page.evaluate(OPEN_SOCKET, [gateway.url.replace("http", "ws") + "/tokens", protocols])
    server = upstream.take()
    assert customer.key not in str(server.request.headers)
    assert receive(server) == "hello"
    server.send(usage(tokens))
    assert closing(server)[0] == 4402
    assert page.evaluate("closing") == [protocols[0], usage(tokens), 4402, True]
    assert only_row(gateway, customer, credits)["charged"] == credits
