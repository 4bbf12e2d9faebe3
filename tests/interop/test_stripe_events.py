"""Stripe's events in every order, signed by the `stripe` package and checked against its types."""

import itertools
import json
import random
import time
import typing
from contextlib import ExitStack

import postgres
import pytest
import requests
import stripe
from conftest import PATIENCE_SECONDS

SECRET = "whsec_forTests0123456789"
NOW = int(time.time())
DAY = 86400
CONFIG = f"""
[books]
currency = "USD"

[upstreams.api]
url = "http://127.0.0.1:9"

[[routes]]
name = "any"
path = "/{{*rest}}"
price = 1

[plans.pro]
[plans.monthly]
allowance = {{ credits = 70, every = "month" }}

[stripe]
webhook_secret = "{SECRET}"
livemode = true
packs = [
  {{ payment_link_id = "plink_pack", credits = 1000 }},
  {{ payment_link_id = "plink_pro", credits = 5000, plan = "pro" }},
  {{ payment_link_id = "plink_monthly", plan = "monthly" }},
]
"""
TYPES = {
    kind.OBJECT_NAME: kind
    for kind in [
        stripe.Charge,
        stripe.Dispute,
        stripe.Invoice,
        stripe.InvoiceLineItem,
        stripe.InvoicePayment,
        stripe.Refund,
        stripe.Subscription,
        stripe.checkout.Session,
    ]
}
# The package describes only today's API. These fields were removed in version 2025-03-31.
REMOVED = {
    stripe.Invoice: {"subscription", "payment_intent", "charge"},
    stripe.InvoiceLineItem: {"type", "proration"},
}
SHAPES = ["2025-02-24", "2025-03-31"]
NUMBERS = itertools.count()


def fits(value, annotation):
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Literal:
        return value in arguments
    if origin is typing.Union:
        # An open list of names is a Literal or any str. Only the known names count here.
        known = [one for one in arguments if typing.get_origin(one) is typing.Literal]
        return any(fits(value, one) for one in known or arguments)
    return type(value) is annotation


def check(fields, kind, may_be_old):
    for name, value in fields.items():
        if may_be_old and name in REMOVED.get(kind, ()):
            continue
        assert name in kind.__annotations__, f"{kind.__name__} has no {name}"
        if isinstance(value, dict) and value.get("object") == "list":
            for item in value["data"]:
                check(item, TYPES[item["object"]], may_be_old)
        elif isinstance(value, dict):
            check(value, kind._inner_class_types[name], may_be_old)
        else:
            assert fits(value, kind.__annotations__[name]), f"{kind.__name__}.{name} cannot be {value!r}"


def event(name, fields, may_be_old=False):
    """`@` in an id stands for a number of each order's own, and CUSTOMER for that order's customer."""
    head = {"id": "evt_@", "object": "event", "type": name, "created": NOW, "livemode": True}
    check(head, stripe.Event, False)
    check(fields, TYPES[fields["object"]], may_be_old)
    return json.dumps(head | {"data": {"object": fields}})


def session(link, **fields):
    paid = {"id": "cs_@", "object": "checkout.session", "created": NOW, "payment_status": "paid"}
    sale = {"client_reference_id": "CUSTOMER", "payment_link": link, "amount_total": 999, "currency": "usd"}
    return event("checkout.session.completed", paid | sale | fields)


def reversal(name, kind, id, amount, status):
    source = {"payment_intent": "pi_@", "charge": "ch_@", "currency": "usd"}
    return event(name, {"id": id, "object": kind, "amount": amount, "status": status} | source)


def charge_refunded(total):
    charge = {"id": "ch_@", "object": "charge", "payment_intent": "pi_@", "currency": "usd"}
    return event("charge.refunded", charge | {"amount": 999, "amount_refunded": total})


def invoice(shape, month):
    period = {"start": NOW + 30 * DAY * (month - 1), "end": NOW + 30 * DAY * month}
    line = {"id": "il_@", "object": "line_item", "period": period}
    fields = {"id": f"in_{month}_@", "object": "invoice", "amount_paid": 999, "currency": "usd"}
    fields["billing_reason"] = "subscription_create" if month == 1 else "subscription_cycle"
    if shape == SHAPES[0]:
        line |= {"type": "subscription", "proration": False}
        fields |= {"subscription": "sub_@"} | ({"payment_intent": "pi_@"} if month == 1 else {})
    else:
        details = {"proration": False, "subscription": "sub_@"}
        line["parent"] = {"type": "subscription_item_details", "subscription_item_details": details}
        fields["parent"] = {"type": "subscription_details", "subscription_details": {"subscription": "sub_@"}}
    return event("invoice.paid", fields | {"lines": {"object": "list", "data": [line]}}, shape == SHAPES[0])


def subscription(name, status):
    return event(f"customer.subscription.{name}", {"id": "sub_@", "object": "subscription", "status": status})


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def gateway(request, start_gateway):
    with ExitStack() as stack:
        database = "sqlite:paystile.db"
        if request.param == "postgres":
            database = stack.enter_context(postgres.running())
        yield start_gateway(f'database = "{database}"\n{CONFIG}')


def endings(gateway, events):
    """The set of (balance, plan, closing money) over every order. An earlier event is repeated after each."""
    found, repeats = set(), random.Random(0)
    with requests.Session() as http:
        for order in itertools.permutations(events):
            customer, number = gateway.admin("POST", "/v1/customers", {"name": "Acme"})["id"], next(NUMBERS)
            bodies = [body.replace("@", str(number)).replace("CUSTOMER", customer) for body in order]
            for sent, new in enumerate(bodies, 1):
                for body in [new, repeats.choice(bodies[:sent])]:
                    headers = {
                        "Stripe-Signature": stripe.WebhookSignature.generate_signature_header(body, SECRET)
                    }
                    url = f"{gateway.url}/_paystile/stripe"
                    response = http.post(url, body, headers=headers, timeout=PATIENCE_SECONDS)
                    assert response.status_code == 200, response.text
                assert response.json()["result"] == "repeated", body
            account = gateway.admin("GET", f"/v1/customers/{customer}")
            [line] = gateway.admin("GET", f"/v1/statements?customer={customer}")["items"]
            assert line["closing"] == account["balance"]
            found.add((account["balance"], account["plan"], line["money"]["closing"]))
    assert gateway.admin("GET", "/v1/payments?needs_attention=true")["items"] == []
    return found


def test_a_field_that_stripe_lacks_is_noticed():
    for wrong in [{"total": 1}, {"amount": "1"}, {"status": "gone"}]:
        with pytest.raises(AssertionError):
            check(wrong, stripe.Dispute, False)
    assert not any(names & kind.__annotations__.keys() for kind, names in REMOVED.items())


def test_a_partial_refund_a_failed_refund_and_a_dispute(gateway):
    events = [
        session("plink_pack", mode="payment", payment_intent="pi_@"),
        reversal("refund.created", "refund", "re_1_@", 200, "succeeded"),
        reversal("refund.created", "refund", "re_2_@", 700, "pending"),
        reversal("refund.failed", "refund", "re_2_@", 700, "failed"),
        reversal("charge.dispute.created", "dispute", "dp_@", 300, "needs_response"),
    ]
    assert endings(gateway, events) == {(500, "default", 500)}


def test_a_charges_total_and_a_dispute_that_is_won(gateway):
    events = [
        session("plink_pack", mode="payment", payment_intent="pi_@"),
        charge_refunded(600),
        reversal("refund.failed", "refund", "re_@", 400, "failed"),
        reversal("charge.dispute.created", "dispute", "dp_@", 999, "needs_response"),
        reversal("charge.dispute.closed", "dispute", "dp_@", 999, "won"),
    ]
    assert endings(gateway, events) == {(800, "default", 800)}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("link", "balance", "money"), [("plink_pro", 10000, 1998), ("plink_monthly", 70, 0)])
def test_two_invoices_and_a_cancellation(gateway, shape, link, balance, money):
    events = [
        session(link, mode="subscription", subscription="sub_@"),
        invoice(shape, 1),
        invoice(shape, 2),
        subscription("deleted", "canceled"),
    ]
    assert endings(gateway, events) == {(balance, "default", money)}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_refund_of_an_invoice(gateway, shape):
    payment = {"id": "inpay_@", "object": "invoice_payment", "invoice": "in_1_@"}
    payment["payment"] = {"type": "payment_intent", "payment_intent": "pi_@"}
    events = [
        session("plink_pro", mode="subscription", subscription="sub_@"),
        invoice(shape, 1),
        reversal("refund.created", "refund", "re_@", 333, "succeeded"),
        subscription("updated", "active") if shape == SHAPES[0] else event("invoice_payment.paid", payment),
    ]
    assert endings(gateway, events) == {(3334, "pro", 667)}
