"""A grpcio server whose messages are plain bytes. It has the same methods under every service name.

As a program it prints its port, and serves until it is killed.
"""

import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field

import grpc

OPTIONS = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
STATUSES = {status.value[0]: status for status in grpc.StatusCode}
DETAILS = "100% 실패"


@dataclass
class Seen:
    metadata: list[tuple[str, str | bytes]]
    seconds_left: float
    ended: threading.Event = field(default_factory=threading.Event)


def echo(request, context):
    context.send_initial_metadata([("early", "head"), ("early-bin", b"\x00\xff")])
    context.set_trailing_metadata([("late", "tail"), ("late-bin", b"\xfe\x01"), ("x-credits-charged", "999")])
    return request


def split(request, context):
    yield from request.split(b",")


def join(requests, context):
    return b",".join(requests)


def chat(requests, context):
    """Answers each message in upper case, and ends with status N at `fail N`."""
    for request in requests:
        if request.startswith(b"fail "):
            fail(request.removeprefix(b"fail "), context)
        yield request.upper()


def fail(request, context):
    context.abort(STATUSES[int(request)], DETAILS)


def fail_late(request, context):
    yield b"first"
    fail(request, context)


def hang(request, context):
    ended = threading.Event()
    if context.add_callback(ended.set):
        ended.wait()
    return b"too late"


def hang_late(request, context):
    yield b"first"
    yield hang(request, context)


METHODS = {
    "Echo": (grpc.unary_unary_rpc_method_handler, echo),
    "Split": (grpc.unary_stream_rpc_method_handler, split),
    "Join": (grpc.stream_unary_rpc_method_handler, join),
    "Chat": (grpc.stream_stream_rpc_method_handler, chat),
    "Fail": (grpc.unary_unary_rpc_method_handler, fail),
    "FailLate": (grpc.unary_stream_rpc_method_handler, fail_late),
    "Hang": (grpc.unary_unary_rpc_method_handler, hang),
    "HangLate": (grpc.unary_stream_rpc_method_handler, hang_late),
}


class Service(grpc.GenericRpcHandler):
    def __init__(self):
        self.port = self.tls_port = None
        # By the metadata `caller`.
        self.calls = defaultdict(list)

    def service(self, handler_call_details):
        name = handler_call_details.method.rpartition("/")[2]
        if name not in METHODS:
            return None
        shape, method = METHODS[name]

        def noted(request, context):
            seen = Seen([tuple(pair) for pair in context.invocation_metadata()], context.time_remaining())
            if not context.add_callback(seen.ended.set):
                seen.ended.set()
            self.calls[dict(seen.metadata).get("caller")].append(seen)
            return method(request, context)

        return shape(noted)


@contextmanager
def running(certificate=None):
    service = Service()
    server = grpc.server(ThreadPoolExecutor(200), [service], options=OPTIONS)
    service.port = server.add_insecure_port("127.0.0.1:0")
    if certificate:
        pair = [(certificate.folder / name).read_bytes() for name in ("server.key", "server.pem")]
        service.tls_port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([pair]))
    server.start()
    try:
        yield service
    finally:
        server.stop(None).wait()


if __name__ == "__main__":
    with running() as started:
        print(started.port, flush=True)
        threading.Event().wait()
