"""Spans reach an OTLP receiver, decode with OpenTelemetry's own protobuf package, and join the caller's trace."""

import queue
import secrets
import socket
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

import grpc
import grpc_server
import pytest
import requests
from conftest import PATIENCE_SECONDS, Mock, wait_for
from node import Node
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from websockets.sync.client import connect
from websockets.sync.server import serve

PRICE, CREDITS = 3, 10_000
CONFIG = """
key_query = ["key"]

[upstreams.api]
url = "{upstream}/secret-base"
headers = {{ X-Token = "secret-token" }}
retry = {{ max_attempts = 3, wait_duration = "1ms" }}

[[routes]]
path = "/items/{{statuses}}"
upstream = "api"
price = {price}

[telemetry]
otlp_endpoint = "{collector}"
{more}
"""
PROMPT_EXPORT = {"OTEL_BSP_SCHEDULE_DELAY": "20"}


class Upstream(Mock):
    """Answers the Nth request of a trace with the Nth status in its path."""

    requests = None

    def do_GET(self):
        seen = self.requests.setdefault(self.headers["traceparent"].split("-")[1], [])
        status = self.path.partition("?")[0].rpartition("/")[2].split("-")[len(seen)]
        seen.append(self.headers)
        self.send_json({"traceparent": self.headers["traceparent"]}, int(status))


@dataclass
class Collector:
    url: str = ""
    # The path, media type and body of each.
    exports: list[tuple[str, str, bytes]] = field(default_factory=list)

    def resources(self):
        bodies = [body for _, _, body in self.exports]
        return [each for body in bodies for each in ExportTraceServiceRequest.FromString(body).resource_spans]

    def spans(self):
        return [span for each in self.resources() for scope in each.scope_spans for span in scope.spans]

    def trace(self, trace_id, attempts=1):
        """The server span, and the client spans in order."""

        def arrived():
            spans = [span for span in self.spans() if span.trace_id.hex() == trace_id]
            return len(spans) > attempts and sorted(spans, key=lambda span: span.start_time_unix_nano)

        server, *clients = wait_for(arrived)
        assert server.kind == Span.SPAN_KIND_SERVER
        assert [(span.kind, span.parent_span_id) for span in clients] == [
            (Span.SPAN_KIND_CLIENT, server.span_id)
        ] * attempts
        return server, clients


@dataclass
class Parent:
    flags: str = "01"
    trace_id: str = field(default_factory=lambda: secrets.token_hex(16))
    span_id: str = field(default_factory=lambda: secrets.token_hex(8))

    @property
    def headers(self):
        return {"traceparent": f"00-{self.trace_id}-{self.span_id}-{self.flags}"}


def attributes(owner):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in owner.attributes}


def traceparent(span):
    return f"00-{span.trace_id.hex()}-{span.span_id.hex()}-01"


def has_failed(span):
    return span.status.code == Status.STATUS_CODE_ERROR


def get(gateway, customer, statuses="200", headers=None):
    url = f"{gateway.url}/items/{statuses}?key={customer.key}&password=secret-query"
    return requests.get(url, headers=headers, timeout=PATIENCE_SECONDS)


def upstreams_trace_id(response):
    return response.json()["traceparent"].split("-")[1]


@pytest.fixture(scope="module")
def upstream(start_mock):
    Upstream.requests = {}
    return start_mock(Upstream)


@pytest.fixture(scope="module")
def collector(start_mock):
    collector = Collector()

    class Receiver(Mock):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            collector.exports.append((self.path, self.headers["Content-Type"], body))
            self.send_body(b"", "application/x-protobuf")

    collector.url = start_mock(Receiver)
    return collector


@pytest.fixture(scope="module")
def start_node(binary, upstream, tmp_path_factory):
    with ExitStack() as nodes:

        def start(collector, more="", environment=PROMPT_EXPORT):
            config = CONFIG.format(upstream=upstream, price=PRICE, collector=collector, more=more)
            return nodes.enter_context(Node(binary, tmp_path_factory.mktemp("node"), config, environment))

        yield start


@pytest.fixture(scope="module")
def gateway(start_node, collector):
    return start_node(collector.url).gateway


@pytest.fixture
def customer(gateway):
    return gateway.customer(CREDITS)


def test_a_call_and_each_attempt_join_the_callers_trace(gateway, customer, collector, upstream):
    parent = Parent()
    response = get(gateway, customer, "503-502-200", parent.headers | {"tracestate": "shop=1"})
    assert response.status_code == 200
    server, clients = collector.trace(parent.trace_id, attempts=3)
    [row] = gateway.rows(customer)
    assert (row["trace_id"], row["attempts"], row["charged"]) == (parent.trace_id, 3, PRICE)

    assert (server.name, server.parent_span_id.hex()) == ("GET /items/{statuses}", parent.span_id)
    assert attributes(server) == {
        "http.request.method": "GET",
        "http.route": "/items/{statuses}",
        "http.response.status_code": 200,
        "url.path": "/items/503-502-200",
        "url.scheme": "http",
        "client.address": "127.0.0.1",
        "network.protocol.version": "1.1",
        "paystile.transaction_id": row["id"],
        "paystile.outcome": "served",
        "paystile.credits_charged": PRICE,
    }
    common = {
        "http.request.method": "GET",
        "server.address": "127.0.0.1",
        "server.port": int(upstream.rpartition(":")[2]),
        "url.full": f"{upstream}/items/503-502-200",
    }
    assert [attributes(span) for span in clients] == [
        common | {"http.response.status_code": 503, "error.type": "503"},
        common | {"http.response.status_code": 502, "error.type": "502", "http.request.resend_count": 1},
        common | {"http.response.status_code": 200, "http.request.resend_count": 2},
    ]
    assert [has_failed(span) for span in (server, *clients)] == [False, True, True, False]
    times = [time for span in clients for time in (span.start_time_unix_nano, span.end_time_unix_nano)]
    times = [server.start_time_unix_nano, *times, server.end_time_unix_nano]
    assert times == sorted(times)

    sent = [(seen.get_all("traceparent"), seen["tracestate"]) for seen in Upstream.requests[parent.trace_id]]
    assert sent == [([traceparent(span)], "shop=1") for span in clients]


def test_exports_are_otlp_and_hold_no_secret(gateway, customer, collector):
    parent = Parent()
    headers = parent.headers | {"Cookie": "session=secret-cookie", "Authorization": f"Bearer {customer.key}"}
    assert get(gateway, customer, headers=headers).ok
    collector.trace(parent.trace_id)
    assert {attributes(each.resource)["service.name"] for each in collector.resources()} == {"paystile"}
    for path, media_type, body in collector.exports:
        assert (path, media_type) == ("/v1/traces", "application/x-protobuf")
        assert b"secret-" not in body
        assert customer.key.encode() not in body


@pytest.mark.parametrize(("statuses", "is_servers_fault"), [([404], False), ([503] * 3, True)])
def test_a_4xx_fails_only_the_attempt(gateway, customer, collector, statuses, is_servers_fault):
    parent = Parent()
    get(gateway, customer, "-".join(map(str, statuses)), parent.headers)
    server, clients = collector.trace(parent.trace_id, len(statuses))
    assert has_failed(server) == is_servers_fault
    assert all(map(has_failed, clients))
    assert attributes(server)["paystile.credits_charged"] == (0 if is_servers_fault else PRICE)


def test_a_refused_call_has_a_span_and_no_attempt(gateway, collector):
    parent = Parent()
    assert get(gateway, gateway.customer(0), headers=parent.headers).status_code == 402
    server, _ = collector.trace(parent.trace_id, attempts=0)
    assert (attributes(server)["http.response.status_code"], has_failed(server)) == (402, False)


@pytest.mark.parametrize("headers", [{}, Parent(trace_id="0" * 32).headers | {"tracestate": "shop=1"}])
def test_a_call_with_no_valid_parent_starts_a_trace(gateway, customer, collector, headers):
    trace_id = upstreams_trace_id(get(gateway, customer, headers=headers))
    server, _ = collector.trace(trace_id)
    assert (server.parent_span_id, gateway.rows(customer)[0]["trace_id"]) == (b"", trace_id)
    assert int(trace_id, 16)
    assert "tracestate" not in Upstream.requests[trace_id][0]


def test_the_caller_decides_on_sampling_and_stopping_sends_what_waits(start_node, collector):
    node = start_node(collector.url, "sample_ratio = 0.0", {"OTEL_BSP_SCHEDULE_DELAY": "3600000"})
    customer, sampled, unsampled = node.gateway.customer(CREDITS), Parent(), Parent("00")
    responses = [
        get(node.gateway, customer, headers=each) for each in (sampled.headers, unsampled.headers, {})
    ]
    assert [response.json()["traceparent"][-2:] for response in responses] == ["01", "00", "00"]
    rows = node.gateway.rows(customer, 3)
    assert [row["trace_id"] for row in rows] == [sampled.trace_id, unsampled.trace_id, None]
    node.stop()
    exported = [span.trace_id.hex() for span in collector.spans()]
    assert [exported.count(upstreams_trace_id(response)) for response in responses] == [2, 0, 0]


@pytest.mark.parametrize(("method", "charge"), [("Split", PRICE), ("Fail", 0), ("FailLate", 0)])
def test_a_grpc_call_joins_the_trace(start_node, collector, method, charge):
    with grpc_server.running() as service:
        more = f"""
            [upstreams.grpc]
            url = "http://127.0.0.1:{service.port}"
            http2 = true
            [[routes]]
            path = "/test.Main/{{method}}"
            upstream = "grpc"
            price = {PRICE}
        """
        gateway = start_node(collector.url, more).gateway
        key, parent = gateway.customer(CREDITS).key, Parent()
        metadata = [*parent.headers.items(), ("x-api-key", key), ("caller", method)]
        with grpc.insecure_channel(gateway.url.removeprefix("http://"), grpc_server.OPTIONS) as channel:
            call = channel.unary_stream(f"/test.Main/{method}")(b"13", PATIENCE_SECONDS, metadata)
            with suppress(grpc.RpcError):
                list(call)
            assert call.code() == (grpc.StatusCode.OK if charge else grpc.StatusCode.INTERNAL)
    server, [client] = collector.trace(parent.trace_id)
    assert ("traceparent", traceparent(client)) in service.calls[method][0].metadata
    assert attributes(server)["paystile.credits_charged"] == charge
    assert (has_failed(server), has_failed(client)) == (not charge, not charge)


def test_a_socket_joins_the_trace(start_node, collector):
    def tell_parent(connection):
        connection.send(connection.request.headers["traceparent"])

    with serve(tell_parent, "127.0.0.1", 0) as upstream:
        threading.Thread(target=upstream.serve_forever, daemon=True).start()
        more = f"""
            [upstreams.live]
            url = "http://127.0.0.1:{upstream.socket.getsockname()[1]}"
            [[routes]]
            path = "/live"
            upstream = "live"
            price = {PRICE}
            websocket = {{ credits = 5, per = "1h" }}
        """
        gateway, parent = start_node(collector.url, more).gateway, Parent()
        url = f"{gateway.url.replace('http', 'ws')}/live?key={gateway.customer(CREDITS).key}"
        with connect(url, additional_headers=parent.headers) as connection:
            told = connection.recv(PATIENCE_SECONDS)
    server, [client] = collector.trace(parent.trace_id)
    assert told == traceparent(client)
    assert attributes(server)["http.response.status_code"] == 101
    assert attributes(server)["paystile.credits_charged"] == PRICE + 5


def test_a_collector_that_never_answers_holds_up_no_call(start_node):
    with socket.create_server(("127.0.0.1", 0)) as silent, ExitStack() as exports:
        silent.settimeout(PATIENCE_SECONDS)
        # The calls below overfill a queue of this size.
        environment = PROMPT_EXPORT | {"OTEL_BSP_MAX_QUEUE_SIZE": "4"}
        node = start_node(f"http://127.0.0.1:{silent.getsockname()[1]}", environment=environment)
        customer, calls = node.gateway.customer(CREDITS), []

        def calls_finish_during_one_export():
            """On a busy machine the export may time out first, and then the next one is tried."""
            calls.append(get(node.gateway, customer))
            export = exports.enter_context(silent.accept()[0])
            export.settimeout(PATIENCE_SECONDS)
            assert export.recv(4, socket.MSG_WAITALL) == b"POST"
            calls.extend(get(node.gateway, customer) for _ in range(10))
            return is_still_open(export)

        wait_for(calls_finish_during_one_export)
        assert all(call.ok for call in calls)
        assert node.gateway.balance(customer) == CREDITS - PRICE * len(calls)
        node.stop()


def is_still_open(connection):
    connection.setblocking(False)
    try:
        while connection.recv(65_536):
            pass
    except BlockingIOError:
        return True
    except ConnectionResetError:
        pass
    return False


def test_a_collector_that_refuses_connections_fails_no_call(start_node):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        node = start_node(f"http://127.0.0.1:{refusing.getsockname()[1]}")
        customer = node.gateway.customer(CREDITS)
        assert all(get(node.gateway, customer).ok for _ in range(20))
        assert node.gateway.balance(customer) == CREDITS - PRICE * 20
        node.stop()


def test_exports_go_on_after_the_collector_has_rejected_one(start_node, start_mock):
    bodies = queue.SimpleQueue()

    class Rejecting(Mock):
        def do_POST(self):
            bodies.put(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_body(b"", "application/x-protobuf", 400)

    node = start_node(start_mock(Rejecting))
    customer = node.gateway.customer(CREDITS)
    for parent in (Parent(), Parent()):
        assert get(node.gateway, customer, headers=parent.headers).ok
        while bytes.fromhex(parent.trace_id) not in bodies.get(timeout=PATIENCE_SECONDS):
            pass
    node.stop()
