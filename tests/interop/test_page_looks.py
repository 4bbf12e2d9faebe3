"""Every page, empty and full, passes axe and fits its screen.

Name a folder in PAYSTILE_SCREENSHOTS to get a picture of each, at both widths.
"""

import os

import pytest
import shop
from axe_playwright_python.sync_playwright import Axe

WIDTHS = {"desktop": 1280, "phone": 375}
SCROLLS_SIDEWAYS = """[...document.querySelectorAll("html, nav, .scroll")]
    .some((box) => box.scrollWidth > box.clientWidth)"""
LONG_NAME = "Sample International Refrigerated Logistics and Warehousing, 한빛 냉장 물류 주식회사 " + "W" * 40


def visit(page, prefix, url, paths):
    for name, path in paths.items():
        assert page.goto(url + path).status == (404 if name.startswith("missing") else 200), path
        assert page.url == url + path
        yield f"{prefix}-{name}"


def submit(page, button):
    with page.expect_navigation():
        page.locator(button).first.click()


def empty_pages(page, gateway):
    console, portal = f"{gateway.admin_url}/console/", f"{gateway.url}/_paystile/"
    yield from visit(page, "console", console, {"sign-in": "sign-in"})
    yield from visit(page, "portal", portal, {"sign-in": "", "join": "join", "missing": "join?code=9999"})
    shop.sign_in_to_console(page, gateway)
    sections = {name: name for name in ("customers", "usage", "attention", "statements")}
    yield from visit(page, "console", console, {"overview": "", **sections, "new": "customers/new"})

    customer = gateway.admin("POST", "/v1/customers", {"name": "Sample Kiosks"})["id"]
    yield from visit(page, "console", console, {"customer": f"customers/{customer}"})
    page.goto(shop.sign_in_link(gateway, customer))
    yield from visit(page, "portal", portal, {"overview": "", "usage": "usage", "keys": "keys"})


def full_pages(page, gateway):
    console, portal = f"{gateway.admin_url}/console/", f"{gateway.url}/_paystile/"
    other = gateway.customer(4, name=shop.SCRIPT, invite_code="0007")
    customer = gateway.customer(
        1_234_567, name=LONG_NAME, plan="pro", invite_code="0042", email="accounts.payable@logistics.example"
    )
    own = f"customers/{customer.id}"
    limited = {"name": shop.SCRIPT, "cap": 5000, "routes": ["read-device", "command"]}
    gateway.admin("POST", f"/v1/{own}/keys", limited | {"expires_at": "2099-01-01T00:00:00Z"})
    gateway.admin("POST", f"/v1/{own}/grants", {"credits": 500, "reason": shop.SCRIPT})
    for number in range(22):
        shop.call(gateway, customer.key, f"/devices/freezer-{number}")
    for key in (other.key, other.key, customer.key):
        shop.call(gateway, key, "/devices/" + "long" * 40)
    shop.call(gateway, customer.key, "/devices/failing")
    metered = shop.call(gateway, customer.key, "/v1/chat/completions", "POST").headers["X-Transaction-Id"]
    unknown = shop.call_with_unknown_outcome(gateway, customer.key)
    payment = shop.pay_as_nobody(gateway)
    gateway.admin("PATCH", f"/v1/customers/{other.id}", {"status": "suspended"})

    shop.sign_in_to_console(page, gateway)
    paths = {
        "overview": "",
        **{name: name for name in ("customers", "usage", "statements")},
        "call": f"usage/{metered}",
        "unknown-call": f"usage/{unknown}",
        "attention": "attention",
        "assign": f"attention/payments/{payment}",
        "missing-id": "customers/nobody",
        "missing-page": "nowhere",
        "customer": own,
    }
    yield from visit(page, "console", console, paths)
    submit(page, "[action$=sign-in-link] button")
    for form in page.locator(".adder summary").all():
        form.click()
    yield "console-customer-forms"
    page.goto(f"{console}{own}/edit")
    page.locator("[name=invite_code]").fill("0007")
    submit(page, "main button")
    yield "console-edit-refused"

    page.goto(shop.sign_in_link(gateway, customer.id))
    paths = {"overview": "", "usage": "usage", "call": f"usage/{metered}", "prices": "prices"}
    yield from visit(page, "portal", portal, paths | {"plan": "join?code=0042", "keys": "keys"})
    page.once("dialog", lambda dialog: dialog.accept())
    submit(page, "[action$=rotate] button")
    yield "portal-new-key"


def money_pages(page, gateway):
    console, portal = f"{gateway.admin_url}/console/", f"{gateway.url}/_paystile/"
    prepaid = gateway.customer(1, name=LONG_NAME, plan="pro", email="accounts.payable@logistics.example")
    purchase = {"credits": 22_000_000, "amount": 11_000_000, "reason": "Bank transfer"}
    gateway.admin("POST", f"/v1/customers/{prepaid.id}/grants", purchase)
    invoiced = gateway.customer(1, name="Sample Parking", credit_limit=5_000_000)
    own = f"customers/{invoiced.id}"
    gateway.admin("POST", f"/v1/{own}/charges", {"credits": 1_234_567, "reference": "job-1"})
    gateway.admin(
        "POST", f"/v1/{own}/repayments", {"credits": 900_000, "amount": 450_000, "reference": shop.SCRIPT}
    )
    calls = [
        shop.call(gateway, customer.key).headers["X-Transaction-Id"] for customer in [prepaid, invoiced] * 3
    ]
    gateway.admin("POST", f"/v1/usage/{calls[0]}/refund", {"credits": 2})

    shop.sign_in_to_console(page, gateway)
    period = "?route=read-device&from=2020-01-01T09:30&to=2099-01-01T00:00"
    paths = {
        "overview": "",
        **{name: name for name in ("customers", "statements")},
        "usage": f"usage{period}",
        "refunded-call": f"usage/{calls[0]}",
        "call": f"usage/{calls[1]}",
        "refund-preview": f"usage/refund{period}",
    }
    yield from visit(page, "console", console, paths)
    submit(page, "main button")
    yield "console-refunded"
    page.goto(console + own)
    for form in page.locator(".adder summary").all():
        form.click()
    yield "console-customer-forms"
    page.goto(shop.sign_in_link(gateway, invoiced.id))
    yield from visit(page, "portal", portal, {"overview": "", "prices": "prices"})


def serious_violations(page):
    violations = Axe().run(page).response["violations"]
    serious = (found for found in violations if found["impact"] in ("serious", "critical"))
    return [f"{found['id']}: {node['html']}" for found in serious for node in found["nodes"]]


@pytest.mark.parametrize("language", ["en", "ko"])
@pytest.mark.parametrize("pages", [empty_pages, full_pages, money_pages])
def test_every_page_is_accessible_and_fits(start_gateway, open_browser, pages, language):
    page, faults = open_browser(language), []
    with shop.running(start_gateway, shop.BOOKS if pages is money_pages else "") as gateway:
        for name in pages(page, gateway):
            assert page.locator("html").get_attribute("lang") == language
            assert page.locator("body script").count() == 0
            for screen, width in WIDTHS.items():
                page.set_viewport_size({"width": width, "height": 600})
                if folder := os.environ.get("PAYSTILE_SCREENSHOTS"):
                    file = f"{folder}/{screen}-{language}-{pages.__name__}-{name}.png"
                    page.screenshot(path=file, full_page=True)
                if page.evaluate(SCROLLS_SIDEWAYS):
                    faults.append(f"{name} scrolls sideways on a {screen}")
            faults += [f"{name}: {violation}" for violation in serious_violations(page)]
    assert faults == []


def test_axe_sees_a_fault(open_browser):
    page = open_browser()
    page.set_content("<button></button>")
    assert "button-name: <button></button>" in serious_violations(page)
