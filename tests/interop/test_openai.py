"""The official OpenAI SDK, through a metered route to a local mock."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import openai
import pytest
from conftest import PATIENCE_SECONDS

WORDS = ["Pay", " by", " the", " token"]
USAGE = {"prompt_tokens": 1500, "completion_tokens": 2100, "total_tokens": 3600}
PRICE = 11  # 1 + 1.5 + 8.4, rounded up
FALLBACK = 50
QUESTION = {"model": "mock", "messages": [{"role": "user", "content": "How?"}]}

CONFIG = """
[upstreams.model]
url = "http://127.0.0.1:%d"

[[routes]]
method = "POST"
path = "/v1/chat/completions"
price = 1
metered = { max = 500, fallback = 50, units = [
  { json = "/usage/prompt_tokens", credits = 1, per = 1000 },
  { json = "/usage/completion_tokens", credits = 4, per = 1000 },
] }
"""

# The mock sends a word only once the test has read the one before.
word_was_read = threading.Semaphore(0)


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        if request.get("stream"):
            self.stream(request.get("stream_options", {}).get("include_usage"))
            return
        message = {"role": "assistant", "content": "".join(WORDS)}
        body = reply("chat.completion", [{"index": 0, "message": message, "finish_reason": "stop"}], USAGE)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def stream(self, include_usage):
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for word in WORDS:
            self.event(reply("chat.completion.chunk", [{"index": 0, "delta": {"content": word}}], None))
            if not word_was_read.acquire(timeout=PATIENCE_SECONDS):
                return
        if include_usage:
            self.event(reply("chat.completion.chunk", [], USAGE))
        self.event(b"[DONE]")

    def event(self, data):
        self.wfile.write(b"data: " + data + b"\n\n")


def reply(kind, choices, usage):
    fields = {"id": "chat-1", "object": kind, "created": 1, "model": "mock"}
    return json.dumps({**fields, "choices": choices, "usage": usage}).encode()


@pytest.fixture(scope="module")
def gateway(start_gateway):
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        yield start_gateway(CONFIG % model.server_port)
        model.shutdown()


def completions(gateway, customer):
    client = openai.OpenAI(base_url=f"{gateway.url}/v1", api_key=customer.key, timeout=PATIENCE_SECONDS)
    return client.chat.completions


def test_a_reply_is_charged_by_its_tokens(gateway):
    customer = gateway.customer(100)
    response = completions(gateway, customer).with_raw_response.create(**QUESTION)
    assert response.parse().choices[0].message.content == "".join(WORDS)
    assert response.headers["X-Credits-Charged"] == str(PRICE)
    assert gateway.balance(customer) == 100 - PRICE


@pytest.mark.parametrize(("include_usage", "price"), [(True, PRICE), (False, FALLBACK)])
def test_a_stream_arrives_event_by_event_and_is_charged_at_its_end(gateway, include_usage, price):
    customer, words = gateway.customer(100), []
    options = {"stream": True, "stream_options": {"include_usage": include_usage}}
    for chunk in completions(gateway, customer).create(**QUESTION, **options):
        for choice in chunk.choices:
            assert gateway.balance(customer) == 100
            words.append(choice.delta.content)
            word_was_read.release()
    assert words == WORDS

    # The SDK stops at [DONE], which can be before the response has ended.
    deadline = time.monotonic() + PATIENCE_SECONDS
    while gateway.balance(customer) == 100 and time.monotonic() < deadline:
        time.sleep(0.02)
    assert gateway.balance(customer) == 100 - price


def test_a_402_is_readable(gateway):
    customer = gateway.customer(PRICE)
    completions(gateway, customer).create(**QUESTION)
    with pytest.raises(openai.APIStatusError) as raised:
        completions(gateway, customer).create(**QUESTION)
    error = raised.value
    assert (error.status_code, error.code) == (402, "insufficient_credits")
    assert "this call needs 1 and your balance is 0" in str(error)
    assert error.body["top_up_url"] == f"{gateway.url}/_paystile/"
    assert error.body["top_up_url"] in error.body["message"]
