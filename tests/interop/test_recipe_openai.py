"""The official OpenAI SDK with its defaults, through the recipe and the guide's config, to a local mock."""

import queue

import openai
import pytest
import tokens
from conftest import PATIENCE_SECONDS, Mock
from tokens import CREDITS, OVERLOAD, RATES, TEXT, UNITS, WORDS, assert_charged, cost

INPUT = tokens.FRESH + tokens.CACHED + tokens.WRITTEN
OUTPUT = tokens.VISIBLE + tokens.REASONING
EMBEDDED = 2777
# As a prompt, this makes the mock stop after its words, until its connection is closed.
STALL = "Stall"

closed_while_stalled = queue.Queue()
each_model = pytest.mark.parametrize("model", RATES)


def usage(input_name, output_name):
    return {
        input_name: INPUT,
        f"{input_name}_details": {"cached_tokens": tokens.CACHED, "cache_write_tokens": tokens.WRITTEN},
        output_name: OUTPUT,
        f"{output_name}_details": {"reasoning_tokens": tokens.REASONING},
        "total_tokens": INPUT + OUTPUT,
    }


class Model(Mock):
    timeout = PATIENCE_SECONDS

    def do_GET(self):
        model = {"id": "large", "object": "model", "created": 1, "owned_by": "mock"}
        self.send_json({"object": "list", "data": [model]} if self.path == "/v1/models" else model)

    def do_POST(self):
        request = self.read_json()
        match self.path, request.get("stream", False):
            case "/v1/chat/completions", False:
                choice = {"index": 0, "message": {"role": "assistant", "content": TEXT}}
                self.send_json({"choices": [choice], "usage": usage("prompt_tokens", "completion_tokens")})
            case "/v1/chat/completions", True:
                self.send_events(self.chunks(request))
            case "/v1/responses", False:
                self.send_json(response())
            case "/v1/responses", True:
                self.send_events(response_events(request), named=True)
            case "/v1/responses/input_tokens", False:
                self.send_json({"object": "response.input_tokens", "input_tokens": INPUT})
            case "/v1/embeddings", False:
                counts = {"prompt_tokens": EMBEDDED, "total_tokens": EMBEDDED}
                self.send_json({"data": [{"index": 0, "embedding": [0.5, 0.25]}], "usage": counts})

    def chunks(self, request):
        prompt = request["messages"][0]["content"]
        for word in WORDS:
            yield {"choices": [{"index": 0, "delta": {"content": word}}], "usage": None}
        if prompt == STALL:
            closed_while_stalled.put(self.rfile.read(1) == b"")
            return
        if prompt == OVERLOAD:
            yield {"error": {"message": "The model is overloaded", "type": "server_error"}}
        elif request.get("stream_options", {}).get("include_usage"):
            yield {"choices": [], "usage": usage("prompt_tokens", "completion_tokens")}
        yield "[DONE]"


def response():
    message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": TEXT}]}
    return {"status": "completed", "output": [message], "usage": usage("input_tokens", "output_tokens")}


def response_events(request):
    yield {"type": "response.created", "response": {"status": "in_progress", "output": [], "usage": None}}
    for word in WORDS:
        yield {"type": "response.output_text.delta", "delta": word}
    if request["input"] == OVERLOAD:
        failure = {"status": "failed", "error": {"code": "server_error", "message": "Overloaded"}}
        yield {"type": "response.failed", "response": response() | failure}
    else:
        yield {"type": "response.completed", "response": response()}


@pytest.fixture(scope="module")
def gateway(start_recipe, start_mock):
    return start_recipe("openai", start_mock(Model))


@pytest.fixture(scope="module")
def guide(start_guide, start_mock):
    return start_guide("selling-inference.md", start_mock(Model))


def connect(gateway, credits=CREDITS, **fields):
    customer = gateway.customer(credits, **fields)
    return customer, openai.OpenAI(base_url=f"{gateway.url}/v1", api_key=customer.key)


def chat(client, model, prompt="How?", **options):
    messages = [{"role": "user", "content": prompt}]
    return client.chat.completions.create(model=model, messages=messages, **options)


@each_model
def test_a_whole_chat(gateway, model):
    customer, client = connect(gateway)
    assert chat(client, model).choices[0].message.content == TEXT
    assert_charged(gateway, customer, f"chat-{model}", UNITS, cost(UNITS, RATES[model]))


@each_model
def test_a_chat_stream_that_did_not_ask_for_usage_is_counted_and_sees_none(gateway, model):
    customer, client = connect(gateway)
    assert [chunk.choices[0].delta.content for chunk in chat(client, model, stream=True)] == WORDS
    assert_charged(gateway, customer, f"chat-{model}", UNITS, cost(UNITS, RATES[model]))


def test_a_chat_stream_that_asked_for_usage_gets_it(gateway):
    customer, client = connect(gateway)
    *_, last = chat(client, "large", stream=True, stream_options={"include_usage": True})
    assert last.usage.total_tokens == INPUT + OUTPUT
    assert_charged(gateway, customer, "chat-large", UNITS, cost(UNITS, RATES["large"]))


def test_a_chat_stream_that_declined_usage_pays_the_same(gateway):
    customer, client = connect(gateway)
    chunks = chat(client, "large", stream=True, stream_options={"include_usage": False})
    assert [chunk.choices[0].delta.content for chunk in chunks] == WORDS
    assert_charged(gateway, customer, "chat-large", UNITS, cost(UNITS, RATES["large"]))


@each_model
def test_a_whole_response(gateway, model):
    customer, client = connect(gateway)
    assert client.responses.create(model=model, input="How?").output_text == TEXT
    assert_charged(gateway, customer, f"responses-{model}", UNITS, cost(UNITS, RATES[model]))


@each_model
def test_a_streamed_response(gateway, model):
    customer, client = connect(gateway)
    _, *deltas, last = client.responses.create(model=model, input="How?", stream=True)
    assert ([event.delta for event in deltas], last.response.output_text) == (WORDS, TEXT)
    assert_charged(gateway, customer, f"responses-{model}", UNITS, cost(UNITS, RATES[model]))


def test_embeddings(gateway):
    customer, client = connect(gateway)
    assert client.embeddings.create(model="embed", input="How?").data[0].embedding == [0.5, 0.25]
    units = {"input": EMBEDDED}
    assert_charged(gateway, customer, "embeddings", units, cost(units, {"input": 20}))


def test_a_chat_stream_that_fails_is_free(gateway):
    customer, client = connect(gateway)
    with pytest.raises(openai.APIError, match="overloaded"):
        list(chat(client, "large", OVERLOAD, stream=True))
    tokens.assert_failure_was_free(gateway, customer)


def test_a_streamed_response_that_fails_is_free(gateway):
    customer, client = connect(gateway)
    *_, last = client.responses.create(model="large", input=OVERLOAD, stream=True)
    assert last.type == "response.failed"
    tokens.assert_failure_was_free(gateway, customer)


def test_listing_and_counting_need_no_credits(gateway):
    _, client = connect(gateway, 0)
    assert [model.id for model in client.models.list()] == ["large"]
    assert client.models.retrieve("large").id == "large"
    assert client.responses.input_tokens.count(model="large", input="How?").input_tokens == INPUT


@pytest.mark.parametrize("stream", [False, True])
def test_a_low_balance_is_a_readable_refusal(gateway, stream):
    _, client = connect(gateway, tokens.MIN_BALANCE_OF_LARGE - 1)
    with pytest.raises(openai.APIStatusError) as raised:
        chat(client, "large", stream=stream)
    assert (raised.value.status_code, raised.value.code) == (402, "insufficient_credits")
    tokens.assert_asks_for_credits(gateway, str(raised.value))


def test_an_unlisted_model_is_refused_with_the_listed_ones(gateway):
    customer, client = connect(gateway)
    with pytest.raises(openai.BadRequestError) as raised:
        chat(client, "huge")
    assert raised.value.code == "no_matching_route"
    assert all(model in str(raised.value) for model in RATES)
    assert gateway.balance(customer) == CREDITS


@pytest.mark.parametrize(("plan", "output"), [("default", 15_000), ("volume", 12_000)])
def test_the_guide_charges_each_plan_its_rates_and_keeps_the_user(guide, plan, output):
    customer, client = connect(guide, plan=plan)
    chat(client, "large", user="ada")
    rates = {"input": 3000, "cached_input": 300, "cache_write": 3000, "output": output}
    assert_charged(guide, customer, "chat-large", UNITS, cost(UNITS, rates))
    assert guide.rows(customer)[0]["labels"] == {"user": "ada"}


def test_the_guide_stops_the_model_for_a_caller_who_leaves(guide):
    customer, client = connect(guide)
    with chat(client, "large", STALL, stream=True) as chunks:
        assert [next(chunks).choices[0].delta.content for _ in WORDS] == WORDS
    assert closed_while_stalled.get(timeout=PATIENCE_SECONDS)
    [row] = guide.rows(customer)
    assert (row["reason"], row["charged"]) == ("estimated", cost(row["units"], RATES["large"]))
    assert len(WORDS) <= row["units"]["output"] <= len(TEXT)
