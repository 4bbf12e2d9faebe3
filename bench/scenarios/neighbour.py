"""Other customers' p99 beside one who floods free requests, against beside one who floods paid calls."""

import os
import secrets
import sys
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import cycle
from statistics import median
from typing import Any
from urllib.parse import urlencode

from harness import gateway, nginx, noise, postgres, report
from harness.client import Response
from harness.errors import BenchError
from harness.gateway import Gateway
from harness.load import Load, measure, send
from harness.noise import Kind
from harness.server import Server
from harness.session import Session

TARGET = 2
OTHERS = 50
OTHERS_CONNECTIONS = 32
OTHERS_CALLS_PER_SECOND = 1000
NOISY_CONNECTIONS = 64
HISTORY_ROWS = 100_000
EXPORT_ROWS = 10_000
LARGE_ANSWER_BYTES = 256 * 1024
# A customer keeps its newest 100 sign-ins, so more would end the one that the mix reads pages with.
SIGN_INS_IN_THE_MIX = 80
PROBE_EVERY_SECONDS = 0.1
# For the noise to reach its full strength before the others start.
LEAD_SECONDS = 0.3
PATIENCE_SECONDS = 60

PAID, MIX, POSTGRES = "paid calls", "mix", "postgres"
GROUPS = (
    *(MIX, "refusals", "replays", "unpriced", "stored", "errors"),
    *("account", "searches", "export", "pages", "sign-in", "keys", POSTGRES),
)

API, PORTAL = "/_paystile/v1", "/_paystile"
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
COMMAND_PATH = "/devices/42/commands"
ROUTES = gateway.ROUTES + "".join(
    f'\n[[routes]]\nname = "{name}"\nmethod = "{method}"\npath = "{path}"\nprice = {price}\n'
    for name, method, path, price in (
        ("command", "POST", COMMAND_PATH, gateway.PRICE),
        ("free", "GET", "/free", 0),
        ("large", "GET", "/large", 0),
        ("failing-free", "GET", "/failing/free", 0),
        ("failing-paid", "GET", "/failing/paid", gateway.PRICE),
    )
)


@dataclass(frozen=True)
class Stage:
    """A gateway and its customers."""

    paystile: Gateway
    # Writes out what the store has put off.
    flush: Callable[[], None]
    others: Sequence[str]
    paying_key: str
    noisy_key: str
    revoked_key: str
    row_id: str
    # A filter for the export, whose rows stay the same as the log grows.
    period: str


@dataclass(frozen=True)
class Round:
    calls_per_second: float
    p50_us: int
    p99_us: int
    slowest_probe_ms: float
    errors: Counter[str]
    answers: Mapping[str, Counter[int]]
    # The kinds that got neither their usual answer nor a 429.
    missing: Sequence[str]


Rounds = Mapping[str, Sequence[Round]]


def run(session: Session) -> None:
    chosen = [group for group in GROUPS if group in (session.groups or GROUPS)]
    upstream = _start_upstream(session)
    results: dict[str, Rounds] = {}
    if groups := [group for group in chosen if group != POSTGRES]:
        paystile = gateway.start(session, upstream, tables=ROUTES)
        stage = _prepare(session, paystile, lambda: _sync_files(paystile))
        results["SQLite"] = _alternate(session, stage, groups)
        _report("SQLite", results["SQLite"])
        paystile.stop_and_verify()
    if POSTGRES in chosen:
        database = postgres.start(session)
        settings = f'database = "{database.url}"'
        paystile = gateway.start(session, upstream, server_settings=settings, tables=ROUTES)
        paystile.storage = [database.process]
        stage = _prepare(session, paystile, lambda: database.run("CHECKPOINT"))
        results["PostgreSQL"] = _alternate(session, stage, [MIX])
        _report("PostgreSQL", results["PostgreSQL"])
        paystile.stop_and_verify()
    _check(results)
    print("\nThe other customers saw no error, and all their calls were charged.")


def _start_upstream(session: Session) -> Server:
    large = session.directory() / "large"
    large.write_text(secrets.token_hex(LARGE_ANSWER_BYTES // 2))
    location = f"""
        default_type application/json;
        location = /large {{ alias {large}; }}
        location /failing/ {{ return 500 '{{}}'; }}
        return 200 '{nginx.BODY}';
    """
    return nginx.start(session, "upstream", session.cores.load, location)


def _prepare(session: Session, paystile: Gateway, flush: Callable[[], None]) -> Stage:
    paying_key, *others = paystile.add_customers(1 + OTHERS)
    customer = paystile.admin("POST", "/v1/customers", {"name": "Noisy", "credits": gateway.AMPLE_CREDITS})
    key, revoked = (paystile.admin("POST", f"/v1/customers/{customer['id']}/keys", {}) for _ in range(2))
    paystile.admin("DELETE", f"/v1/keys/{revoked['id']}")

    # Real calls make the history, so that it is the same on both stores.
    loads = [Load([key["key"]], gateway.PATH), Load([key["key"]], COMMAND_PATH, "POST", body="{}")]
    rows, deadline = 0, time.monotonic() + PATIENCE_SECONDS
    while rows < min(HISTORY_ROWS, session.rows):
        if time.monotonic() > deadline:
            raise paystile.process.failure(f"answered only {rows:,} calls in {PATIENCE_SECONDS} s")
        rows += sum(measure(session, paystile, load, 1).calls for load in loads)
    print(f"the noisy customer has {rows:,} rows", file=sys.stderr)
    for grant in paystile.admin("GET", f"/v1/grants?customer={customer['id']}")["items"]:
        paystile.admin("DELETE", f"/v1/grants/{grant['id']}")

    newest = _newest_rows(paystile, customer["id"])
    period = urlencode({"from": newest[-1]["time"], "to": newest[0]["time"]})
    stage = Stage(paystile, flush, others, paying_key, key["key"], revoked["key"], newest[0]["id"], period)
    # In the rounds a 429 will do, so this is what shows that each request is the one meant.
    for kind in _kinds(stage, MIX):
        response = _usual_answer(paystile, kind)
        if "Idempotency-Key" in kind.headers and "idempotent-replayed" not in response.header_names:
            raise BenchError(f"the request {kind.name!r} was not replayed")
        if kind.name == "export" and (lines := response.text.count("\n")) < len(newest) // 2:
            raise BenchError(f"the export of about {len(newest):,} rows had {lines:,} lines")
    return stage


def _newest_rows(paystile: Gateway, customer: str) -> list[Any]:
    rows: list[Any] = []
    query = {"customer": customer, "limit": "1000", "cursor": ""}
    while len(rows) < EXPORT_ROWS:
        page = paystile.admin("GET", f"/v1/usage?{urlencode(query)}")
        rows += page["items"]
        if not page["next_cursor"]:
            break
        query["cursor"] = page["next_cursor"]
    return rows


def _kinds(stage: Stage, group: str) -> list[Kind]:
    if group == PAID:
        return [Kind(PAID, gateway.PATH, _bearer(stage.paying_key))]
    if group == "errors":
        # A paid route also holds and releases credits, which the mix cannot do at balance 0.
        return [Kind("upstream error, paid route", "/failing/paid", _bearer(stage.paying_key), 500)]

    # These two are made anew, since earlier noise may have pushed them out of the store.
    key, sign_in = _bearer(stage.noisy_key), _sign_in(stage.noisy_key)
    replay = Kind("replay", "/free", key | {"Idempotency-Key": secrets.token_hex(16)})
    if group in (MIX, "replays"):
        _usual_answer(stage.paystile, replay)
    cookie = {}
    if group in (MIX, "pages", "keys"):
        cookie["Cookie"] = _usual_answer(stage.paystile, sign_in).cookie

    # Many rows match each filter and none matches both, so no one index answers it.
    disjoint = "route=read-device&method=POST"
    groups = {
        "refusals": [
            Kind("402", gateway.PATH, key, 402),
            Kind("402, new keys", COMMAND_PATH, key, 402, "POST", "{}", new_idempotency_keys=True),
            Kind("404", "/nowhere", key, 404),
            Kind("revoked key", gateway.PATH, _bearer(stage.revoked_key), 401),
        ],
        "replays": [replay],
        "unpriced": [Kind("price 0", "/free", key)],
        "stored": [Kind("price 0, new keys, large", "/large", key, new_idempotency_keys=True)],
        "errors": [Kind("upstream error, price 0", "/failing/free", key, 500)],
        "account": [
            Kind("account", f"{API}/account", key),
            Kind("prices", f"{API}/prices", key),
            Kind("usage row", f"{API}/usage/{stage.row_id}", key),
        ],
        "searches": [
            Kind("search, two filters", f"{API}/usage?{disjoint}", key),
            Kind("search, duration", f"{API}/usage?status=2xx&min_duration_ms=60000", key),
            Kind("search, 1,000 rows", f"{API}/usage?limit=1000", key),
        ],
        "export": [Kind("export", f"{API}/usage.csv?{stage.period}", key)],
        "pages": [
            Kind(f"{page or 'home'} page", f"{PORTAL}/{page}", cookie)
            for page in ("", "prices", "usage", "keys")
        ],
        "sign-in": [replace(sign_in, stop_after_successes=SIGN_INS_IN_THE_MIX) if group == MIX else sign_in],
        "keys": [Kind("new key", f"{PORTAL}/keys", cookie | FORM, 200, "POST", "name=a&cap=5")],
    }
    return [kind for kinds in groups.values() for kind in kinds] if group == MIX else groups[group]


def _alternate(session: Session, stage: Stage, groups: Sequence[str]) -> Rounds:
    results: dict[str, list[Round]] = {group: [] for group in (PAID, *groups)}
    order = list(results)
    for number in range(1, session.rounds + 1):
        for group in order:
            results[group].append(_round(session, stage, group))
        figures = ", ".join(f"{group} {rounds[-1].p99_us:,}" for group, rounds in results.items())
        print(f"round {number}/{session.rounds}, p99 µs: {figures}", file=sys.stderr)
        order.reverse()
    return results


def _round(session: Session, stage: Stage, group: str) -> Round:
    paystile = stage.paystile
    _start_afresh(session, stage)
    kinds = _kinds(stage, group)
    load = Load(
        stage.others, gateway.PATH, connections=OTHERS_CONNECTIONS, calls_per_second=OTHERS_CALLS_PER_SECOND
    )
    with paystile.audit() as tally:
        # So that no timed call pays for a first look-up.
        for key in stage.others:
            _usual_answer(paystile, Kind("first call", gateway.PATH, _bearer(key)))
        with noise.running(session, paystile, kinds, NOISY_CONNECTIONS) as answers:
            time.sleep(LEAD_SECONDS)
            with ThreadPoolExecutor(1) as thread:
                calls = thread.submit(send, session, paystile, load, session.seconds)
                slowest_probe_ms, errors = _probe_until(stage, calls.done)
        result = calls.result()
        served = result["calls"] - result["errors"]["status"]
        tally.answered = len(stage.others) + served + (answers[PAID][200] if group == PAID else 0)
        tally.abandoned_at_most = load.connections + result["errors"]["read"]
    errors += Counter({f"{kind} errors on calls": count for kind, count in result["errors"].items()})
    if result["calls"] == 0:
        errors["rounds with no call answered"] += 1
    if group == PAID:
        errors += Counter({f"{s} on the paying neighbour": n for s, n in answers[PAID].items() if s != 200})
    return Round(
        calls_per_second=served * 1e6 / result["duration_us"],
        p50_us=result["p50_us"],
        p99_us=result["p99_us"],
        slowest_probe_ms=slowest_probe_ms,
        errors=errors,
        answers=answers,
        missing=[kind.name for kind in kinds if not answers[kind.name].keys() & {kind.status, 429}],
    )


def _start_afresh(session: Session, stage: Stage) -> None:
    """A restart ends the last round's work, and gives back any allowance that its noise used up."""
    paystile = stage.paystile
    if (code := paystile.process.stop()) != 0:
        raise paystile.process.failure(f"exited with {code} on SIGTERM")
    stage.flush()
    paystile.restart(session)

    def is_idle() -> bool:
        before = paystile.cpu_seconds()
        time.sleep(0.1)
        return paystile.cpu_seconds() - before < 0.015  # At most one tick of the kernel's count.

    paystile.process.wait_until(is_idle)


def _sync_files(paystile: Gateway) -> None:
    for path in paystile.config.parent.rglob("*"):
        if path.is_file():
            with path.open("rb") as file:
                os.fsync(file.fileno())


def _probe_until(stage: Stage, is_over: Callable[[], bool]) -> tuple[float, Counter[str]]:
    """The others' own free requests must work too. Returns the slowest one's milliseconds, and the errors."""
    slowest, errors = 0.0, Counter[str]()
    for key in cycle(stage.others):
        for kind in (Kind("account", f"{API}/account", _bearer(key)), _sign_in(key)):
            started = time.perf_counter()
            if (status := kind.send_once(stage.paystile).status) != kind.status:
                errors[f"{status} on {kind.name}"] += 1
            slowest = max(slowest, time.perf_counter() - started)
        time.sleep(PROBE_EVERY_SECONDS)
        if is_over():
            break
    return slowest * 1000, errors


def _usual_answer(paystile: Gateway, kind: Kind) -> Response:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while (response := kind.send_once(paystile)).status == 429 and time.monotonic() < deadline:
        time.sleep(0.2)
    if response.status != kind.status:
        raise paystile.process.failure(
            f"answered {kind.name!r} with {response.status}, not {kind.status}: {response.text[:500]}"
        )
    return response


def _bearer(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"}


def _sign_in(key: str) -> Kind:
    return Kind("sign-in", f"{PORTAL}/sign-in", FORM, 303, "POST", urlencode({"key": key}))


def _report(store: str, results: Rounds) -> None:
    counts = []
    for group, rounds in results.items():
        for name in rounds[0].answers:
            total = sum((each.answers[name] for each in rounds), Counter[int]())
            by_status = ", ".join(f"{count:,} × {status}" for status, count in sorted(total.items()))
            counts.append([name if group == PAID else f"{group}: {name}", by_status])
    report.table([f"The noise on {store}", "Answers in all rounds"], counts)

    rows = [
        [
            group,
            f"{median(each.calls_per_second for each in rounds):,.0f}",
            f"{median(each.p50_us for each in rounds):,.0f}",
            f"{median(each.p99_us for each in rounds):,.0f}",
            f"{median(each.slowest_probe_ms for each in rounds):,.0f}",
            f"{sum(each.errors.total() for each in rounds):,}",
        ]
        for group, rounds in results.items()
    ]
    report.table(["The others, beside", "Calls/s", "p50 µs", "p99 µs", "Slowest probe ms", "Errors"], rows)
    for group, rounds in results.items():
        if group != PAID:
            # A round in which no call was answered has no p99, and must not pass for a fast one.
            ratios = [
                ours.p99_us / paid.p99_us if ours.p99_us and paid.p99_us else float("inf")
                for ours, paid in zip(rounds, results[PAID], strict=True)
            ]
            report.ratio(f"{store}, {group}: p99 against {PAID}", ratios, at_most=TARGET)
    sys.stdout.flush()


def _check(results: Mapping[str, Rounds]) -> None:
    faults = []
    for store, by_group in results.items():
        for group, rounds in by_group.items():
            errors = sum((each.errors for each in rounds), Counter[str]())
            faults += [f"{store}, {group}: {count:,} × {error}" for error, count in errors.items()]
            for name in sorted({name for each in rounds for name in each.missing}):
                faults.append(f"{store}, {group}: in a round, {name!r} never got its usual answer or a 429")
    if faults:
        raise BenchError("\n  ".join(["there were errors, or noise was missing:", *faults]))
