"""What a person does and looks at on a page."""


def follow(page, name, within="body"):
    page.locator(within).get_by_role("link", name=name, exact=True).click()
    page.wait_for_load_state()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()
    page.wait_for_load_state()


def confirm(page, name):
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, name)


def title(page):
    return page.get_by_role("heading", level=1)


def balance(page):
    return page.locator(".figure", has_text="Balance").locator("strong")
