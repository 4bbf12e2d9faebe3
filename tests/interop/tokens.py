"""What the mock models say, and what it should cost at the recipes' rates."""

from fractions import Fraction
from math import ceil

WORDS = ["Pay", " by", " the", " token"]
TEXT = "".join(WORDS)
# As a prompt, this makes a mock model fail in the middle of its stream.
OVERLOAD = "Overload"
CREDITS = 1_000_000

# No count includes another. Each API adds them up in its own way.
FRESH, CACHED, WRITTEN, VISIBLE, REASONING = 1201, 4099, 733, 157, 389
UNITS = {"input": FRESH, "cached_input": CACHED, "cache_write": WRITTEN, "output": VISIBLE + REASONING}

# For 1,000 tokens.
RATES = {
    "large": {"input": 3000, "cached_input": 300, "cache_write": 3750, "output": 15_000},
    "small": {"input": 200, "cached_input": 20, "cache_write": 250, "output": 800},
}
MIN_BALANCE_OF_LARGE = 1000


def cost(units, rates):
    return ceil(sum(Fraction(count * rates[name], 1000) for name, count in units.items()))


def assert_charged(gateway, customer, route, units, credits):
    """The customer began with CREDITS, and made this one call."""
    [row] = gateway.rows(customer)
    counted = {name: count for name, count in row["units"].items() if count}
    assert (row["route"], row["outcome"], counted, row["charged"]) == (route, "served", units, credits)
    assert gateway.balance(customer) == CREDITS - credits


def assert_failure_was_free(gateway, customer):
    [row] = gateway.rows(customer)
    assert (row["outcome"], row["reason"], row["charged"]) == ("upstream_error", "error_in_body", 0)
    assert gateway.balance(customer) == CREDITS


def assert_asks_for_credits(gateway, message):
    assert f"needs {MIN_BALANCE_OF_LARGE}" in message.replace(",", "")
    assert f"{gateway.url}/_paystile/" in message
