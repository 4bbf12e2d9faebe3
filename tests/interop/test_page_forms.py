"""Every form acts once and says so, however often it is sent. The forms are found by following links."""

import crawl
import full_shop
import pytest
import requests
import routes
import shop
from conftest import PATIENCE_SECONDS
from playwright.sync_api import expect
from steps import press, title

SENT_BEFORE = "This form had already been sent, so nothing more was done. The first time: "
SESSION_COOKIES = {"paystile_console", "paystile_portal"}
# For each effect, the words of which a true message has one. A form that only signs in has no message.
WORDS = {
    "breaker.switch": ["was forced open", "was closed"],
    "call.refund": ["Credits refunded"],
    "call.resolve": ["was settled"],
    "customer.change": ["were saved", "was suspended", "was reactivated"],
    "customer.create": ["was created"],
    "customer.erase": ["was erased"],
    "customer.sign_up": ["was created"],
    "delivery.resend": ["queued to be sent again"],
    "grant.create": ["Credits granted"],
    "grant.expire": ["Credits taken back"],
    "key.change": ["were saved"],
    "key.create": ["was created"],
    "key.revoke": ["was revoked"],
    "key.rotate": ["was replaced"],
    "mail": ["Check your mail", "was invited", "was assigned"],
    "operator.create": ["was created"],
    "operator.remove": ["was removed"],
    "payment.assign": ["was assigned"],
    "payment.dismiss": ["was dismissed"],
    "refund.create": ["The calls were refunded"],
    "repayment.create": ["was recorded"],
    "sign_in_link.create": ["was made"],
    "user.accept": [],
    "user.invite": ["was invited"],
    "user.remove": ["was removed"],
}


@pytest.fixture(scope="module")
def site(deploy):
    with full_shop.running(deploy) as site:
        yield site


def effects(site):
    """Every row of the audit log and every mail, by id."""
    rows = site.gateway.admin("GET", "/v1/audit?limit=1000")["items"]
    mails = {mail.message["Message-ID"]: "mail" for mail in site.mails()}
    return {row["id"]: row["action"] for row in rows} | mails


def click_in_vain(form):
    """The first half of a double click: the server acts, but its answer never reaches the browser."""
    page, answers = form.page, []

    def forward(route):
        request = route.request
        cookies = {cookie["name"]: cookie["value"] for cookie in page.context.cookies(request.url)}
        options = {"headers": request.headers, "allow_redirects": False, "timeout": PATIENCE_SECONDS}
        answers.append(requests.post(request.url, request.post_data_buffer, cookies=cookies, **options))
        # On 204 a browser gives up the navigation, and stays on its page.
        route.fulfill(status=204)

    page.route("**/*", forward, times=1)
    with page.expect_event("requestfailed", lambda request: request.method == "POST"):
        form.locator("button").dispatch_event("click")
    [answer] = answers
    assert answer.status_code == 303, answer.text
    return answer


def outcome(page):
    return {
        "notice": "".join(page.locator("[role=status] p").all_inner_texts()),
        "secret": [field.input_value() for field in page.locator("#secret").all()],
        "is_signed_in": page.get_by_role("button", name="Sign out").count() > 0,
    }


def acts_once(page, site, form):
    """Returns False if the form is gone from this place, or is refused there."""
    if not (fields := form.open(page)):
        return False
    crawl.fill(
        fields, site.known_values | ({"email": "first@example.com"} if "sign-in" in form.route else {})
    )
    filled, before = crawl.copy(page), effects(site)

    first = click_in_vain(fields)
    once = effects(site)
    done = [action for id, action in once.items() if id not in before]
    if not crawl.send(fields).ok:
        expect(page.get_by_role("alert")).to_be_visible()
        assert effects(site) == before, f"{form} was refused, and yet acted"
        return False
    twice = outcome(page)
    assert effects(site) == once, f"{form} acted again on a double click"

    page.go_back()
    expect(title(page)).to_be_visible()
    crawl.restore(page, filled)
    assert crawl.send(form.on(page)).ok, form
    assert effects(site) == once, f"{form} acted again after Back"
    assert outcome(page) == twice, form

    # Signing in is the one thing that may be done again, and it leaves no row.
    is_sign_in = SESSION_COOKIES & set(first.cookies.keys()) and twice["is_signed_in"]
    assert done or is_sign_in, f"{form} did nothing"
    assert len(done) == len(set(done)), f"{form} did {done}"
    told = [WORDS[action] for action in done if WORDS[action]]
    assert twice["notice"].startswith(SENT_BEFORE) if told else not twice["notice"], (form, twice)
    for phrases in told:
        assert any(phrase in twice["notice"] for phrase in phrases), f"{form} did {done}, and says {twice}"
    return True


def test_every_form_acts_once_on_a_double_click_and_after_back(open_browser, site):
    page, sent = open_browser(), set()
    page.on("dialog", lambda dialog: dialog.accept())
    for starts in site.visits(page):
        _, forms = crawl.explore(page, starts)
        for route, button in crawl.in_harmless_order(forms):
            if route not in crawl.SIGN_OUT:
                places = forms[route, button]
                assert any(acts_once(page, site, form) for form in places), f"nowhere accepted: {places}"
                sent.add(route)
    assert sent == routes.forms() - crawl.SIGN_OUT


@pytest.mark.parametrize("route", sorted(crawl.SIGN_OUT))
def test_signing_out_twice_and_after_back_ends_on_the_sign_in_page(open_browser, site, route):
    page = open_browser()
    if route.startswith("/console/"):
        shop.sign_in_to_console(page, site.gateway)
    else:
        shop.sign_in_to_portal(page, site.gateway, site.gateway.customer(1).id)
    signed_in, cookies, home = crawl.copy(page), page.context.cookies(), page.url

    click_in_vain(page.locator(f"form[action='{route}']"))
    press(page, "Sign out")
    expect(title(page)).to_contain_text("Sign in")
    page.go_back()
    crawl.restore(page, signed_in)
    press(page, "Sign out")
    expect(title(page)).to_contain_text("Sign in")

    page.context.add_cookies(cookies)
    page.goto(home)
    expect(title(page)).to_contain_text("Sign in")
