"""schemathesis, with all its checks, finds no server error and nothing that differs from an API's description."""

import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import postgres
import pytest
import requests
import shop
import smtp

PATIENCE_SECONDS = 600
# For each operation. Raise it to search further.
EXAMPLES = os.environ.get("PAYSTILE_EXAMPLES", "10")
HOOKS = Path(__file__).with_name("schemathesis_hooks.py")
# Nothing answers for an index there, so its outbox fills and searches fall back to the database.
SEARCH_INDEX = '[search_index]\nurl = "{url}/failing"\n'
# Responses hold new ids and times on every run, so no request is made from them.
CONFIG = """
phases.coverage.extra-data-sources.responses = false
phases.fuzzing.extra-data-sources.responses = false
dictionaries.customers.values = ["{customer}"]
parameters."query.customer" = {{ dictionary = "customers", probability = 0.7 }}
"""


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def gateway(request, start_gateway):
    with ExitStack() as stack:
        database = "sqlite:paystile.db"
        if request.param == "postgres":
            database = stack.enter_context(postgres.running())
        # Refused mail stays in the outbox, to be listed and sent again.
        inbox = stack.enter_context(smtp.running())
        inbox.refuse = lambda _: "550 No such mailbox"
        settings = f'database = "{database}"\npublic_url = "https://api.example.com"\n{SEARCH_INDEX}'
        settings += smtp.config(f"smtp://127.0.0.1:{inbox.port}")
        yield stack.enter_context(shop.running(start_gateway, settings))


def real_parameters(gateway, customer):
    """By path, or by method and path. What an operation uses up is its own, so that their order does not matter."""
    charged = shop.call(gateway, customer.key).headers["X-Transaction-Id"]

    def new(what, body):
        return gateway.admin("POST", f"/v1/customers/{customer.id}/{what}", body)["id"]

    new("users", {"email": "invited@example.com"})
    unsent_mail = gateway.admin("GET", "/v1/mail-deliveries")["items"][0]["id"]
    debtor = gateway.customer(1, credit_limit=2**52).id
    gateway.admin("POST", f"/v1/customers/{debtor}/charges", {"credits": 2**52, "reference": "debt"})
    ids = {
        "/v1/customers/{id}/repayments": debtor,
        "GET /v1/customers/{id}": customer.id,
        "PATCH /v1/customers/{id}": gateway.customer(0).id,
        "DELETE /v1/customers/{id}": gateway.customer(0).id,
        "/v1/customers/{id}/users": gateway.customer(0).id,
        "/v1/users/{id}": new("users", {"email": "removed@example.com"}),
        "/v1/mail-deliveries/{id}/resend": unsent_mail,
        "/v1/operators/{id}": gateway.admin("POST", "/v1/operators", {"name": "Desk", "role": "support"})[
            "id"
        ],
        "/v1/customers/{id}/keys": customer.id,
        "/v1/customers/{id}/grants": gateway.customer(0).id,
        "/v1/customers/{id}/sign-in-links": customer.id,
        "/v1/customers/{id}/charges": gateway.customer(1000).id,
        "PATCH /v1/keys/{id}": new("keys", {}),
        "DELETE /v1/keys/{id}": new("keys", {}),
        "/v1/keys/{id}/rotate": new("keys", {"cap": 5}),
        "/v1/grants/{id}": new("grants", {"credits": 5}),
        "/v1/usage/{id}": charged,
        "/v1/usage/{id}/refund": charged,
        "/v1/usage/{id}/resolve": shop.call_with_unknown_outcome(gateway, customer.key),
        "/v1/payments/{id}/assign": shop.pay_as_nobody(gateway, "cs_1"),
        "/v1/payments/{id}/dismiss": shop.pay_as_nobody(gateway, "cs_2"),
        "/v1/webhook-deliveries/{id}/resend": gateway.admin("GET", "/v1/webhook-deliveries")["items"][0][
            "id"
        ],
    }
    parameters = {path: {"path.id": id} for path, id in ids.items()}
    parameters["/v1/payments/{id}/assign"]["body.customer_id"] = customer.id
    parameters["/v1/customers/{id}/users"]["body.email"] = "developer@example.com"
    parameters["/v1/upstreams/{name}/breaker"] = {"path.name": "devices"}
    return parameters


def check(url, token, customer, parameters, directory):
    """Every operation that `url` describes must also succeed at least once."""
    with (directory / "schemathesis.toml").open("w") as config:
        config.write(CONFIG.format(customer=customer.id))
        for path, values in parameters.items():
            by = "path" if path.startswith("/") else "name"
            print(f'[[operations]]\ninclude-{by} = "{path}"', file=config)
            for name, value in values.items():
                print(f'parameters."{name}" = "{value}"', file=config)
    options = ["--checks=all", "--phases=coverage,fuzzing", f"--max-examples={EXAMPLES}", "--no-color"]
    options += ["--generation-deterministic", "--seed=1", "--suppress-health-check=too_slow"]
    options += [f"--request-timeout={PATIENCE_SECONDS}", f"--header=Authorization: Bearer {token}"]
    done = subprocess.run(
        [Path(sys.executable).with_name("schemathesis"), "run", url, *options],
        check=False,
        cwd=directory,
        env=os.environ | {"SCHEMATHESIS_HOOKS": str(HOOKS), "PYTHONHASHSEED": "1"},
        timeout=PATIENCE_SECONDS,
    )
    assert done.returncode == 0

    headers = {"Authorization": f"Bearer {token}"}
    paths = requests.get(url, headers=headers, timeout=PATIENCE_SECONDS).json()["paths"]
    operations = {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}
    assert operations - set((directory / "succeeded").read_text().splitlines()) == set()


def test_the_admin_api_keeps_to_its_description(gateway, tmp_path):
    customer = gateway.customer(1000)
    parameters = real_parameters(gateway, customer)
    check(f"{gateway.admin_url}/openapi.json", gateway.admin_token, customer, parameters, tmp_path)


def test_the_customers_api_keeps_to_its_description(gateway, tmp_path):
    customer = gateway.customer(1000, plan="pro")
    gateway.admin("PATCH", f"/v1/customers/{customer.id}", {"prices": {"command": 2}})
    shop.call(gateway, customer.key)
    metered = shop.call(gateway, customer.key, "/v1/chat/completions", "POST").headers["X-Transaction-Id"]
    parameters = {"/_paystile/v1/usage/{id}": {"path.id": metered}}
    check(f"{gateway.url}/_paystile/openapi.json", customer.key, customer, parameters, tmp_path)
