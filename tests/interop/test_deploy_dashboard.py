"""Each query of the Grafana dashboard has an answer on a real Prometheus that scrapes a gateway.

No Grafana runs, so the tests fill in its variables.
"""

import json
import math
import re
import socket
from pathlib import Path

import pytest
import requests
from conftest import PATIENCE_SECONDS, Mock, wait_for
from smtp import free_port

DASHBOARD = json.loads((Path(__file__).parents[2] / "deploy/grafana.json").read_text())
PANELS = [panel for panel in DASHBOARD["panels"] if panel["type"] != "row"]
VARIABLES = {variable["name"]: variable for variable in DASHBOARD["templating"]["list"]}


class Api(Mock):
    def do_GET(self):
        self.send_json({}, 500 if self.path == "/broken" else 200)


@pytest.fixture(scope="module")
def gateway(start_gateway, start_mock):
    """Its Redis and its webhook receiver are down."""
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{refusing.getsockname()[1]}"
        yield start_gateway(f"""
            redis = "redis://{address}"
            [upstreams.api]
            url = "{start_mock(Api)}"
            [[routes]]
            path = "/{{*rest}}"
            price = 1
            [[webhooks]]
            url = "http://{address}"
            secret = "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWYwMTIz"
        """)


@pytest.fixture(scope="module")
def query(gateway, start_server, tmp_path_factory):
    """Makes calls until a query has samples that are all numbers, and returns them."""
    token = gateway.admin("POST", "/v1/operators", {"name": "Prometheus", "role": "metrics"})["token"]
    job = {
        "job_name": "paystile",
        "scrape_interval": "1s",
        "authorization": {"credentials": token},
        "static_configs": [{"targets": [gateway.admin_url.removeprefix("http://")]}],
    }
    config, address = tmp_path_factory.mktemp("prometheus") / "prometheus.yml", f"127.0.0.1:{free_port()}"
    config.write_text(json.dumps({"scrape_configs": [job]}))
    flags = [f"--config.file={config}", f"--web.listen-address={address}", "--storage.tsdb.path=data"]
    start_server(["prometheus", *flags], lambda lines: any("Server is ready" in line for line in lines))
    key = gateway.customer(1_000_000).key
    values = {"job": "paystile", "instance": VARIABLES["instance"]["allValue"], "__rate_interval": "1m"}

    def ask(expression):
        filled = {"query": re.sub(r"\$(\w+)", lambda found: values[found[1]], expression)}

        def samples():
            for path, sent in [("/", key), ("/", key), ("/broken", key), ("/", "wrong")]:
                requests.get(gateway.url + path, headers={"X-API-Key": sent}, timeout=PATIENCE_SECONDS)
            answer = requests.get(f"http://{address}/api/v1/query", filled, timeout=PATIENCE_SECONDS)
            assert answer.ok, answer.text
            found = answer.json()["data"]["result"]
            return all(math.isfinite(float(sample["value"][1])) for sample in found) and found

        return wait_for(samples)

    return ask


@pytest.mark.parametrize("panel", PANELS, ids=[panel["title"] for panel in PANELS])
def test_a_panels_queries_have_samples_with_the_labels_of_their_legends(query, panel):
    assert panel["targets"] and panel["datasource"]["uid"] == "${datasource}"
    for target in panel["targets"]:
        legend = set(re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))
        assert all(legend <= set(sample["metric"]) for sample in query(target["expr"]))


def test_the_share_of_failed_calls_counts_them(query):
    # Its `or vector(0)` would give a sample even with a wrong name in the query.
    [[target]] = [panel["targets"] for panel in PANELS if panel["title"] == "Calls that fail upstream"]
    assert query(f"({target['expr']}) > 0 < 1")


@pytest.mark.parametrize("name", ["job", "instance"])
def test_a_variable_has_values(query, name):
    selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", VARIABLES[name]["query"]).groups()
    assert all(sample["metric"][label] for sample in query(selector))
