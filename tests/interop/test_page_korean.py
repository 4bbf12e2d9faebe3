"""No Korean page has untranslated text, whatever goes wrong on it. The pages are found by following links."""

import re

import crawl
import full_shop
import pytest
import routes
import shop

# Korean writes these in Latin letters too.
LOANS = ["API", "CSV", "ID", "ms", "Paystile", "Stripe"]
# A reader has to type these as they are.
LITERALS = ["5xx", "auto", "root", "PAYSTILE_ADMIN_TOKEN", "paystile.token"]
CONFIG = [
    *["read-device", "command", "summarise", "ask-large", "devices", "spare"],
    *["prompt tokens", "completion tokens"],
    *["Pro", "For fleets", "Welcome to", "Cheaper commands", "Credits every month"],
    *["Asia/Seoul", "KST", "KRW", "USD"],
]
# Addresses, requests, ids and the prefixes of keys.
DATA = [r"[\w.]+@[a-z.]+", r"(?:GET|POST) /\S*", r"[0-9a-f-]{36}", r"[a-z]+_[0-9a-f]{8,}", r"psk_\w+"]
WORDS = "|".join(map(re.escape, LOANS + LITERALS + CONFIG))
ALLOWED = re.compile(rf"(?<![A-Za-z])(?:{'|'.join(DATA)}|{WORDS})(?![A-Za-z])", re.ASCII)

TEXTS = """(html) => {
    const page = new DOMParser().parseFromString(html, "text/html");
    const texts = [], nodes = page.createTreeWalker(page, NodeFilter.SHOW_TEXT);
    while (nodes.nextNode()) {
        const { data, parentElement } = nodes.currentNode;
        if (!parentElement.closest("code, a[lang=en]")) texts.push(data);
    }
    for (const name of ["title", "placeholder", "alt", "aria-label", "data-confirm", "data-copied"]) {
        for (const element of page.querySelectorAll(`[${name}]`)) {
            // A clipped identifier is repeated in its title.
            const text = element.getAttribute(name);
            if (!element.querySelector("code")?.textContent.includes(text)) texts.push(text);
        }
    }
    return texts;
}"""
# No field takes it. The browser's own checks are turned off, so that the server has to say so.
SPOIL = """(field) => {
    const wrong = "가".repeat(1100);
    field.form.noValidate = true;
    if (field.type === "checkbox") field.checked = true;
    else if (field.options) field.add(new Option("", wrong));
    else field.type = "text";
    field.value = wrong;
}"""


@pytest.fixture
def page(open_browser):
    page = open_browser("ko-KR")
    page.on("dialog", lambda dialog: dialog.accept())
    return page


@pytest.fixture
def site(start_single):
    with full_shop.running(start_single) as site:
        yield site


def untranslated(page, html):
    assert '<html lang="ko">' in html, html
    return {text for text in page.evaluate(TEXTS, html) if re.search("[A-Za-z]", ALLOWED.sub("", text))}


def assert_translated(page, tour):
    """`tour` yields each page's address and HTML."""
    found = {text: routes.of(url) for url, html in tour for text in untranslated(page, html)}
    assert not found, "\n".join(f"{route}: {text}" for text, route in found.items())


def shown(response, status=None):
    assert status in (None, response.status), response.url
    return response.url, response.text()


def spoiled(form):
    """Sends it once for each field, with that field wrong. Yields the field's name and the response."""
    page, filled = form.page, crawl.copy(form.page)
    names = form.locator(crawl.FIELDS).evaluate_all("fields => fields.map((field) => field.name)")
    # Any value ticks one of these, so they cannot be wrong.
    for name in sorted(set(names) - {"can_manage", "revoke_keys"}):
        crawl.restore(page, filled)
        form.locator(f"[name={name}]").first.evaluate(SPOIL)
        yield name, crawl.send(form)


def refusals_and_results(page, site, places):
    """Sends a form with each field wrong, then rightly, and then from a tab that is now out of date."""
    form = next((form for form in places if form.open(page)), None)
    assert form, f"gone from everywhere: {places}"
    crawl.fill(fields := form.on(page), site.known_values)
    filled = crawl.copy(page)
    for name, response in spoiled(fields):
        assert not response.ok, f"{form} took a wrong {name}"
        yield shown(response)
    for tab in (filled, filled.replace('name="form_id" value="', 'name="form_id" value="0')):
        crawl.restore(page, tab)
        yield shown(crawl.send(fields))


def test_every_page_filter_refusal_and_notice(page, site):
    seen, sent = set(), set()

    def tour():
        for starts in site.visits(page):
            pages, forms = crawl.explore(page, starts)
            yield from pages.items()
            for address in pages:
                if routes.of(address) not in seen:
                    seen.add(routes.of(address))
                    page.goto(address)
                    for filters in page.locator("main form:not([method=post])").all():
                        yield from (shown(response) for _, response in spoiled(filters))
            for route, button in crawl.in_harmless_order(forms):
                if route not in crawl.SIGN_OUT:
                    yield from refusals_and_results(page, site, forms[route, button])
                    sent.add(route)

    assert_translated(page, tour())
    assert (routes.pages() - seen, routes.forms() - crawl.SIGN_OUT - sent) == (set(), set())


def test_every_error_page(page, site):
    def visit(status, area, *paths):
        return (shown(page.goto(area + path), status) for path in paths)

    def tour():
        gateway, console, portal = site.gateway, site.console, site.portal
        yield from visit(404, portal, "nowhere", "join?code=9999")
        yield from visit(401, portal, "sign-in?ticket=pst_0")
        page.goto("about:blank")
        page.set_content(f"<form method=post action='{portal}sign-in'><button></button></form>")
        yield shown(crawl.send(page.locator("form")), 403)

        page.goto(site.link_for("invited@example.com"))
        crawl.send(page.locator("main form"))
        yield from visit(403, portal, "team")
        shop.sign_in_to_console(page, gateway)
        for area, home in [(console, "/console/"), (portal, "/_paystile/")]:
            with_ids = [route for route in routes.pages() if route.startswith(home) and "{id}" in route]
            yield from visit(404, area, *(route.removeprefix(home).format(id="0") for route in with_ids))
            yield from visit(405, area, "keys/0/revoke")
            yield from visit(400, area, "usage?cursor=0x", "usage?from=2030-01-02&to=2030-01-01")
            yield from visit(400, area, "usage.csv?status=0x", "usage?label.=0")
        yield from visit(404, console, "nowhere")
        yield from visit(400, console, "usage?customer=한빛")
        yield from visit(
            400, console, *(f"{path}?from=2030-01-02&to=2030-01-01" for path in ("audit", "statements"))
        )

        page.goto(f"{console}customers/{site.customer.id}")
        form, opened = page.locator("form[action$=sign-in-link]"), crawl.copy(page)
        of_another_account = opened.replace('name="form_account" value="', 'name="form_account" value="0')
        for tab, status in [(opened, 200), (opened, 200), (of_another_account, 409)]:
            crawl.restore(page, tab)
            yield shown(crawl.send(form), status)
        page.context.clear_cookies()
        yield shown(crawl.send(form), 401)
        viewer = gateway.admin("POST", "/v1/operators", {"name": "열람", "role": "viewer"})
        page.locator("[name=token]").fill(viewer["token"])
        yield shown(crawl.send(page.locator("main form")), 200)
        yield from visit(403, console, "staff", "audit", "customers/new")

    assert_translated(page, tour())


def test_english_is_noticed_wherever_it_is(page):
    html = """<html lang="ko"><title>one</title><p title="two" aria-label="three">API 키 four <code>five</code></p>
        <input placeholder="six" data-confirm="seven?"><p>key_cap_reached</p><p>Products</p><p>ID가 없습니다</p>"""
    expected = {"one", "two", "three", "API 키 four ", "six", "seven?", "key_cap_reached", "Products"}
    assert untranslated(page, html) == expected
