"""Calls a second to a route chosen among 100 by a field of a 2 KB body, against a plain POST of it."""

import json

from harness import gateway, nginx, report
from harness.errors import BenchError
from harness.load import Load
from harness.rounds import alternate
from harness.session import Session

CUSTOMERS = 1000
TARGET = 0.8
PATH = "/v1/chat/completions"
MODELS = [f"model-{number:03}" for number in range(100)]
BODY_BYTES = 2048
MESSAGES = 8
SENTENCE = 'The café\'s sensor said "offline" at noon, and then came back without a restart.\n'

ROUTE = f"""
[[routes]]
method = "POST"
path = "{PATH}"
price = {gateway.PRICE}
"""


def run(session: Session) -> None:
    upstream = nginx.start_upstream(session)
    routes = "".join(
        f'{ROUTE}name = "{model}"\nwhen = [{{ json = "/model", equals = "{model}" }}]\n' for model in MODELS
    )
    plain = gateway.start(session, upstream, name="Plain", tables=ROUTE)
    chosen = gateway.start(session, upstream, name="Chosen", tables=routes)
    headers, body = {"Content-Type": "application/json"}, _body(MODELS[-1])
    contenders = {
        paystile.process.name: (
            paystile,
            Load(paystile.add_customers(CUSTOMERS), PATH, "POST", headers, body),
        )
        for paystile in (plain, chosen)
    }

    results = alternate(session, contenders)
    if (route := chosen.admin("GET", "/v1/usage?limit=1")["items"][0]["route"]) != MODELS[-1]:
        raise BenchError(f"the calls took the route {route}; expected {MODELS[-1]}")
    plain.stop_and_verify()
    chosen.stop_and_verify()

    report.medians(results)
    report.against(results, "Chosen", "Plain", at_least=TARGET)


def _body(model: str) -> str:
    """The model comes last, as OpenAI's Python SDK sends it."""

    def chat(padding: int) -> str:
        texts = [SENTENCE * 2] * (MESSAGES - 1) + ["x" * padding]
        messages = [{"role": "user", "content": text} for text in texts]
        return json.dumps({"messages": messages, "model": model}, ensure_ascii=False, separators=(",", ":"))

    return chat(BODY_BYTES - len(chat(0).encode()))
