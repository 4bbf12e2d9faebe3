"""Every page, empty and full, passes axe and fits its screen, on a phone and a desktop, light and dark.

Name a folder in PAYSTILE_SCREENSHOTS to get a picture of each, in all four views and both languages.
"""

import os
from functools import partial
from itertools import product

import pytest
import routes
import shop
import smtp
from axe_playwright_python.sync_playwright import Axe
from conftest import wait_for

WIDTHS = {"desktop": 1280, "phone": 375}
SCROLLS_SIDEWAYS = """[...document.querySelectorAll("html, nav, .scroll")]
    .some((box) => box.scrollWidth > box.clientWidth)"""
RUN_AXE = """async (options) => (await axe.run(options)).violations
    .flatMap((rule) => rule.nodes.map((node) => `${rule.id}: ${node.html}`))"""
COLOUR_RULES = ["color-contrast", "link-in-text-block"]
LONG_NAME = "Sample International Refrigerated Logistics and Warehousing, 한빛 냉장 물류 주식회사 " + "W" * 40
LONG_ADDRESS = "accounts.payable.and.receivable." + "w" * 30 + "@refrigerated-logistics.example.com"
LOGO = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 90 30"><rect width="90" height="30"/></svg>'
SIGNUP = """
[signup]
plan = "pro"
credits = 1000
credits_expire_after = "30d"

[brand]
name = "Sample Refrigerated Logistics Devices API"
logo = "{logo}"
support_email = "help@example.com"
docs_url = "https://docs.example.com"
terms_url = "https://example.com/terms"
"""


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
    lists = ("customers", "usage", "payments", "attention", "statements", "audit", "staff")
    sections = {name: name for name in lists} | {"search": "search?q=nobody"}
    yield from visit(page, "console", console, {"overview": "", **sections, "new": "customers/new"})

    customer = gateway.admin("POST", "/v1/customers", {"name": "Sample Kiosks"})["id"]
    yield from visit(page, "console", console, {"customer": f"customers/{customer}"})
    shop.sign_in_to_portal(page, gateway, customer)
    yield from visit(page, "portal", portal, {"overview": "", "usage": "usage", "keys": "keys"})
    yield from visit(page, "portal", portal, {"search": "search?q=nothing", "missing-page": "nowhere"})


def full_pages(page, gateway):
    console, portal = f"{gateway.admin_url}/console/", f"{gateway.url}/_paystile/"
    other = gateway.customer(4, name=shop.SCRIPT, invite_code="0007")
    customer = gateway.customer(
        1_234_567, name=LONG_NAME, plan="pro", invite_code="0042", email="accounts.payable@logistics.example"
    )
    own = f"customers/{customer.id}"
    limited = {"name": shop.SCRIPT, "cap": 5000, "routes": ["read-device", "command"]}
    gateway.admin("POST", f"/v1/{own}/keys", limited | {"expires_at": "2099-01-01T00:00:00Z"})
    grant = gateway.admin("POST", f"/v1/{own}/grants", {"credits": 500, "reason": shop.SCRIPT})
    gateway.customer(1, name="Sample Kiosks")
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
        **{name: name for name in ("customers", "usage", "payments", "statements")},
        "search": "search?q=sample",
        "grant": f"grants/{grant['id']}",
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
    page.goto(f"{console}usage?customer=sample")
    yield "console-which-customer"

    shop.sign_in_to_portal(page, gateway, customer.id)
    paths = {"overview": "", "usage": "usage", "call": f"usage/{metered}", "prices": "prices"}
    yield from visit(page, "portal", portal, paths | {"plan": "join?code=0042", "keys": "keys"})
    page.once("dialog", lambda dialog: dialog.accept())
    submit(page, "[action$=rotate] button")
    yield "portal-new-key"
    # Without the script's question, the server asks its own.
    page.locator("[action$=revoke] [data-confirm]").first.evaluate("field => delete field.dataset.confirm")
    submit(page, "[action$=revoke] button")
    yield "portal-question"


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
    shop.sign_in_to_portal(page, gateway, invoiced.id)
    yield from visit(page, "portal", portal, {"overview": "", "prices": "prices"})


def people_pages(page, gateway, inbox):
    console, portal = f"{gateway.admin_url}/console/", f"{gateway.url}/_paystile/"
    yield from visit(page, "portal", portal, {"sign-in": "", "pricing": "pricing", "signup": "signup"})
    assert page.locator("header img").evaluate("logo => logo.naturalWidth") > 0
    page.locator("[name=name]").fill(LONG_NAME)
    for name, address in [("signup-refused", "two..dots@example.com"), ("mailed", LONG_ADDRESS)]:
        page.locator("[name=email]").fill(address)
        submit(page, "main button")
        yield f"portal-{name}"
    page.goto(link := inbox.take().link)
    yield "portal-confirm"
    submit(page, "main button")
    yield "portal-welcome"
    page.goto(link)
    yield "portal-spent-link"

    page.goto(portal + "team")
    page.locator(".adder summary").click()
    page.locator("[name=email]").fill("developer@example.com")
    submit(page, ".adder button")
    page.locator(".adder summary").click()
    yield "portal-team"
    page.goto(inbox.take().link)
    yield "portal-invitation"
    [customer] = gateway.admin("GET", "/v1/customers")["items"]
    own = f"customers/{customer['id']}"
    [key], [_, owner] = (gateway.admin("GET", f"/v1/{own}/{part}")["items"] for part in ("keys", "users"))
    forms = {"edit-key": f"keys/{key['id']}/edit", "remove-user": f"users/{owner['id']}/remove"}
    yield from visit(page, "portal", portal, forms)
    submit(page, "main button")
    yield "portal-last-owner"

    inbox.refuse = lambda _: f"550 No mailbox {LONG_ADDRESS} {shop.SCRIPT}"
    gateway.admin("POST", f"/v1/{own}/users", {"email": "gone@example.com"})
    wait_for(lambda: gateway.admin("GET", "/v1/mail-deliveries?status=failed")["items"])
    shop.sign_in_to_console(page, gateway)
    page.goto(console + "staff")
    page.locator(".adder summary").click()
    page.locator("[name=name]").fill(f"Support desk {shop.SCRIPT} {'W' * 40}")
    submit(page, ".adder button")
    yield "console-new-operator"
    paths = {"attention": "attention", "audit": "audit", "customer": own, **forms, "erase": f"{own}/erase"}
    yield from visit(page, "console", console, paths)
    submit(page, "main button")
    yield "console-erased"


def violations(page, rules=None):
    """`rules` are all of axe's by default."""
    if not page.evaluate("'axe' in window"):
        page.evaluate(Axe().axe_script)
    return page.evaluate(RUN_AXE, {"resultTypes": ["violations"]} | ({"runOnly": rules} if rules else {}))


def faults_of(page, language, name):
    assert page.locator("html").get_attribute("lang") == language
    assert page.locator("body script").count() == 0
    faults = []
    for (screen, width), scheme in product(WIDTHS.items(), ["light", "dark"]):
        page.set_viewport_size({"width": width, "height": 600})
        page.emulate_media(color_scheme=scheme)
        view = f"{screen}-{scheme}-{language}-{name}"
        if folder := os.environ.get("PAYSTILE_SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{view}.png", full_page=True)
        if page.evaluate(SCROLLS_SIDEWAYS):
            faults.append(f"{view} scrolls sideways")
        # Dark mode changes only colours, and Korean only words, so neither needs the whole of axe again.
        if language == "en":
            faults += [f"{view}: {found}" for found in violations(page, scheme == "dark" and COLOUR_RULES)]
        elif (screen, scheme) == ("phone", "dark"):
            faults += [f"{view}: {found}" for found in violations(page)]
    return faults


@pytest.mark.parametrize("language", ["en", "ko"])
def test_every_page_is_accessible_and_fits(start_gateway, start_single, open_browser, tmp_path, language):
    logo, faults, seen = tmp_path / "logo.svg", [], set()
    logo.write_text(LOGO)
    with smtp.running() as inbox:
        people = smtp.config(f"smtp://127.0.0.1:{inbox.port}") + SIGNUP.format(logo=logo)
        tours = {
            "empty": (empty_pages, start_gateway, ""),
            "full": (full_pages, start_gateway, ""),
            "money": (money_pages, start_gateway, shop.BOOKS),
            "people": (partial(people_pages, inbox=inbox), start_single, people),
        }
        for tour, (pages, start, settings) in tours.items():
            page = open_browser(language)
            with shop.running(start, settings) as gateway:
                for name in pages(page, gateway):
                    faults += faults_of(page, language, f"{tour}-{name}")
                    seen.add(routes.of(page.url))
    assert faults == []
    assert routes.pages() - seen == set(), "add these pages to a tour"


def test_axe_sees_a_fault(open_browser):
    page = open_browser()
    page.set_content('<button></button><p style="color: #eee">Faint</p>')
    assert "button-name: <button></button>" in violations(page)
    assert violations(page, COLOUR_RULES) == ['color-contrast: <p style="color: #eee">Faint</p>']
