"""What an operator and a customer do with the pages, in Chromium."""

import csv
import re
from datetime import datetime, timedelta, timezone

import pytest
import shop
from playwright.sync_api import expect
from steps import balance, confirm, follow, press, title

IMAGE_URL = "https://127.0.0.1/fleet.svg"
ILLUSTRATED_PLAN = f'[plans.illustrated]\npage = "![A fleet]({IMAGE_URL})"\n'


@pytest.fixture(scope="module")
def gateway(deploy):
    with shop.running(deploy, ILLUSTRATED_PLAN) as gateway:
        yield gateway


@pytest.fixture
def console(open_browser, gateway):
    page = open_browser()
    shop.sign_in_to_console(page, gateway)
    return page


def test_a_taken_code_shows_beside_its_field_and_the_form_keeps_what_was_typed(console, gateway):
    gateway.customer(1, invite_code="0042")
    follow(console, "Customers")
    follow(console, "New customer")
    typed = {"Name": f"한빛 {shop.SCRIPT}", "E-mail": "ops@hanbit.example", "Opening credits": "70"}
    for label, value in typed.items():
        console.get_by_label(label, exact=True).fill(value)
    console.get_by_label("Plan").select_option("Pro")
    code = console.get_by_label("Invite code")

    code.fill("42")
    assert code.evaluate("field => field.validity.patternMismatch")
    code.fill("0042")
    press(console, "Create customer")
    expect(code).to_have_attribute("aria-invalid", "true")
    expect(code).to_have_accessible_description("Another customer has this invite code. Choose another.")
    for label, value in {**typed, "Plan": "pro", "Invite code": "0042"}.items():
        expect(console.get_by_label(label, exact=True)).to_have_value(value)

    code.fill("0043")
    press(console, "Create customer")
    expect(title(console)).to_have_text(typed["Name"])
    expect(balance(console)).to_have_text("10,070")


def test_make_a_customer_grant_call_find_the_call_and_refund_it(console, gateway):
    follow(console, "Customers")
    follow(console, "New customer")
    console.get_by_label("Name", exact=True).fill("Sample Kiosks")
    press(console, "Create customer")
    expect(balance(console)).to_have_text("0")

    console.get_by_text("Grant credits").click()
    console.get_by_role("spinbutton", name="Credits").fill("100")
    press(console, "Grant")
    expect(balance(console)).to_have_text("100")

    console.get_by_text("New key").click()
    press(console, "Create key")
    press(console, "Copy")
    expect(console.get_by_role("button", name="Copied")).to_be_visible()
    key = console.evaluate("navigator.clipboard.readText()")
    receipt = shop.call(gateway, key).headers
    assert receipt["X-Credits-Remaining"] == "97"
    assert shop.call(gateway, key, "/devices/failing").status_code == 500

    follow(console, "All calls")
    expect(title(console)).to_have_text("Usage")
    calls = console.locator("tbody tr")
    expect(calls).to_have_count(2)
    console.get_by_label("Outcome").select_option("Served")
    press(console, "Filter")
    expect(calls).to_have_count(1)
    with console.expect_download() as download:
        press(console, "Export CSV")
    exported = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert [row["id"] for row in exported] == [receipt["X-Transaction-Id"]]

    console.get_by_text("More filters").click()
    console.get_by_label("Status").fill("2xx")
    press(console, "Filter")
    console.wait_for_url("**status=2xx*")
    expect(console.get_by_label("Status")).to_be_visible()

    calls.get_by_role("link").first.click()
    expect(console.get_by_role("main")).to_contain_text("Why was this call charged?")
    confirm(console, "Refund")
    expect(console.get_by_role("status")).to_have_text("Credits refunded for GET /devices/boiler-3: 3.")
    expect(console.get_by_role("button", name="Refund")).to_have_count(0)
    follow(console, "Sample Kiosks")
    expect(balance(console)).to_have_text("100")


def test_an_invoiced_customer_repays_and_is_refunded_without_javascript(deploy, open_browser):
    page = open_browser(java_script_enabled=False)
    with shop.running(deploy, shop.BOOKS) as gateway:
        customer = gateway.customer(1, name="Sample Parking")
        shop.sign_in_to_console(page, gateway)
        follow(page, "Customers")
        follow(page, "Sample Parking")
        follow(page, "Edit", within=".heading")
        page.get_by_label("Credit limit").fill("100")
        press(page, "Save")
        page.get_by_text("Grant credits").click()
        page.get_by_role("spinbutton", name="Credits").fill("2")
        page.get_by_label("Amount paid (KRW)").fill("1,100")
        press(page, "Grant")
        expect(page.get_by_role("cell", name="₩1,100", exact=True)).to_be_visible()
        calls = [shop.call(gateway, customer.key).headers["X-Transaction-Id"] for _ in range(5)]

        page.reload()
        page.get_by_text("Record a repayment").click()
        page.get_by_label("Credits repaid").fill("13")
        page.locator("#repayment-amount").fill("500")
        page.get_by_label("Reference").fill("INV-1")
        press(page, "Record")
        expect(page.get_by_role("alert")).to_contain_text("That is more than the customer owes.")
        page.get_by_label("Credits repaid").fill("12")
        press(page, "Record")
        expect(page.get_by_role("group", name="Repayments").get_by_role("row", name="INV-1")).to_contain_text(
            "₩500"
        )

        page.goto(f"{gateway.admin_url}/console/usage/{calls[0]}")
        page.get_by_label("Credits").fill("2")
        press(page, "Refund")
        press(page, "Yes, go ahead")
        expect(page.get_by_role("main")).to_contain_text("2 of 3 refunded")

        follow(page, "Usage")
        now = datetime.now(timezone(timedelta(hours=9)))
        for label, minutes in [("From (Asia/Seoul)", -10), ("Before (Asia/Seoul)", 10)]:
            page.get_by_label(label).fill(f"{now + timedelta(minutes=minutes):%Y-%m-%dT%H:%M}")
        press(page, "Filter")
        press(page, "Refund these calls…")
        expect(page.locator(".figure strong")).to_have_text(["4", "1", "12"])
        press(page, "Refund them all")
        expect(page.get_by_role("status")).to_have_text(
            "The calls were refunded. Calls: 4. Customers: 1. Credits: 12."
        )
        page.reload()
        assert gateway.balance(customer) == 2 + 12

        follow(page, "Statements")
        earned = page.get_by_role("group", name="Money").locator("tfoot td").nth(3)
        expect(earned).to_have_text("₩1,600")
        follow(page, "Last month")
        expect(earned).to_have_text("₩0")


def test_an_unknown_outcome_and_an_unmatched_payment_are_settled(console, gateway):
    customer = gateway.customer(100, name="Sample Lockers")
    shop.call_with_unknown_outcome(gateway, customer.key)
    shop.pay_as_nobody(gateway)
    follow(console, re.compile("^Needs attention [1-9]"))
    expect(console.get_by_role("cell", name="10.00 USD")).to_be_visible()
    follow(console, "Assign")
    console.get_by_label("Customer", exact=True).fill("Sample Lockers")
    press(console, "Assign")
    expect(console.get_by_role("status")).to_contain_text("was assigned to “Sample Lockers”")
    follow(console, re.compile("^Needs attention"))
    expect(console.get_by_text("Every payment has found its customer.")).to_be_visible()
    confirm(console, "It happened")
    expect(console.get_by_role("status")).to_contain_text("was settled as one that happened")
    assert gateway.balance(customer) == 100 + 10000 - 5


def test_a_code_opens_its_plan_and_nothing_personal(open_browser, gateway):
    gateway.customer(1, name="Sample Parking", plan="pro", invite_code="0777")
    page = open_browser()
    page.goto(f"{gateway.url}/_paystile/")
    follow(page, "I have an invite code")
    page.get_by_label("Invite code").fill("0778")
    press(page, "See the plan")
    expect(page.get_by_role("alert")).to_contain_text("No plan has this code")

    page.get_by_label("Invite code").fill("0777")
    press(page, "See the plan")
    expect(title(page)).to_have_text("Pro")
    expect(page.get_by_role("heading", name="For fleets")).to_be_visible()
    expect(page.get_by_role("row", name="command").get_by_role("cell").last).to_have_text("4")
    assert "Sample Parking" not in page.content()


def test_a_sign_in_link_works_once(console, open_browser, gateway):
    customer = gateway.customer(250, name="Sample Farms")
    console.goto(f"{gateway.admin_url}/console/customers/{customer.id}")
    press(console, "Sign-in link")
    link = console.get_by_label("Send this link").input_value()

    first, second = open_browser(), open_browser()
    second.goto(link)
    first.goto(link)
    press(first, "Sign in")
    expect(title(first)).to_have_text("Sample Farms")
    expect(balance(first)).to_have_text("250")
    press(second, "Sign in")
    expect(second.get_by_role("alert")).to_contain_text("has been used")
    second.goto(f"{gateway.url}/_paystile/")
    expect(title(second)).to_have_text("Sign in to your account")


@pytest.mark.parametrize(("plan", "output"), [("default", "15,000"), ("pro", "12,000")])
def test_the_price_list_shows_a_models_condition_and_each_rate(open_browser, gateway, plan, output):
    page = open_browser()
    shop.sign_in_to_portal(page, gateway, gateway.customer(100, plan=plan).id)
    follow(page, "Prices")
    _, request, price = page.get_by_role("row", name="ask-large").get_by_role("cell").all()
    expect(request.locator("code")).to_have_text(["POST /v1/responses", "/model = large | large-*"])
    expect(price.locator("p")).to_have_text(
        [
            "+ 3,000 per 1,000 of input tokens",
            "+ 300 per 1,000 of cached input tokens",
            "+ 3,000 per 1,000 of cache write tokens",
            f"+ {output} per 1,000 of output tokens",
            "at most 2,000,000",
            "2,000,000 if the response has no counts",
            "needs a balance of 1,000",
        ]
    )


def test_a_customer_rotates_a_key_and_revokes_the_old_one(open_browser, gateway):
    customer = gateway.customer(100)
    page = open_browser()
    page.goto(f"{gateway.url}/_paystile/")
    page.get_by_label("API key").fill(customer.key)
    press(page, "Sign in")
    follow(page, "Keys")

    page.once("dialog", lambda dialog: dialog.dismiss())
    press(page, "Revoke")
    confirm(page, "Rotate")
    new_key = page.get_by_label("Copy the key now").input_value()
    assert new_key != customer.key
    assert [shop.call(gateway, key).status_code for key in (customer.key, new_key)] == [200, 200]

    oldest = page.get_by_role("row").last
    page.once("dialog", lambda dialog: dialog.accept())
    oldest.get_by_role("button", name="Revoke").click()
    expect(page.get_by_role("status")).to_have_text(
        re.compile(f"The key “{customer.key[:8]}.*” was revoked.")
    )
    shop.assert_revoked(gateway, customer.key)
    assert shop.call(gateway, new_key).status_code == 200


def test_the_language_follows_the_browser_until_it_is_switched(open_browser, gateway):
    page = open_browser("ko-KR")
    shop.sign_in_to_console(page, gateway)
    expect(page.locator("html")).to_have_attribute("lang", "ko")
    follow(page, "English")
    follow(page, "Customers")
    expect(title(page)).to_have_text("Customers")


@pytest.mark.parametrize("area", ["console", "portal"])
def test_a_new_key_survives_a_reload_and_another_language_but_not_leaving_its_page(console, gateway, area):
    page, customer = console, gateway.customer(1)
    if area == "console":
        page.goto(f"{gateway.admin_url}/console/customers/{customer.id}")
    else:
        shop.sign_in_to_portal(page, gateway, customer.id)
        follow(page, "Keys")
    page.get_by_text("New key").click()
    press(page, "Create key")
    secret, heading = page.locator("#secret"), title(page).inner_text()
    key = secret.input_value()

    assert page.reload().status == 200
    expect(secret).to_have_value(key)
    follow(page, "한국어")
    expect(page.locator("html")).to_have_attribute("lang", "ko")
    expect(secret).to_have_value(key)
    follow(page, "English")
    follow(page, "Usage", within="nav")
    for _ in range(3):
        assert page.go_back().status == 200
        assert key not in page.content()
    page.goto(page.url.partition("?")[0] + "?lang=en")
    expect(title(page)).to_have_text(heading)
    assert len(gateway.admin("GET", f"/v1/customers/{customer.id}/keys")["items"]) == 2
    assert shop.call(gateway, key).status_code == 402


def test_a_refusal_far_down_the_page_has_the_focus_and_its_page_can_be_opened_again(console, gateway):
    address = f"{gateway.admin_url}/console/customers/{gateway.customer(1).id}"
    console.set_viewport_size({"width": 375, "height": 600})
    console.goto(address)
    console.get_by_text("New key").click()
    last_day = console.locator("#key-expires_at")
    last_day.fill("2020-01-31")
    press(console, "Create key")

    expect(last_day).to_be_focused()
    expect(last_day).to_have_value("2020-01-31")
    expect(last_day).to_have_accessible_description(re.compile("^Last day"))
    expect(console.get_by_role("alert")).to_be_in_viewport()
    assert (console.reload().status, console.url) == (200, address)
    assert (console.go_back().status, console.url) == (200, address)


def test_a_period_that_ends_before_it_starts_has_the_focus(console):
    follow(console, "Usage")
    console.get_by_label("From (UTC)").fill("2030-01-02T00:00")
    console.get_by_label("Before (UTC)").fill("2030-01-01T00:00")
    press(console, "Filter")
    expect(console.get_by_label("From (UTC)")).to_be_focused()
    expect(console.get_by_role("alert")).to_contain_text("From (UTC)")


def test_a_wide_tables_buttons_are_in_view_at_900_pixels(console, gateway):
    customer = gateway.customer(1)
    limits = {"cap": 5_000_000, "cap_every": "month", "expires_at": "2099-01-01T12:00:00Z"}
    routes = ["read-device", "command", "summarise"]
    gateway.admin("POST", f"/v1/customers/{customer.id}/keys", {"name": "W" * 60, "routes": routes, **limits})
    console.set_viewport_size({"width": 900, "height": 3000})
    console.goto(f"{gateway.admin_url}/console/customers/{customer.id}")
    buttons = console.locator("td.actions").locator("button, .button")
    expect(buttons).to_have_text(["Take back…", *["Edit", "Rotate", "Revoke"] * 2])
    for button in buttons.all():
        expect(button).to_be_in_viewport(ratio=0.99)


def test_a_balance_of_12_digits_stays_on_one_line_at_320_pixels(console, gateway):
    one_line_in_its_box = """(figure) => {
        const [line, ...more] = figure.getClientRects();
        return more.length === 0 && line.right <= figure.parentElement.getBoundingClientRect().right;
    }"""
    customer = gateway.customer(999_999_999_999)
    console.set_viewport_size({"width": 320, "height": 600})
    shop.sign_in_to_portal(console, gateway, customer.id)
    for address in (console.url, f"{gateway.admin_url}/console/customers/{customer.id}"):
        console.goto(address)
        expect(balance(console)).to_have_text("999,999,999,999")
        assert balance(console).evaluate(one_line_in_its_box)
        assert console.evaluate("document.documentElement.scrollWidth") == 320


def test_the_policy_lets_a_plans_page_show_an_image_from_another_site(open_browser, gateway):
    gateway.customer(1, plan="illustrated", invite_code="0555")
    page, image = open_browser(), '<svg xmlns="http://www.w3.org/2000/svg" width="90" height="30"/>'
    page.route(IMAGE_URL, lambda route: route.fulfill(body=image, content_type="image/svg+xml"))
    page.goto(f"{gateway.url}/_paystile/join?code=0555")
    expect(page.get_by_alt_text("A fleet")).to_have_js_property("naturalWidth", 90)


def test_revoke_asks_first_without_javascript(open_browser, gateway):
    page, customer = open_browser(java_script_enabled=False), gateway.customer(100)
    shop.sign_in_to_portal(page, gateway, customer.id)
    follow(page, "Keys")
    press(page, "Revoke")
    expect(page.get_by_role("alert")).to_contain_text("at once and for good?")
    follow(page, "Cancel")
    expect(page.get_by_role("alert")).to_have_count(0)
    assert shop.call(gateway, customer.key).status_code == 200

    press(page, "Revoke")
    press(page, "Yes, go ahead")
    expect(page.get_by_role("status")).to_contain_text("was revoked")
    shop.assert_revoked(gateway, customer.key)
