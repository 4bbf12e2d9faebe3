"""A WebSocket server that echoes one fixed message. Run it as `python echo.py HOST PORT`.

The frames are built beforehand, since with a library the second core would leave the proxy mostly idle.
"""

import base64
import hashlib
import os
import re
import select
import socket
import sys
from contextlib import suppress

# 100 bytes.
MESSAGE = (
    b'{"id":"42","name":"greenhouse-sensor","online":true,"temperature":21.5,"humidity":48.5,"readings":1}'
)

_TEXT, _CLOSE, _MASKED = 0x81, 0x88, 0x80
_MASK = b"\x37\xfa\x21\x3d"
_NORMAL_CLOSURE = (1000).to_bytes(2)
_ACCEPT_SUFFIX = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"  # RFC 6455, section 1.3.


def _frames(kind: int, payload: bytes) -> tuple[bytes, bytes]:
    """As a client sends it, and as a server does."""
    masked = bytes(byte ^ _MASK[position % 4] for position, byte in enumerate(payload))
    return bytes([kind, _MASKED | len(payload)]) + _MASK + masked, bytes([kind, len(payload)]) + payload


CLIENT_MESSAGE, SERVER_MESSAGE = _frames(_TEXT, MESSAGE)
CLIENT_CLOSE, SERVER_CLOSE = _frames(_CLOSE, _NORMAL_CLOSURE)


def serve(host: str, port: int) -> None:
    listener = socket.create_server((host, port), backlog=4096)
    listening = listener.fileno()
    poller = select.epoll()
    poller.register(listening, select.EPOLLIN)
    unanswered: dict[int, bytes] = {}
    while True:
        for file, _ in poller.poll():
            if file == listening:
                connection, _ = listener.accept()
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                poller.register(connection.detach(), select.EPOLLIN)
                continue
            try:
                received = os.read(file, 4096)
                if received == CLIENT_MESSAGE:
                    os.write(file, SERVER_MESSAGE)
                    continue
            except ConnectionError:
                received = b""
            whole = unanswered.pop(file, b"") + received
            answer = _answer(whole)
            if answer:
                with suppress(ConnectionError):
                    os.write(file, answer)
            if not received or answer == SERVER_CLOSE:
                os.close(file)
            elif not answer:
                unanswered[file] = whole


def _answer(received: bytes) -> bytes | None:
    """Nothing, until a whole handshake or frame has come."""
    key = re.search(rb"(?i)\r\nsec-websocket-key: *(\S+)", received)
    if key and received.endswith(b"\r\n\r\n"):
        accept = base64.b64encode(hashlib.sha1(key[1] + _ACCEPT_SUFFIX).digest())
        return (
            b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
            b"Sec-WebSocket-Accept: %b\r\n\r\n" % accept
        )
    return {CLIENT_MESSAGE: SERVER_MESSAGE, CLIENT_CLOSE: SERVER_CLOSE}.get(received)


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]))
