"""Customers serve themselves, in Chromium and by mail through aiosmtpd. No test here uses the admin token."""

import subprocess
from urllib.parse import parse_qs, urlsplit

import pytest
import shop
import smtp
from conftest import PATIENCE_SECONDS
from playwright.sync_api import expect
from steps import balance, follow, press, title

SIGNUP = """
[signup]
credits = 9
credits_expire_after = "30d"

[brand]
name = "Example API"
"""


@pytest.fixture
def inbox(certificate):
    with smtp.running(ssl_context=certificate.context()) as inbox:
        yield inbox


@pytest.fixture
def gateway(deploy, inbox, certificate):
    mail = smtp.config(f"smtps://127.0.0.1:{inbox.port}", certificate.ca_file)
    with shop.running(deploy, mail + SIGNUP) as gateway:
        gateway.admin_token = None
        yield gateway


def read(inbox, reader, subject):
    mail = inbox.take()
    assert (mail.recipients, mail.message["Subject"], mail.over_tls) == ([reader], subject, True)
    return mail


def sign_up(page, gateway, inbox):
    page.goto(f"{gateway.url}/_paystile/pricing")
    expect(page.get_by_role("main")).to_contain_text("9 free credits")
    expect(page.get_by_role("row", name="read-device").get_by_role("cell").last).to_have_text("3")
    follow(page, "Sign up")
    page.get_by_label("Name").fill("Sample Kiosks")
    page.get_by_label("E-mail").fill("owner@example.com")
    press(page, "Sign up")
    expect(page.get_by_role("status")).to_contain_text("A link is on its way to owner@example.com")
    page.goto(read(inbox, "owner@example.com", "Confirm your address for Example API").link)
    press(page, "Create an account")
    expect(title(page)).to_have_text("Your account is ready")


def test_a_stranger_signs_up_runs_out_buys_a_pack_and_signs_in_again(open_browser, gateway, inbox):
    page = open_browser()
    sign_up(page, gateway, inbox)
    command = page.locator("pre").inner_text()
    key = page.get_by_label("Copy the key now").input_value()
    assert key in command
    assert command.endswith(f"'{gateway.url}/devices/example'")

    def paste():
        options = {"capture_output": True, "text": True, "timeout": PATIENCE_SECONDS}
        return subprocess.run(command, shell=True, check=True, **options).stdout.lower()

    for remaining in (6, 3, 0):
        response = paste()
        assert "x-credits-charged: 3\n" in response and f"x-credits-remaining: {remaining}\n" in response
    shop.wait_for_cluster(gateway, key, 402)
    assert paste().split()[1] == "402"

    empty = read(inbox, "owner@example.com", "Your Example API credits have run out")
    assert empty.link == f"{gateway.url}/_paystile/"
    page.goto(empty.link)
    expect(balance(page)).to_have_text("0")
    buy_link = urlsplit(page.get_by_role("link", name="10,000").get_attribute("href"))
    assert buy_link.path == "/small"
    [reference] = parse_qs(buy_link.query)["client_reference_id"]
    assert shop.pay(gateway, "cs_1", client_reference_id=reference) == "granted"
    receipt = read(inbox, "owner@example.com", "Example API has received your payment").message.get_content()
    assert "10.00 USD" in receipt and "10,000" in receipt
    assert "x-credits-remaining: 9997\n" in paste()

    press(page, "Sign out")
    expect(title(page)).to_have_text("Sign in to your account")
    page.get_by_label("E-mail").fill("owner@example.com")
    press(page, "Mail me a link")
    page.goto(read(inbox, "owner@example.com", "Sign in to Example API").link)
    press(page, "Sign in")
    expect(title(page)).to_have_text("Sample Kiosks")
    expect(balance(page)).to_have_text("9,997")


def test_an_owner_invites_a_developer_and_removes_them_with_their_key(open_browser, gateway, inbox):
    owner, developer = open_browser(java_script_enabled=False), open_browser(java_script_enabled=False)
    sign_up(owner, gateway, inbox)
    follow(owner, "Go to your account")
    follow(owner, "Team")
    owner.get_by_text("Invite a user").click()
    owner.get_by_label("E-mail").fill("developer@example.com")
    press(owner, "Send invitation")

    developer.goto(read(inbox, "developer@example.com", "You are invited to a team on Example API").link)
    press(developer, "Accept and sign in")
    expect(developer.get_by_role("navigation").get_by_role("link")).to_have_text(
        ["Overview", "Usage", "Prices", "Keys"]
    )
    follow(developer, "Keys")
    developer.get_by_text("New key").click()
    press(developer, "Create key")
    key = developer.get_by_label("Copy the key now").input_value()
    assert shop.call(gateway, key).status_code == 200
    follow(developer, "Edit")
    developer.locator("[name=cap]").fill("2")
    press(developer, "Save")
    expect(developer.get_by_role("cell", name="0 / 2")).to_be_visible()
    shop.assert_cap_reached(gateway, key)

    owner.get_by_role("row", name="developer@example.com").get_by_role("link", name="Remove").click()
    owner.get_by_label("Also revoke the keys").check()
    press(owner, "Remove")
    expect(owner.get_by_role("status")).to_have_text("developer@example.com was removed from the team.")
    developer.reload()
    expect(title(developer)).to_have_text("Sign in to your account")
    shop.assert_revoked(gateway, key)
