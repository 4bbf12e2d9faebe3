"""The config in docs/selling-data.md, in front of a local mock."""

import pytest
import requests
from conftest import PATIENCE_SECONDS, Mock

CREDITS = 10_000
EXPORT = b"id,name\n" * 312_500  # 2.5 MB

# The customer and the transaction id of each job that was started.
jobs = []


class Data(Mock):
    def do_GET(self):
        if self.path == "/exports/cities.csv":
            self.send_body(EXPORT, "text/csv")
        elif self.path.startswith("/jobs/"):
            self.send_json({"state": "done"})
        else:
            self.send_json({"message": "No such export"}, 404)

    def do_POST(self):
        request = self.read_json()
        if self.path == "/geocode":
            self.send_json({"places": len(request["addresses"])})
        else:
            jobs.append((self.headers["X-Paystile-Customer"], self.headers["X-Transaction-Id"]))
            self.send_json({"id": len(jobs)}, 202)


@pytest.fixture(scope="module")
def gateway(start_guide, start_mock):
    return start_guide("selling-data.md", start_mock(Data))


def call(gateway, customer, method, path, body=None):
    headers = {"X-API-Key": customer.key}
    return requests.request(method, gateway.url + path, json=body, headers=headers, timeout=PATIENCE_SECONDS)


def test_a_batch_is_charged_by_its_items(gateway):
    customer = gateway.customer(CREDITS)
    response = call(gateway, customer, "POST", "/geocode", {"addresses": ["Seoul"] * 300})
    assert (response.json(), response.headers["X-Credits-Charged"]) == ({"places": 300}, "601")
    assert gateway.balance(customer) == CREDITS - 601


@pytest.mark.parametrize(
    ("credits", "addresses", "status"),
    [(600, ["Seoul"] * 300, 402), (10**6, ["Seoul"] * 5001, 400), (CREDITS, {"first": "Seoul"}, 400)],
    ids=["over the balance", "over max", "not a list"],
)
def test_a_batch_is_refused_before_any_work(gateway, credits, addresses, status):
    customer = gateway.customer(credits)
    assert call(gateway, customer, "POST", "/geocode", {"addresses": addresses}).status_code == status
    assert gateway.balance(customer) == credits


def test_a_download_is_charged_by_its_size_and_a_missing_one_is_free(gateway):
    customer = gateway.customer(CREDITS)
    assert call(gateway, customer, "GET", "/exports/cities.csv").content == EXPORT
    assert call(gateway, customer, "GET", "/exports/nothing.csv").status_code == 404
    assert sorted(row["charged"] for row in gateway.rows(customer, 2)) == [0, 13]
    assert gateway.balance(customer) == CREDITS - 13


def test_a_job_is_charged_once_when_its_worker_reports(gateway):
    customer = gateway.customer(CREDITS)
    job = call(gateway, customer, "POST", "/jobs", {"export": "cities"}).json()["id"]
    assert call(gateway, customer, "GET", f"/jobs/{job}").json() == {"state": "done"}
    assert gateway.balance(customer) == CREDITS - 100

    customer_id, transaction_id = jobs[job - 1]
    charge = {"credits": 740, "reference": transaction_id, "route": "start-job", "reason": "74 minutes"}
    first, again = (gateway.admin("POST", f"/v1/customers/{customer_id}/charges", charge) for _ in range(2))
    assert (first["charged"], again["id"]) == (740, first["id"])
    assert gateway.balance(customer) == CREDITS - 100 - 740
