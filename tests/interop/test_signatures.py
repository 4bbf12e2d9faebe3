"""Webhook signatures, checked against the `standardwebhooks` and `stripe` packages."""

import base64
import json
import queue
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import requests
import stripe
from standardwebhooks import Webhook, WebhookVerificationError

PATIENCE_SECONDS = 60
WEBHOOK_SECRET = "whsec_" + base64.b64encode(bytes(range(224, 256))).decode()
STRIPE_SECRET = "whsec_forTests0123456789"
ROUTES = """
[upstreams.api]
url = "{url}"

[[routes]]
name = "any"
path = "/{{*rest}}"
price = 1
"""


@pytest.fixture
def receiver():
    received = queue.Queue()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.put((self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers)))
            self.send_response(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", received
        server.shutdown()


def test_standardwebhooks_verifies_our_events(start_gateway, receiver):
    url, received = receiver
    gateway = start_gateway(
        ROUTES.format(url=url) + f'[[webhooks]]\nurl = "{url}"\nsecret = "{WEBHOOK_SECRET}"'
    )
    customer = gateway.customer(100)
    body, headers = received.get(timeout=PATIENCE_SECONDS)

    event = Webhook(WEBHOOK_SECRET).verify(body, headers)
    assert (event["type"], event["data"]["customer_id"]) == ("credits.granted", customer.id)
    with pytest.raises(WebhookVerificationError):
        Webhook(WEBHOOK_SECRET).verify(body + b" ", headers)


def test_we_accept_just_the_events_that_stripe_does(start_gateway, receiver):
    packs = 'packs = [{ payment_link_id = "plink_1", credits = 500 }]'
    gateway = start_gateway(
        ROUTES.format(url=receiver[0]) + f'[stripe]\nwebhook_secret = "{STRIPE_SECRET}"\n{packs}'
    )
    customer = gateway.customer(100)
    session = {
        "id": "cs_1",
        "object": "checkout.session",
        "client_reference_id": customer.id,
        "customer_details": {"name": "한빛"},
        "payment_link": "plink_1",
        "payment_status": "paid",
    }
    event = {
        "id": "evt_1",
        "object": "event",
        "type": "checkout.session.completed",
        "data": {"object": session},
    }
    body = json.dumps(event, indent=2, ensure_ascii=False)

    def sign(secret, age=0):
        seconds = int(time.time()) - age
        return f"t={seconds},v1={stripe.WebhookSignature._compute_signature(f'{seconds}.{body}', secret)}"

    def post(header):
        url, headers = f"{gateway.url}/_paystile/stripe", {"Stripe-Signature": header}
        return requests.post(url, data=body.encode(), headers=headers, timeout=PATIENCE_SECONDS).status_code

    for header in [sign("whsec_other"), sign(STRIPE_SECRET, age=600)]:
        with pytest.raises(stripe.SignatureVerificationError):
            stripe.Webhook.construct_event(body, header, STRIPE_SECRET)
        assert (post(header), gateway.balance(customer)) == (400, 100)

    header = sign(STRIPE_SECRET)
    assert stripe.Webhook.construct_event(body, header, STRIPE_SECRET).id == "evt_1"
    assert (post(header), gateway.balance(customer)) == (200, 600)
