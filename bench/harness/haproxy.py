"""HAProxy, as a second peer that bills nothing."""

from harness.client import answers_ok
from harness.machine import HOST, free_port, tool
from harness.server import Server
from harness.session import Session


def start_proxy(session: Session, upstream: Server) -> Server:
    config, port = session.directory() / "haproxy.cfg", free_port()
    config.write_text(f"""
        global
            nbthread 1
            maxconn 4096
        listen api
            mode http
            bind {HOST}:{port}
            timeout connect 1s
            timeout client 30s
            timeout server 30s
            http-reuse always
            server upstream {HOST}:{upstream.port}
""")
    process = session.start("HAProxy", [tool("haproxy"), "-db", "-f", config], [session.cores.proxy])
    process.wait_until(lambda: answers_ok(port, "/"))
    return Server(process, port)
