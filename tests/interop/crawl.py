"""Finds the pages and forms of a site by following its links, and fills in and sends any form."""

from dataclasses import dataclass
from itertools import count
from urllib.parse import parse_qs, urlsplit

import routes

READ_PAGE = """([address, html]) => {
    const page = new DOMParser().parseFromString(html, "text/html");
    const all = (selector) => [...page.querySelectorAll(selector)];
    const url = (target) => new URL(target ?? "", address).href;
    const query = (form) => new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    return {
        links: [
            ...all("a[href]:not([lang])").map((link) => url(link.getAttribute("href"))),
            ...all("[formaction]").map((button) => `${url(button.getAttribute("formaction"))}?${query(button.form)}`),
        ],
        forms: all("form[method=post]").map((form) => [
            url(form.getAttribute("action")),
            form.querySelector("button").textContent,
        ]),
    };
}"""
COPY_PAGE = """() => {
    for (const input of document.querySelectorAll("input")) {
        input.setAttribute("value", input.value);
        input.toggleAttribute("checked", input.checked);
    }
    for (const option of document.querySelectorAll("option")) option.toggleAttribute("selected", option.selected);
    return document.body.innerHTML;
}"""
FILL = """(form, [known, byType]) => {
    for (const field of form.querySelectorAll("input[required], input[name=name], input[name=reason]")) {
        field.value = known[field.name] ?? byType[field.type];
    }
}"""
FIELDS = "input:not([type=hidden]), select"
SERIAL = count(1)
SIGN_OUT = {"/console/sign-out", "/_paystile/sign-out"}
# These take away what other forms need.
LAST = ["/revoke", "/remove", "usage/refund", "/suspend", "/erase"]


@dataclass(frozen=True)
class Form:
    page: str
    action: str
    button: str

    @property
    def route(self):
        return routes.of(self.action)

    def on(self, page):
        # The action of a bulk refund ends in the time at which its page was opened.
        forms = page.locator(f"form[method=post][action^='{urlsplit(self.action).path}']")
        return forms.filter(has=page.locator(f"button:text-is('{self.button}')")).first

    def open(self, page):
        """Returns None if its page no longer has it."""
        page.goto(self.page)
        return self.on(page) if self.on(page).count() else None


def explore(page, starts):
    """Returns the HTML of each page that `starts` lead to, and every place that has each kind of POST form."""
    area = "/".join(starts[0].split("/")[:4]) + "/"
    language = page.evaluate("navigator.language")
    addresses, seen, pages, forms = list(starts), set(), {}, {}
    for address in addresses:
        response = page.request.get(address, headers={"Accept-Language": language})
        assert response.ok, f"{address} is linked, and answers {response.status}"
        pages[response.url] = response.text()
        found = page.evaluate(READ_PAGE, [response.url, pages[response.url]])
        for form in (Form(address, *form) for form in found["forms"]):
            forms.setdefault((form.route, form.button), []).append(form)
        for link in found["links"]:
            parts = urlsplit(link)
            kind = (parts.path, *sorted(parse_qs(parts.query)))
            is_page = link.startswith(area) and not parts.path.endswith(".csv")
            if is_page and kind not in seen and link not in starts:
                seen.add(kind)
                addresses.append(link)
    return pages, forms


def in_harmless_order(kinds):
    return sorted(kinds, key=lambda kind: [kind[0].endswith(end) for end in reversed(LAST)])


def fill(form, known):
    """Fills the fields that it must, and names and reasons. `known` has the values that cannot be made up."""
    serial = next(SERIAL)
    by_type = {
        "text": f"시험 {serial}",
        "number": "1",
        "date": "2099-01-31",
        "email": f"p{serial}@example.com",
    }
    form.evaluate(FILL, [known, by_type])


def send(form):
    """Presses its button, and returns the response that the browser ends on. The page must accept dialogs."""
    with form.page.expect_navigation() as navigation:
        form.locator("button").first.dispatch_event("click")
    return navigation.value


def copy(page):
    return page.evaluate(COPY_PAGE)


def restore(page, copied):
    """Does what the back/forward cache does. Playwright turns that cache off."""
    page.evaluate("copied => { document.body.innerHTML = copied; }", copied)
