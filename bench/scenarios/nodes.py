"""CPU per call in the nodes and in PostgreSQL, with one, two and three nodes on one database."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import median

from harness import gateway, nginx, postgres, report
from harness.gateway import Gateway
from harness.load import Load, check_answers, send
from harness.processes import Process
from harness.session import Session

CUSTOMERS = 1000
CONNECTIONS_A_NODE = 64

# The keys that each node is called with.
Shares = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Cost:
    calls_per_second: float
    nodes_us: float
    database_us: float


def run(session: Session) -> None:
    upstream, database = nginx.start_upstream(session), postgres.start(session)
    settings = f'database = "{database.url}"'
    nodes = [gateway.start(session, upstream, name=f"Node {n}", server_settings=settings) for n in (1, 2, 3)]
    keys = nodes[0].add_customers(CUSTOMERS)
    cases: dict[str, Shares] = {"1 node": [keys]}
    for count in (2, 3):
        # Each node starts at another customer, as calls spread by a load balancer would not keep in step.
        starts = [CUSTOMERS * number // count for number in range(count)]
        cases[f"{count} nodes"] = [keys[start:] + keys[:start] for start in starts]
        cases[f"{count} nodes, each with its own customers"] = [keys[n::count] for n in range(count)]
    for count in (1, 2, 3):
        cases[f"One customer on {count}"] = [keys[:1]] * count

    _measure(session, nodes, database.process, cases["3 nodes"])
    costs: dict[str, list[Cost]] = {name: [] for name in cases}
    order = list(cases)
    for _ in range(session.rounds):
        for name in order:
            costs[name].append(_measure(session, nodes, database.process, cases[name]))
        order.reverse()
    for node in nodes:
        node.stop_and_verify()

    rows = [
        [
            name,
            f"{median(cost.calls_per_second for cost in rounds):,.0f}",
            f"{median(cost.nodes_us for cost in rounds):.1f}",
            f"{median(cost.database_us for cost in rounds):.1f}",
        ]
        for name, rounds in costs.items()
    ]
    report.table(["Median", "Calls/s", "Nodes, CPU µs/call", "PostgreSQL, CPU µs/call"], rows)
    print("All counted calls were charged, and the books verify.")


def _measure(session: Session, nodes: Sequence[Gateway], database: Process, shares: Shares) -> Cost:
    busy = nodes[: len(shares)]
    nodes_before, database_before = sum(node.cpu_seconds() for node in busy), database.cpu_seconds()
    with nodes[0].audit() as tally, ThreadPoolExecutor(len(busy)) as threads:
        loads = [Load(keys, gateway.PATH, connections=CONNECTIONS_A_NODE) for keys in shares]
        results = list(
            threads.map(lambda node, load: send(session, node, load, session.seconds), busy, loads)
        )
        for node, result in zip(busy, results, strict=True):
            check_answers(node, result["calls"], result["errors"])
        tally.answered = sum(result["calls"] for result in results)
        tally.abandoned_at_most = CONNECTIONS_A_NODE * len(busy)
    return Cost(
        calls_per_second=sum(result["calls"] * 1e6 / result["duration_us"] for result in results),
        nodes_us=(sum(node.cpu_seconds() for node in busy) - nodes_before) * 1e6 / tally.answered,
        database_us=(database.cpu_seconds() - database_before) * 1e6 / tally.answered,
    )
