"""grpcio's client and server talk through the gateway, and each call costs what its status says."""

import queue
import random
import socket
import subprocess
import sys

import grpc
import grpc_server
import pytest
from conftest import PATIENCE_SECONDS, wait_for
from grpc import StatusCode

PRICE, CREDITS = 3, 1000
# The row's status, whether the call is charged, and whether the breaker counts a failure.
RESULTS = {
    StatusCode.CANCELLED: (499, True, False),
    StatusCode.UNKNOWN: (500, False, True),
    StatusCode.INVALID_ARGUMENT: (400, True, False),
    StatusCode.DEADLINE_EXCEEDED: (499, True, False),
    StatusCode.NOT_FOUND: (404, True, False),
    StatusCode.ALREADY_EXISTS: (409, True, False),
    StatusCode.PERMISSION_DENIED: (403, True, False),
    StatusCode.RESOURCE_EXHAUSTED: (429, False, False),
    StatusCode.FAILED_PRECONDITION: (400, True, False),
    StatusCode.ABORTED: (409, True, False),
    StatusCode.OUT_OF_RANGE: (400, True, False),
    StatusCode.UNIMPLEMENTED: (404, False, False),
    StatusCode.INTERNAL: (500, False, True),
    StatusCode.UNAVAILABLE: (503, False, True),
    StatusCode.DATA_LOSS: (500, False, True),
    StatusCode.UNAUTHENTICATED: (401, False, False),
}
FRAGILE_SERVICES = 60
BREAKER = "circuit_breaker = { sliding_window_size = 1, wait_duration_in_open_state = '1h' }"


def service(name, url, upstream="", route="", http2=True):
    return f"""
        [upstreams.{name}]
        url = "{url}"
        http2 = {str(http2).lower()}
        {upstream}
        [[routes]]
        path = "/test.{name}/{{method}}"
        upstream = "{name}"
        price = {PRICE}
        {route}
    """


class Caller:
    """A new customer, who calls one service."""

    def __init__(self, gateway, channel, name="Main", credits=CREDITS, **fields):
        self.gateway, self.channel, self.name = gateway, channel, name
        self.customer = gateway.customer(credits, **fields)
        self.metadata = [("authorization", f"Bearer {self.customer.key}"), ("caller", self.customer.id)]

    def start(self, shape, method, request, metadata=(), timeout=PATIENCE_SECONDS, **options):
        stub = getattr(self.channel, shape)(f"/test.{self.name}/{method}")
        start = stub.future if shape.endswith("unary") else stub
        return start(request, metadata=[*self.metadata, *metadata], timeout=timeout, **options)

    def unary(self, method, request=b"", **options):
        return self.start("unary_unary", method, request, **options)

    def stream(self, method, request=b"", **options):
        return self.start("unary_stream", method, request, **options)

    def chat(self, **options):
        """Returns the call, and a function that sends a message or, given None, ends the request."""
        outbox = queue.SimpleQueue()
        call = self.start("stream_stream", "Chat", iter(outbox.get, None), **options)
        call.add_done_callback(lambda _: outbox.put(None))
        return call, outbox.put

    def row(self):
        [row] = self.gateway.rows(self.customer)
        assert self.gateway.balance(self.customer) == CREDITS - row["charged"]
        return row

    def breaker_is_open(self):
        upstreams = self.gateway.admin("GET", "/v1/upstreams?limit=1000")["items"]
        [state] = [upstream["breaker"]["state"] for upstream in upstreams if upstream["name"] == self.name]
        return {"open": True, "closed": False}[state]


def messages_of_failed(call):
    messages = []
    with pytest.raises(grpc.RpcError):
        messages.extend(call)
    return messages


def receipt(call):
    trailers = dict(call.trailing_metadata())
    return (
        trailers["x-transaction-id"],
        int(trailers["x-credits-charged"]),
        int(trailers["x-credits-remaining"]),
    )


def open_channel(gateway):
    """It shares its connection with no other channel."""
    options = [*grpc_server.OPTIONS, ("grpc.use_local_subchannel_pool", 1)]
    return grpc.insecure_channel(gateway.url.removeprefix("http://"), options)


@pytest.fixture(scope="module")
def server(certificate):
    with grpc_server.running(certificate) as running:
        yield running


@pytest.fixture(scope="module")
def gateway(start_gateway, server, certificate):
    url, tls_url = f"http://127.0.0.1:{server.port}", f"https://127.0.0.1:{server.tls_port}"
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        services = [
            service("Main", url),
            service("Tls", tls_url, f'ca_file = "{certificate.ca_file}"'),
            service("Untrusted", tls_url),
            service("Down", f"http://127.0.0.1:{refusing.getsockname()[1]}"),
            service("Http1", url, http2=False),
            service("Hasty", url, "timeout = { call = '300ms', read = '300ms' }"),
            service("Pro", url, route="plans = ['pro']"),
            service("OnlyOk", url, route="charge_on = ['2xx']"),
            *(service(f"Fragile{number}", url, BREAKER) for number in range(FRAGILE_SERVICES)),
        ]
        plans = "[plans.pro]\n[plans.slow]\nrate_limit = { requests = 1, per = '1h' }"
        yield start_gateway(f"max_request_body = '20MiB'\n{''.join(services)}\n{plans}")


@pytest.fixture(scope="module")
def channel(gateway):
    with open_channel(gateway) as opened:
        yield opened


@pytest.fixture(scope="module")
def unused_services():
    return [f"Fragile{number}" for number in range(FRAGILE_SERVICES)]


@pytest.fixture
def caller(gateway, channel):
    return Caller(gateway, channel)


@pytest.fixture
def fragile(gateway, channel, unused_services):
    """Its service has a breaker of its own, which one failure opens."""
    return Caller(gateway, channel, unused_services.pop())


@pytest.mark.parametrize("name", ["Main", "Tls"])
@pytest.mark.parametrize(
    ("shape", "method", "sent", "expected"),
    [
        ("unary_unary", "Echo", b"hello", b"hello"),
        ("unary_unary", "Echo", b"", b""),
        ("unary_stream", "Split", b"a,,c", [b"a", b"", b"c"]),
        ("stream_unary", "Join", [b"a", b"", b"c"], b"a,,c"),
        ("stream_unary", "Join", [], b""),
        ("stream_stream", "Chat", [b"a", b"b"], [b"A", b"B"]),
        ("stream_stream", "Chat", [], []),
    ],
)
def test_each_shape_passes_with_a_receipt(gateway, channel, name, shape, method, sent, expected):
    caller = Caller(gateway, channel, name)
    call = caller.start(shape, method, iter(sent) if isinstance(sent, list) else sent)
    assert (list(call) if isinstance(expected, list) else call.result()) == expected
    row = caller.row()
    assert (row["status"], row["outcome"], row["charged"]) == (200, "served", PRICE)
    assert receipt(call) == (row["id"], PRICE, CREDITS - PRICE)


def test_each_answer_arrives_before_the_next_question_is_sent(caller):
    call, send = caller.chat()
    for number in range(50):
        send(b"ping %d" % number)
        assert next(call) == b"PING %d" % number
    send(None)
    assert list(call) == []
    assert receipt(call) == (caller.row()["id"], PRICE, CREDITS - PRICE)


def test_large_messages_pass(caller):
    message = random.Random(1).randbytes(8 << 20)
    assert caller.unary("Echo", message).result() == message
    call, send = caller.chat()
    for _ in range(2):
        send(message)
        assert next(call) == message.upper()
    send(None)
    assert list(call) == []
    assert receipt(call)[1:] == (PRICE, CREDITS - 2 * PRICE)


def test_a_compressed_message_passes(caller):
    message = b"again " * 10_000
    assert caller.unary("Echo", message, compression=grpc.Compression.Gzip).result() == message
    assert caller.row()["charged"] == PRICE


def test_metadata_passes_both_ways_but_not_the_key_or_a_forged_receipt(caller, server):
    sent = [("tag", "one"), ("tag", "two"), ("blob-bin", b"\x00\x01\xff")]
    call = caller.unary("Echo", metadata=sent)
    call.result()
    [seen] = server.calls[caller.customer.id]
    assert [pair for pair in seen.metadata if pair[0] == "tag"] == sent[:2]
    assert sent[2] in seen.metadata
    assert caller.customer.key not in str(seen.metadata)
    assert {("early", "head"), ("early-bin", b"\x00\xff")} <= set(call.initial_metadata())
    assert {("late", "tail"), ("late-bin", b"\xfe\x01")} <= set(call.trailing_metadata())
    assert [value for name, value in call.trailing_metadata() if name == "x-credits-charged"] == [str(PRICE)]


def test_the_server_is_told_the_deadline(caller, server):
    caller.unary("Echo", timeout=3600).result()
    [seen] = server.calls[caller.customer.id]
    # The client rounds a timeout up.
    assert 3600 - PATIENCE_SECONDS < seen.seconds_left < 3700


@pytest.mark.parametrize(("shape", "method"), [("unary_unary", "Hang"), ("unary_stream", "HangLate")])
def test_a_call_past_its_deadline_is_charged_and_is_no_failure(fragile, server, shape, method):
    assert fragile.start(shape, method, b"", timeout=1.5).code() == StatusCode.DEADLINE_EXCEEDED
    [seen] = server.calls[fragile.customer.id]
    assert seen.ended.wait(PATIENCE_SECONDS)
    assert fragile.row()["charged"] == PRICE
    assert not fragile.breaker_is_open()


@pytest.mark.parametrize("method", ["Hang", "HangLate", "Chat", "Join"])
def test_cancelling_reaches_the_server_and_is_no_failure(fragile, server, method):
    # With no deadline, only the cancellation can end the server's call.
    outbox = queue.SimpleQueue()
    outbox.put(b"first")
    shape = {
        "Hang": "unary_unary",
        "HangLate": "unary_stream",
        "Chat": "stream_stream",
        "Join": "stream_unary",
    }
    request = iter(outbox.get, None) if shape[method].startswith("stream") else b""
    call = fragile.start(shape[method], method, request, timeout=None)
    if shape[method].endswith("stream"):
        assert next(call).lower() == b"first"
    [seen] = wait_for(lambda: server.calls[fragile.customer.id])
    assert not seen.ended.is_set()
    assert call.cancel()
    outbox.put(None)
    assert seen.ended.wait(PATIENCE_SECONDS)
    row = fragile.row()
    assert (row["outcome"], row["charged"]) == ("served", PRICE)
    assert not fragile.breaker_is_open()


@pytest.mark.parametrize("after_a_message", [False, True])
@pytest.mark.parametrize("status", RESULTS, ids=lambda status: status.name)
def test_the_status_decides_the_charge_and_the_breakers_result(fragile, status, after_a_message):
    http_status, is_charged, is_failure = RESULTS[status]
    call = fragile.stream("FailLate" if after_a_message else "Fail", b"%d" % status.value[0])
    assert messages_of_failed(call) == [b"first"] * after_a_message
    assert (call.code(), call.details()) == (status, grpc_server.DETAILS)
    row, charge = fragile.row(), PRICE * is_charged
    assert (row["status"], row["charged"]) == (http_status, charge)
    assert receipt(call) == (row["id"], charge, CREDITS - charge)
    assert fragile.breaker_is_open() == is_failure


def test_a_method_that_the_server_lacks_is_free(fragile):
    assert fragile.unary("Missing").code() == StatusCode.UNIMPLEMENTED
    assert fragile.row()["charged"] == 0
    assert not fragile.breaker_is_open()


def test_charge_on_applies_to_the_status(gateway, channel):
    caller = Caller(gateway, channel, "OnlyOk")
    assert caller.unary("Fail", b"5").code() == StatusCode.NOT_FOUND
    assert (caller.row()["outcome"], caller.row()["charged"]) == ("not_charged", 0)


@pytest.mark.parametrize("number", [2, 8, 12, 13, 14, 15])
def test_an_error_that_the_caller_provokes_after_an_answer_is_charged(fragile, number):
    call, send = fragile.chat()
    send(b"work")
    assert next(call) == b"WORK"
    send(b"fail %d" % number)
    assert messages_of_failed(call) == []
    assert call.code() == grpc_server.STATUSES[number]
    assert receipt(call) == (fragile.row()["id"], PRICE, CREDITS - PRICE)
    assert not fragile.breaker_is_open()


def test_sending_the_bad_message_in_advance_does_not_make_the_answers_free(fragile):
    call = fragile.start("stream_stream", "Chat", iter([b"work", b"fail 13"]))
    assert messages_of_failed(call) == [b"WORK"]
    assert (call.code(), fragile.row()["charged"]) == (StatusCode.INTERNAL, PRICE)
    assert not fragile.breaker_is_open()


def test_an_error_before_any_answer_is_free_though_the_request_is_still_open(fragile):
    call, send = fragile.chat()
    send(b"fail 13")
    assert messages_of_failed(call) == []
    assert (call.code(), fragile.row()["charged"]) == (StatusCode.INTERNAL, 0)
    assert fragile.breaker_is_open()


def test_a_killed_server_makes_its_streams_unavailable(start_gateway):
    with subprocess.Popen([sys.executable, grpc_server.__file__], stdout=subprocess.PIPE) as process:
        try:
            url = f"http://127.0.0.1:{int(process.stdout.readline())}"
            gateway = start_gateway(service("Reading", url, BREAKER) + service("Talking", url, BREAKER))
            with open_channel(gateway) as channel:
                reader, talker = Caller(gateway, channel, "Reading"), Caller(gateway, channel, "Talking")
                reading, (talking, send) = reader.stream("HangLate"), talker.chat()
                send(b"work")
                assert (next(reading), next(talking)) == (b"first", b"WORK")
                process.kill()
                for call in (reading, talking):
                    assert messages_of_failed(call) == []
                    assert call.code() == StatusCode.UNAVAILABLE
        finally:
            process.kill()
    assert reader.row()["outcome"] == "upstream_error"
    assert receipt(reading) == (reader.row()["id"], 0, CREDITS)
    assert reader.breaker_is_open()
    # The gateway cannot tell that this caller's message did not crash the server.
    assert receipt(talking) == (talker.row()["id"], PRICE, CREDITS - PRICE)
    assert not talker.breaker_is_open()


@pytest.mark.parametrize(
    ("name", "credits", "metadata", "status", "words"),
    [
        ("Main", PRICE - 1, [], StatusCode.RESOURCE_EXHAUSTED, "credits"),
        ("Main", CREDITS, [("idempotency-key", "once")], StatusCode.INVALID_ARGUMENT, "Idempotency-Key"),
        ("Pro", CREDITS, [], StatusCode.PERMISSION_DENIED, "plan"),
        ("Nowhere", CREDITS, [], StatusCode.UNIMPLEMENTED, "no such path"),
        ("Http1", CREDITS, [], StatusCode.UNIMPLEMENTED, "gRPC"),
        ("Down", CREDITS, [], StatusCode.UNAVAILABLE, "could not be reached"),
        ("Untrusted", CREDITS, [], StatusCode.UNAVAILABLE, "could not be reached"),
    ],
)
def test_a_refusal_is_free_and_says_why(gateway, channel, server, name, credits, metadata, status, words):
    caller = Caller(gateway, channel, name, credits)
    for call in (caller.unary("Echo", metadata=metadata), caller.chat(metadata=metadata)[0]):
        assert call.code() == status
        assert words in call.details()
    assert gateway.balance(caller.customer) == credits
    assert not server.calls[caller.customer.id]


@pytest.mark.parametrize("metadata", [[], [("authorization", "Bearer wrong")]])
def test_a_call_without_a_valid_key_is_unauthenticated(caller, metadata):
    caller.metadata = metadata
    call = caller.unary("Echo")
    assert call.code() == StatusCode.UNAUTHENTICATED
    assert "key" in call.details()


def test_the_rate_limit_refuses_a_call(gateway, channel):
    caller = Caller(gateway, channel, plan="slow")
    assert caller.unary("Echo").code() == StatusCode.OK
    call = caller.unary("Echo")
    assert call.code() == StatusCode.RESOURCE_EXHAUSTED
    assert "plan allows" in call.details()
    assert int(dict(call.trailing_metadata())["retry-after"]) > 0
    assert gateway.balance(caller.customer) == CREDITS - PRICE


def test_a_request_over_the_size_limit_is_refused(caller):
    call = caller.unary("Echo", bytes(21 << 20))
    assert call.code() == StatusCode.RESOURCE_EXHAUSTED
    assert str(20 << 20) in call.details()
    assert caller.row()["charged"] == 0


def test_an_open_breaker_refuses_a_call(fragile, server):
    assert fragile.unary("Fail", b"13").code() == StatusCode.INTERNAL
    call = fragile.unary("Echo")
    assert call.code() == StatusCode.UNAVAILABLE
    assert "paused" in call.details()
    assert len(server.calls[fragile.customer.id]) == 1
    assert fragile.gateway.balance(fragile.customer) == CREDITS


@pytest.mark.parametrize("method", ["Hang", "HangLate"])
def test_the_gateways_own_timeout_is_free_until_a_message_is_delivered(gateway, channel, server, method):
    caller = Caller(gateway, channel, "Hasty")
    call = caller.stream(method, timeout=None)
    charged = PRICE if method == "HangLate" else 0
    assert len(messages_of_failed(call)) == (1 if charged else 0)
    assert call.code() == (StatusCode.UNAVAILABLE if charged else StatusCode.DEADLINE_EXCEEDED)
    assert caller.row()["outcome"] == ("served" if charged else "timeout")
    assert receipt(call) == (caller.row()["id"], charged, CREDITS - charged)
    [seen] = wait_for(lambda: server.calls[caller.customer.id])
    assert seen.ended.wait(PATIENCE_SECONDS)


def test_more_streams_are_open_at_once_than_one_connection_carries(gateway, caller):
    with open_channel(gateway) as second:
        chats = [caller.chat() for _ in range(100)]
        caller.channel = second
        chats += [caller.chat() for _ in range(50)]
        for number, (_, send) in enumerate(chats):
            send(b"chat %d" % number)
        assert [next(call) for call, _ in chats] == [b"CHAT %d" % number for number in range(len(chats))]
        for call, send in chats:
            send(None)
            assert list(call) == []
    rows = gateway.rows(caller.customer, len(chats))
    assert sorted(row["id"] for row in rows) == sorted(receipt(call)[0] for call, _ in chats)
    assert gateway.balance(caller.customer) == CREDITS - PRICE * len(chats)


def test_a_caller_may_use_tls(start_gateway, server, certificate):
    gateway = start_gateway(
        f'tls = {{ cert = "{certificate.folder}/server.pem", key = "{certificate.folder}/server.key" }}'
        + service("Main", f"http://127.0.0.1:{server.port}")
    )
    trust = grpc.ssl_channel_credentials(certificate.ca_file.read_bytes())
    with grpc.secure_channel(gateway.url.removeprefix("http://"), trust, grpc_server.OPTIONS) as channel:
        caller = Caller(gateway, channel)
        assert caller.unary("Echo", b"secret").result() == b"secret"
    assert caller.row()["charged"] == PRICE
