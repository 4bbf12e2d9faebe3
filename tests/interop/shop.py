"""A gateway with every feature that the pages show, and the means to fill it."""

import base64
import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import requests
import stripe
from conftest import PATIENCE_SECONDS, wait_for

SCRIPT = "<script>alert(1)</script>"
STRIPE_SECRET = "whsec_forTests0123456789"
WEBHOOK_SECRET = "whsec_" + base64.b64encode(bytes(32)).decode()
BOOKS = '[books]\ncurrency = "KRW"\ncredit_value = "0.5"\ntime_zone = "Asia/Seoul"\n'
CONFIG = """
[upstreams.devices]
url = "{url}"
circuit_breaker = {{ minimum_number_of_calls = 10 }}

[[routes]]
name = "read-device"
upstream = "devices"
method = "GET"
path = "/devices/{{id}}"
price = 3
cost = 1

[[routes]]
name = "command"
upstream = "devices"
method = "POST"
path = "/devices/{{id}}/commands"
price = 5

[[routes]]
name = "summarise"
upstream = "devices"
method = "POST"
path = "/v1/chat/completions"
price = 1
metered = {{ max = 500, units = [
  {{ json = "/usage/prompt_tokens", credits = 1, per = 1000 }},
  {{ json = "/usage/completion_tokens", credits = 4, per = 1000 }},
] }}

[[routes]]
name = "ask-large"
upstream = "devices"
method = "POST"
path = "/v1/responses"
when = [{{ json = "/model", equals = ["large", "large-*"] }}]
price = 0

[routes.metered]
format = "openai"
per = 1000
input = 3000
cached_input = 300
output = 15_000
max = 2_000_000
min_balance = 1000

[plans.pro]
title = "Pro"
page = "## For fleets\\n\\nWelcome to **Pro**.\\n\\n- Cheaper commands\\n- Credits every month"
prices = {{ command = 4, ask-large = {{ rates = {{ output = 12_000 }} }} }}
allowance = {{ credits = 10000, every = "month", time_zone = "Asia/Seoul" }}

[[webhooks]]
name = "ops"
url = "{url}/failing"
secret = "{webhook_secret}"

[stripe]
webhook_secret = "{stripe_secret}"
packs = [
  {{ payment_link_id = "plink_1", url = "https://pay.example/small", credits = 10000, label = "$10" }},
  {{ payment_link_id = "plink_2", url = "https://pay.example/large", credits = 120000, label = "$100" }},
]
"""


class DeviceApi(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = json.dumps({"usage": {"prompt_tokens": 12400, "completion_tokens": 3100}}).encode()
        self.send_response(500 if "failing" in self.path else 504 if "silent" in self.path else 200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def running(start_gateway, settings=""):
    """`settings` go before the config, and may name the upstream as `{url}`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), DeviceApi) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        yield start_gateway(
            (settings + CONFIG).format(url=url, webhook_secret=WEBHOOK_SECRET, stripe_secret=STRIPE_SECRET)
        )
        server.shutdown()


def call(gateway, key, path="/devices/boiler-3", method="GET", headers=None):
    headers = {"X-API-Key": key, **(headers or {})}
    return requests.request(method, gateway.url + path, headers=headers, timeout=PATIENCE_SECONDS)


def wait_for_cluster(gateway, key, status):
    """The nodes of a cluster may take a second to see a revocation or an empty balance. A single node may not."""

    def a_refusal_on_every_node():
        return all(call(node, key).status_code == status for node in gateway.nodes)

    wait_for(a_refusal_on_every_node)


def assert_revoked(gateway, key):
    wait_for_cluster(gateway, key, 401)
    assert call(gateway, key).status_code == 401


def assert_cap_reached(gateway, key):
    """The nodes of a cluster may take a second to see a new cap."""

    def is_capped(node):
        return "key_cap_reached" in call(node, key).text

    def a_refusal_on_every_node():
        return all(map(is_capped, gateway.nodes))

    wait_for(a_refusal_on_every_node)
    assert is_capped(gateway)


def call_with_unknown_outcome(gateway, key, idempotency_key=SCRIPT):
    response = call(gateway, key, "/devices/silent/commands", "POST", {"Idempotency-Key": idempotency_key})
    return response.headers["X-Transaction-Id"]


def pay(gateway, session_id, **fields):
    """Reports that the small pack was bought, as Stripe does. Returns the gateway's verdict."""
    session = {
        "id": session_id,
        "customer_details": {"email": "accounts@kiosks.example"},
        "payment_link": "plink_1",
        "payment_status": "paid",
        "amount_total": 1000,
        "currency": "usd",
        **fields,
    }
    body = json.dumps({"id": "evt_1", "type": "checkout.session.completed", "data": {"object": session}})
    now = int(time.time())
    signature = stripe.WebhookSignature._compute_signature(f"{now}.{body}", STRIPE_SECRET)
    headers = {"Stripe-Signature": f"t={now},v1={signature}"}
    url = f"{gateway.url}/_paystile/stripe"
    return requests.post(url, body, headers=headers, timeout=PATIENCE_SECONDS).json()["result"]


def pay_as_nobody(gateway, session_id="cs_test_" + "a1B2" * 14):
    """Returns the id of the unmatched payment."""
    pay(gateway, session_id)
    payment = gateway.admin("GET", "/v1/payments?status=unmatched")["items"][0]
    assert payment["session_id"] == session_id
    return payment["id"]


def sign_in_to_portal(page, gateway, customer_id):
    page.goto(gateway.admin("POST", f"/v1/customers/{customer_id}/sign-in-links")["url"])
    page.locator("main button").click()
    page.wait_for_url("**/_paystile/")


def sign_in_to_console(page, gateway):
    page.goto(gateway.admin_url)
    page.locator("[name=token]").fill(gateway.admin_token)
    page.keyboard.press("Enter")
    page.wait_for_url("**/console/")
