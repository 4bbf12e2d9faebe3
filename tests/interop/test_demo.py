"""The demo's curl lines and links work as printed."""

import re
import subprocess
from itertools import groupby

import pytest
from playwright.sync_api import expect


@pytest.fixture(scope="module")
def tour(start_server, binary):
    return start_server(
        [binary, "demo"], lambda lines: lines if any("Ctrl-C" in line for line in lines) else None
    )


def test_each_curl_line_works_in_a_shell(tour):
    first, account, log, command, readings, stream, failure, unlock = (
        line for line in tour if line.lstrip().startswith("curl ")
    )

    def paste(line):
        return subprocess.run(
            line, shell=True, check=True, capture_output=True, text=True, timeout=60
        ).stdout.lower()

    assert "x-credits-charged: 1\n" in paste(first)
    assert '"balance":99' in paste(account)
    assert '"outcome":"served"' in paste(log)
    assert "x-credits-charged: 5\n" in paste(command)
    two_devices = paste(readings)
    assert "x-credits-charged: 4\n" in two_devices
    assert "boiler-3" in two_devices and "freezer-2" in two_devices
    assert "x-credits-pending: 2\n" in paste(stream)
    assert "x-credits-charged: 0\n" in paste(failure)
    assert '"balance":88' in paste(account)
    assert '"code":"upstream_timeout"' in paste(unlock)

    (loop,) = (line for line in tour if line.lstrip().startswith("for "))
    assert [status for status, _ in groupby(paste(loop).split())] == ["500", "503", "200"]


def test_each_link_opens_its_page(tour, open_browser):
    page = open_browser()
    titles = {
        "Console": "Overview",
        "Portal": "Sample Cold Chain",
        "Invite page": "Pro",
        "Sign-up": "Pricing",
    }
    for label, title in titles.items():
        (link,) = (line.split()[-1] for line in tour if line.startswith(f"  {label}  "))
        page.goto(link)
        if label == "Portal":
            page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("heading", level=1)).to_have_text(title)
        expect(page.get_by_role("banner")).to_contain_text("sample data")
        if label == "Console":
            for name in ("Revenue", "Cost", "Margin"):
                expect(page.locator(".figure", has_text=name)).to_contain_text(re.compile("₩[1-9]"))
            expect(page.get_by_role("group", name="Owed now")).to_contain_text("Sample Parking")
