"""Prometheus's own tool accepts the alert rules and a live /metrics, and the two agree on names."""

import re
import socket
import subprocess
import time
from pathlib import Path

import pytest
import requests

RULES = Path(__file__).parents[2] / "deploy/alerts.yml"
NAMES_IN_RULES = set(re.findall(r"\bpaystile_\w+", RULES.read_text()))


def promtool(*arguments, text=None):
    done = subprocess.run(
        ["promtool", *arguments], check=False, input=text, capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 0, done.stdout + done.stderr


def names_in(metrics):
    return set(re.findall(r"^paystile_\w+", metrics, re.MULTILINE))


@pytest.fixture(scope="module")
def metrics(start_gateway):
    """From a gateway whose upstream, Redis and webhook receiver are all down."""
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{refusing.getsockname()[1]}"
        gateway = start_gateway(f"""
            redis = "redis://{address}"
            [upstreams.api]
            url = "http://{address}"
            [[routes]]
            path = "/{{*rest}}"
            price = 1
            [[webhooks]]
            name = "ops"
            url = "http://{address}"
            secret = "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWYwMTIz"
        """)
        call = requests.get(gateway.url, headers={"X-API-Key": gateway.customer(10).key}, timeout=60)
        assert call.status_code == 502

        # The outbox is counted in the background.
        headers = {"Authorization": f"Bearer {gateway.admin_token}"}
        deadline = time.monotonic() + 60
        while True:
            response = requests.get(f"{gateway.admin_url}/metrics", headers=headers, timeout=60)
            assert response.ok, response.text
            if names_in(response.text) >= NAMES_IN_RULES or time.monotonic() > deadline:
                return response.text
            time.sleep(0.1)


def test_promtool_accepts_the_rules():
    promtool("check", "rules", "--lint-fatal", RULES)


def test_promtool_accepts_live_metrics(metrics):
    promtool("check", "metrics", text=metrics)


def test_the_rules_name_only_real_metrics(metrics):
    assert NAMES_IN_RULES
    assert NAMES_IN_RULES - names_in(metrics) == set()
