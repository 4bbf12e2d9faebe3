"""What an operator and a customer do with the pages, in Chromium."""

import csv
from datetime import datetime, timedelta, timezone

import pytest
import shop
from playwright.sync_api import expect
from steps import balance, confirm, follow, press, title


@pytest.fixture(scope="module")
def gateway(start_gateway):
    with shop.running(start_gateway) as gateway:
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
        console.get_by_label(label).fill(value)
    console.get_by_label("Plan").select_option("Pro")
    code = console.get_by_label("Invite code")

    code.fill("42")
    assert code.evaluate("field => field.validity.patternMismatch")
    code.fill("0042")
    press(console, "Create customer")
    expect(code).to_have_attribute("aria-invalid", "true")
    expect(code).to_have_accessible_description("Another customer has this invite code. Choose another.")
    for label, value in {**typed, "Plan": "pro", "Invite code": "0042"}.items():
        expect(console.get_by_label(label)).to_have_value(value)

    code.fill("0043")
    press(console, "Create customer")
    expect(title(console)).to_have_text(typed["Name"])
    expect(balance(console)).to_have_text("10,070")


def test_make_a_customer_grant_call_find_the_call_and_refund_it(console, gateway):
    follow(console, "Customers")
    follow(console, "New customer")
    console.get_by_label("Name").fill("Sample Kiosks")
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
        follow(console, "Export CSV")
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
    expect(console.get_by_role("status")).to_have_text("The call was refunded.")
    expect(console.get_by_role("button", name="Refund")).to_have_count(0)
    follow(console, "Sample Kiosks")
    expect(balance(console)).to_have_text("100")


def test_an_invoiced_customer_repays_and_is_refunded_without_javascript(start_gateway, open_browser):
    page = open_browser(java_script_enabled=False)
    with shop.running(start_gateway, shop.BOOKS) as gateway:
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
        expect(page.get_by_role("cell", name="₩1,100")).to_be_visible()
        calls = [shop.call(gateway, customer.key).headers["X-Transaction-Id"] for _ in range(5)]

        page.reload()
        page.get_by_text("Record a repayment").click()
        page.get_by_label("Credits repaid").fill("13")
        page.locator("#repayment-amount").fill("500")
        page.get_by_label("Reference").fill("INV-1")
        press(page, "Record")
        expect(page.get_by_role("alert")).to_have_text("That is more than the customer owes.")
        page.get_by_label("Credits repaid").fill("12")
        press(page, "Record")
        expect(page.get_by_role("row", name="INV-1")).to_contain_text("₩500")

        page.goto(f"{gateway.admin_url}/console/usage/{calls[0]}")
        page.get_by_label("Credits").fill("2")
        press(page, "Refund")
        expect(page.get_by_role("main")).to_contain_text("2 of 3 refunded")

        follow(page, "Usage")
        now = datetime.now(timezone(timedelta(hours=9)))
        for label, minutes in [("From (Asia/Seoul)", -10), ("Before (Asia/Seoul)", 10)]:
            page.get_by_label(label).fill(f"{now + timedelta(minutes=minutes):%Y-%m-%dT%H:%M}")
        press(page, "Filter")
        follow(page, "Refund these calls…")
        expect(page.locator(".figure strong")).to_have_text(["4", "1", "12"])
        press(page, "Refund them all")
        expect(page.get_by_role("status")).to_have_text("The calls were refunded.")
        page.reload()
        assert gateway.balance(customer) == 2 + 12

        follow(page, "Statements")
        earned = page.get_by_role("group", name="Money").locator("tfoot td").nth(3)
        expect(earned).to_have_text("₩1,600")
        follow(page, "Last month")
        expect(earned).to_have_text("₩0")


def test_an_unknown_outcome_and_an_unmatched_payment_are_settled(console, gateway):
    customer = gateway.customer(100)
    shop.call_with_unknown_outcome(gateway, customer.key)
    shop.pay_as_nobody(gateway)
    follow(console, "Needs attention")
    expect(console.get_by_role("cell", name="10.00 USD")).to_be_visible()
    follow(console, "Assign")
    console.get_by_label("Customer id").fill(customer.id)
    press(console, "Assign")
    expect(console.get_by_text("Every payment has found its customer.")).to_be_visible()
    confirm(console, "It happened")
    expect(console.get_by_role("status")).to_have_text("The call was resolved.")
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
            "+ 3,000 per 1,000 of input",
            "+ 300 per 1,000 of cached_input",
            "+ 3,000 per 1,000 of cache_write",
            f"+ {output} per 1,000 of output",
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
    new_key = page.get_by_label("Copy this key now").input_value()
    assert new_key != customer.key
    assert [shop.call(gateway, key).status_code for key in (customer.key, new_key)] == [200, 200]

    oldest = page.get_by_role("row").last
    page.once("dialog", lambda dialog: dialog.accept())
    oldest.get_by_role("button", name="Revoke").click()
    expect(page.get_by_role("status")).to_have_text("The key was revoked.")
    assert [shop.call(gateway, key).status_code for key in (customer.key, new_key)] == [401, 200]


def test_the_language_follows_the_browser_until_it_is_switched(open_browser, gateway):
    page = open_browser("ko-KR")
    shop.sign_in_to_console(page, gateway)
    expect(page.locator("html")).to_have_attribute("lang", "ko")
    follow(page, "English")
    follow(page, "Customers")
    expect(title(page)).to_have_text("Customers")
