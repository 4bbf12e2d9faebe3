"""A shop with one of everything that a page can show or act on, and spares for what a form uses up.

What its people typed is in Korean, so that English on a Korean page can only be Paystile's.
"""

from contextlib import contextmanager
from dataclasses import dataclass

import requests
import shop
import smtp
from conftest import PATIENCE_SECONDS, Customer, Gateway, wait_for

SETTINGS = """
[signup]
plan = "pro"
credits = 1000
credits_expire_after = "30d"
per_address = 100

[brand]
name = "한빛 기기"
support_email = "help@example.com"
docs_url = "https://docs.example.com"
terms_url = "https://example.com/terms"

[upstreams.spare]
url = "{url}"
"""
PERIOD = "from=2020-01-01T00:00&to=2099-01-01T00:00"


@dataclass
class FullShop:
    gateway: Gateway
    inbox: smtp.Inbox
    customer: Customer

    @property
    def console(self):
        return f"{self.gateway.admin_url}/console/"

    @property
    def portal(self):
        return f"{self.gateway.url}/_paystile/"

    @property
    def known_values(self):
        return {"token": self.gateway.admin_token, "key": self.customer.key, "customer_id": self.customer.id}

    def mails(self):
        """All that have arrived, once no other is on its way."""

        def an_idle_outbox():
            return not self.gateway.admin("GET", "/v1/mail-deliveries?status=pending")["items"]

        wait_for(an_idle_outbox)
        return list(self.inbox.mails)

    def link_for(self, address):
        [link] = (mail.link for mail in self.mails() if mail.recipients == [address])
        return link

    def visits(self, page):
        """Makes `page` a stranger, then a customer, then an operator. Yields where each of them starts."""
        yield [self.console + "sign-in"]
        links = [self.link_for(address) for address in ("new@example.com", "invited@example.com")]
        link = self.gateway.admin("POST", f"/v1/customers/{self.customer.id}/sign-in-links")["url"]
        page.context.clear_cookies()
        yield [self.portal + "join?code=0042", self.portal + "sign-in", *links, link]
        page.context.clear_cookies()
        shop.sign_in_to_portal(page, self.gateway, self.customer.id)
        yield [self.portal, self.portal + "search?q=없음", self.portal + "welcome"]
        shop.sign_in_to_console(page, self.gateway)
        yield [self.console, self.console + "search?q=한빛", f"{self.console}usage?{PERIOD}"]


@contextmanager
def running(start):
    with smtp.running() as inbox:
        inbox.refuse = lambda mail: "550 5.1.1" if mail.recipients == ["gone@example.com"] else None
        settings = smtp.config(f"smtp://127.0.0.1:{inbox.port}") + shop.BOOKS + SETTINGS
        with shop.running(start, settings) as gateway:
            yield FullShop(gateway, inbox, stock(gateway))


def stock(gateway):
    """Returns the customer who has the most."""
    admin = gateway.admin
    customer = gateway.customer(
        5000, name="한빛 물류", plan="pro", invite_code="0042", email="ops@example.com"
    )
    own = f"/v1/customers/{customer.id}"
    limits = {
        "cap": 500,
        "cap_every": "month",
        "routes": ["read-device"],
        "expires_at": "2099-01-01T00:00:00Z",
    }
    keys = [admin("POST", f"{own}/keys", {"name": f"열쇠 {number}", **limits}) for number in range(7)]
    admin("DELETE", f"/v1/keys/{keys[0]['id']}")
    grants = [
        admin("POST", f"{own}/grants", {"credits": 50, "amount": 25, "reason": "이체"}) for _ in range(2)
    ]
    admin("DELETE", f"/v1/grants/{grants[0]['id']}")
    for name in ("invited", "first", "second", "third"):
        admin("POST", f"{own}/users", {"email": f"{name}@example.com"})

    calls = [shop.call(gateway, customer.key).headers["X-Transaction-Id"] for _ in range(3)]
    admin("POST", f"/v1/usage/{calls[0]}/refund", {"credits": 2, "reason": "장애"})
    shop.call(gateway, customer.key, "/devices/failing")
    shop.call(gateway, customer.key, "/v1/chat/completions", "POST")
    shop.call(gateway, keys[1]["key"], "/devices/1/commands", "POST")
    unknown = [shop.call_with_unknown_outcome(gateway, customer.key, str(number)) for number in range(3)]
    admin("POST", f"/v1/usage/{unknown[0]}/resolve", {"happened": True})

    shop.pay(gateway, "cs_1", client_reference_id=customer.id)
    shop.pay(gateway, "cs_2", client_reference_id=customer.id, currency="krw")
    for session in ("cs_3", "cs_4"):
        shop.pay_as_nobody(gateway, session)

    invoiced = f"/v1/customers/{gateway.customer(1, name='한빛 주차', credit_limit=1000).id}"
    admin("POST", f"{invoiced}/users", {"email": "gone@example.com"})
    admin("POST", f"{invoiced}/charges", {"credits": 900, "reference": "작업 1"})
    admin("POST", f"{invoiced}/repayments", {"credits": 100, "amount": 50, "reference": "청구서 1"})
    suspended, erased = (gateway.customer(1, name=name) for name in ("새봄 농장", "가람 상회"))
    for other in (suspended, erased):
        shop.call(gateway, other.key)
    admin("PATCH", f"/v1/customers/{suspended.id}", {"status": "suspended"})
    admin("DELETE", f"/v1/customers/{erased.id}")

    admin("POST", "/v1/operators", {"name": "지원 창구", "role": "support"})
    for node in gateway.nodes or [gateway]:
        node.admin("POST", "/v1/upstreams/spare/breaker", {"state": "forced_open"})
    stranger = {"name": "누리 상점", "email": "new@example.com"}
    requests.post(f"{gateway.url}/_paystile/signup", stranger, timeout=PATIENCE_SECONDS).raise_for_status()

    def failed_deliveries():
        lists = ("mail-deliveries?status=failed", "webhook-deliveries?status=failing")
        return all(admin("GET", f"/v1/{path}")["items"] for path in lists)

    wait_for(failed_deliveries)
    return customer
