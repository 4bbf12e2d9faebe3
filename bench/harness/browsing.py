"""Timing searches and pages on the large log."""

import json
import time
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from statistics import median
from urllib.parse import quote, urlencode

from harness import history
from harness.client import request
from harness.errors import BenchError
from harness.gateway import Gateway

REPEATS = 3
INVITE_CODE = "0042"
NAME = "Busiest customer"


def searches(paystile: Gateway, keys: list[str]) -> dict[str, dict[str, float]]:
    """Returns the milliseconds of each search, by the filter that it tries."""
    hot, cold = (_customer_id(paystile, keys[position]) for position in (history.HOT, history.COLD))
    hot_key, cold_key = (
        paystile.admin("GET", f"/v1/customers/{each}/keys")["items"][-1]["id"] for each in (hot, cold)
    )
    unused_key = paystile.admin("POST", f"/v1/customers/{hot}/keys", {})["id"]
    newcomer = paystile.admin("POST", "/v1/customers", {"name": "Newcomer"})["id"]
    # For each filter, values that some rows have, from common to rare, and values that none has.
    filters = {
        "customer": ([hot, cold], [newcomer]),
        "key": ([hot_key, cold_key], [unused_key]),
        "route": (["read-device", "command", "remove-device"], ["never-called"]),
        "method": (["GET", "POST", "DELETE"], ["PUT"]),
        "status": (["200", "2xx", "404", "4xx", "5xx", "504"], ["418", "3xx"]),
        "outcome": (["served", "upstream_error", "timeout"], ["undone"]),
        "idempotency_key": (["order-0"], ["never-sent"]),
        "from": ([_days_ago(29), _days_ago(1)], [_days_ago(-1)]),
        "to": ([_days_ago(1), _days_ago(29)], [_days_ago(31)]),
        "min_duration_ms": (["1", "5", "10", "100", "5000"], ["60000"]),
        "reason": (["server_error", "upstream_timeout"], ["estimated"]),
        "label.user": (["u0-0", "u1-2", "u7-0"], ["nobody"]),
    }
    scopes = {"": {}, ", hot customer": {"customer": hot}, ", cold customer": {"customer": cold}}
    names = {
        hot: "hot",
        cold: "cold",
        newcomer: "new",
        hot_key: "hot",
        cold_key: "cold",
        unused_key: "unused",
    }
    headers = {"Authorization": f"Bearer {paystile.token}"}
    timings: dict[str, dict[str, float]] = {name: {} for name in filters}
    for name, (present, absent) in filters.items():
        for value in present + absent:
            for label, scope in scopes.items():
                if name in scope:
                    continue
                path = f"/v1/usage?{urlencode(scope | {name: value})}"
                milliseconds, text = _time(paystile.admin_port, path, headers)
                found = len(json.loads(text)["items"])
                # A value may be too rare for one customer, but the hot one has each filter's first.
                expected = not scope or (scope["customer"] == hot and value == present[0])
                if (found and value in absent) or (not found and value in present and expected):
                    raise BenchError(f"{path} found {found} rows")
                timings[name][f"{name}={names.get(value, value)}{label}"] = milliseconds
    return timings


def scans(paystile: Gateway, keys: list[str]) -> dict[str, float]:
    """Returns the milliseconds of requests that have to read the whole log."""
    hot = _customer_id(paystile, keys[history.HOT])
    # Every block has each value, and no row has them together.
    paths = [
        "usage?route=command&method=GET",
        "usage?status=500&outcome=served",
        "usage?customer={hot}&status=404&min_duration_ms=100&method=POST&reason=server_error",
        "usage/summary?group_by=label.user",
        "usage/summary?group_by=label.user&customer={hot}",
        "usage/summary?group_by=key",
    ]
    headers = {"Authorization": f"Bearer {paystile.token}"}
    timings = {}
    for path in paths:
        timings[path], text = _time(paystile.admin_port, f"/v1/{path.format(hot=hot)}", headers)
        if bool(json.loads(text)["items"]) != ("summary" in path):
            raise BenchError(f"{path} answered {text[:200]}")
    return timings


def pages(paystile: Gateway, keys: list[str]) -> dict[str, float]:
    """Returns the milliseconds of each page, as the operator and the hot customer see them."""
    key = keys[history.HOT]
    customer = _customer_id(paystile, key)
    paystile.admin("PATCH", f"/v1/customers/{customer}", {"invite_code": INVITE_CODE, "name": NAME})
    ids = {
        "customer": customer,
        "row": paystile.admin("GET", f"/v1/usage?customer={customer}")["items"][0]["id"],
        "grant": paystile.admin("GET", f"/v1/grants?customer={customer}")["items"][0]["id"],
        "name": quote(NAME),
        "prefix": paystile.admin("POST", f"/v1/customers/{customer}/keys", {})["prefix"],
    }
    console = [
        *("", "?days=90", "sign-in", "attention", "statements", "statements?customer={customer}"),
        *("customers", "customers?q=absent", "customers/new", "customers/{customer}"),
        *("customers/{customer}/edit", "usage", "usage?customer={customer}", "usage/{row}"),
        *("search?q=absent", "search?q={prefix}", "usage?customer={name}", "grants/{grant}"),
        *("payments", "audit", "staff"),
    ]
    portal = ["", "sign-in", "prices", "usage", "usage/{row}", "keys", "join", f"join?code={INVITE_CODE}"]
    portal.append("search?q={prefix}")
    timings = {}
    for port, home, secret, paths in (
        (paystile.admin_port, "/console/", {"token": paystile.token}, console),
        (paystile.port, "/_paystile/", {"key": key}, portal),
    ):
        form = {"Content-Type": "application/x-www-form-urlencoded"}
        cookie = request(port, "POST", f"{home}sign-in", form, urlencode(secret)).cookie
        if not cookie:
            raise BenchError(f"signing in at {home} gave no cookie")
        for path in paths:
            timings[home + path], _ = _time(port, home + path.format_map(ids), {"Cookie": cookie})
    return timings


def _time(port: int, path: str, headers: Mapping[str, str]) -> tuple[float, str]:
    milliseconds = []
    for _ in range(REPEATS):
        started = time.perf_counter()
        response = request(port, "GET", path, headers)
        milliseconds.append((time.perf_counter() - started) * 1000)
        if response.status != 200:
            raise BenchError(f"GET {path} was answered with {response.status}: {response.text}")
    return median(milliseconds), response.text


def _customer_id(paystile: Gateway, key: str) -> str:
    account = request(paystile.port, "GET", "/_paystile/v1/account", {"Authorization": f"Bearer {key}"})
    return str(json.loads(account.text)["id"])


def _days_ago(days: int) -> str:
    return f"{datetime.now(UTC) - timedelta(days):%Y-%m-%dT%H:%M:%SZ}"
