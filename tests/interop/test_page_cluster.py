"""What the pages do only on two nodes behind an HTTPS proxy, with customer search in OpenSearch."""

import subprocess
from itertools import pairwise

import postgres
import pytest
import requests
import shop
from conftest import PATIENCE_SECONDS, wait_for
from playwright.sync_api import expect
from steps import follow, press, title
from test_page_looks import faults_of


@pytest.fixture(scope="module")
def gateway(start_cluster):
    with shop.running(start_cluster) as gateway:
        yield gateway


def metric(gateway, series):
    """Its sum over the nodes."""
    options = {"headers": {"Authorization": f"Bearer {gateway.admin_token}"}, "timeout": PATIENCE_SECONDS}
    text = "".join(requests.get(f"{node.admin_url}/metrics", **options).text for node in gateway.nodes)
    return sum(float(line.split()[-1]) for line in text.splitlines() if line.startswith(series))


def test_each_step_reaches_the_other_node_and_every_cookie_is_secure(open_browser, gateway):
    page, responses = open_browser(), []
    page.on("response", lambda response: responses.append(response))
    page.goto(f"{gateway.admin_url}/console/customers/new?lang=en")
    page.get_by_label("Token").fill(gateway.admin_token)
    press(page, "Sign in")
    page.get_by_label("Name", exact=True).fill("Sample Kiosks")
    press(page, "Create customer")
    press(page, "Sign-in link")
    nodes = [response.headers["x-node"] for response in responses if "/assets/" not in response.url]
    assert len(nodes) == 8 and all(one != following for one, following in pairwise(nodes))

    page.goto(page.get_by_label("Send this link").input_value())
    press(page, "Sign in")
    expect(title(page)).to_have_text("Sample Kiosks")
    secure = {cookie["name"]: cookie["secure"] for cookie in page.context.cookies()}
    assert {"paystile_console", "paystile_portal"} <= secure.keys() and all(secure.values())


def test_the_index_answers_the_search_box_and_the_list(open_browser, gateway):
    for name in ("Acme Dévices 서울", "Acme Parking"):
        gateway.customer(1, name=name)
    page = open_browser()
    shop.sign_in_to_console(page, gateway)
    searches = 'paystile_customer_searches_total{source="index"}'

    def a_filled_index():
        gateway.admin("GET", "/v1/customers?q=acme")
        return metric(gateway, searches) and not metric(gateway, "paystile_search_index_backlog")

    wait_for(a_filled_index)
    before = metric(gateway, searches)
    page.get_by_role("searchbox").fill("acme 서울")
    page.keyboard.press("Enter")
    expect(title(page)).to_have_text("Acme Dévices 서울")
    follow(page, "Customers")
    page.get_by_label("Name, e-mail or code").fill("devices")
    press(page, "Search")
    expect(page.locator("tbody td:first-child")).to_have_text(["Acme Dévices 서울"])
    assert metric(gateway, searches) == before + 2


@pytest.mark.parametrize("language, heading", [("en", "Unconfirmed charges"), ("ko", "확인되지 않은 차감")])
def test_unconfirmed_charges_are_shown_until_they_are_refunded(open_browser, gateway, language, heading):
    customer = gateway.customer(100)
    shop.call(gateway, customer.key)
    assert gateway.balance(customer) < 100
    # As another node marks a dead node's last charges.
    mark = "UPDATE usage SET reason = 'unconfirmed' WHERE seq = (SELECT max(seq) FROM usage)"
    subprocess.run([postgres.program("psql"), gateway.database, "--command", mark], check=True)

    page = open_browser()
    shop.sign_in_to_console(page, gateway)
    attention = f"{gateway.admin_url}/console/attention?lang={language}"
    page.goto(attention)
    expect(page.get_by_role("heading", name=heading)).to_be_visible()
    assert faults_of(page, language, "unconfirmed") == []
    page.locator("a[href*='usage/refund']").click()
    page.on("dialog", lambda dialog: dialog.accept())
    with page.expect_navigation():
        page.locator("main form[method=post] button").click()
    assert gateway.balance(customer) == 100
    page.goto(attention)
    expect(page.get_by_role("heading", name=heading)).to_have_count(0)
