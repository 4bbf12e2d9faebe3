"""nginx, as the upstream and as the peer that bills nothing."""

from harness.client import answers_ok
from harness.machine import HOST, free_port, tool
from harness.server import Server
from harness.session import Session

# 100 bytes.
BODY = '{"id":"42","name":"greenhouse-sensor","online":true,"temperature":21.5,"humidity":48,"battery":0.87}'

# By default nginx closes a connection after 1,000 requests, and Paystile does not.
KEEP_ALIVE = "keepalive_requests 1000000000; keepalive_timeout 1h;"


def start_upstream(session: Session, body: str = BODY) -> Server:
    location = f"default_type application/json; return 200 '{body}';"
    return start(session, "upstream", session.cores.load, location)


def start_proxy(
    session: Session, upstream: Server, *, name: str = "nginx", location: str = "", main: str = ""
) -> Server:
    pool = f"upstream api {{ server {HOST}:{upstream.port}; keepalive 256; {KEEP_ALIVE} }}"
    location += 'proxy_pass http://api; proxy_http_version 1.1; proxy_set_header Connection "";'
    return start(session, name, session.cores.proxy, location, http=pool, main=main)


def start(
    session: Session,
    name: str,
    core: int,
    location: str,
    http: str = "",
    main: str = "",
    connections: int = 4096,
) -> Server:
    """`location` holds the directives for every path, `http` and `main` any more for those contexts."""
    directory, port = session.directory(), free_port()
    config = directory / "nginx.conf"
    # With no master, the child is the one worker: its CPU time is all of nginx's.
    config.write_text(f"""
        {main}
        daemon off;
        master_process off;
        pid nginx.pid;
        error_log stderr;
        events {{ worker_connections {connections}; }}
        http {{
            access_log off;
            {KEEP_ALIVE}
            client_body_temp_path temp;
            proxy_temp_path temp;
            fastcgi_temp_path temp;
            scgi_temp_path temp;
            uwsgi_temp_path temp;
            {http}
            server {{
                listen {HOST}:{port};
                location = /ready {{ return 200; }}
                location / {{ {location} }}
            }}
        }}
    """)
    process = session.start(name, [tool("nginx"), "-p", directory, "-c", config], [core])
    process.wait_until(lambda: answers_ok(port, "/ready"))
    return Server(process, port)
