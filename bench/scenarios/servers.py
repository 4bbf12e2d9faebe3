"""CPU per call when the upstream has three servers, against one."""

import json
from collections.abc import Sequence

from harness import gateway, nginx, report
from harness.client import request
from harness.load import Load
from harness.machine import HOST, free_port
from harness.rounds import ratios, together
from harness.server import Server
from harness.session import Session

CUSTOMERS = 1000
SERVERS = 3
TARGET = 1.03


def run(session: Session) -> None:
    servers = _start_servers(session)
    one = gateway.start(session, servers[0], name="One server")
    three = gateway.start(session, servers, name="Three servers")
    one_load, three_load = (Load(each.add_customers(CUSTOMERS), gateway.PATH) for each in (one, three))

    _check_all_are_called(three, three_load.keys[0], servers)
    results = together(session, {"One server": (one, one_load), "Three servers": (three, three_load)})
    _check_all_are_called(three, three_load.keys[0], servers)
    one.stop_and_verify()
    three.stop_and_verify()

    report.medians(results)
    cpu = ratios(results["Three servers"], results["One server"], lambda sample: sample.cpu_us_per_call)
    report.ratio("CPU per call against one server", cpu, at_most=TARGET)


def _start_servers(session: Session) -> list[Server]:
    """Ports of one nginx: waking three processes on one core would be a cost of this setup alone."""
    ports = [free_port() for _ in range(SERVERS)]
    listen = "".join(f"listen {HOST}:{port};" for port in ports)
    body = nginx.BODY.replace('"42"', '"$server_port"')
    http = f"server {{ {listen} default_type application/json; return 200 '{body}'; }}"
    process = nginx.start(session, "upstream", session.cores.load, "return 404;", http).process
    return [Server(process, port) for port in ports]


def _check_all_are_called(paystile: gateway.Gateway, key: str, servers: Sequence[Server]) -> None:
    """Idle servers take turns, so as many calls as servers reach them all."""
    called = set()
    with paystile.audit() as tally:
        for _ in servers:
            response = request(paystile.port, "GET", gateway.PATH, {"Authorization": f"Bearer {key}"})
            if response.status != 200:
                raise paystile.process.failure(f"answered with {response.status}: {response.text}")
            called.add(int(json.loads(response.text)["id"]))
            tally.answered += 1
    if called != {server.port for server in servers}:
        raise paystile.process.failure(f"called only {len(called)} of its {len(servers)} servers")
