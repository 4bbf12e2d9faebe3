"""The official Anthropic SDK with its defaults, through the recipe, to a local mock."""

import anthropic
import pytest
import tokens
from conftest import Mock
from tokens import CREDITS, OVERLOAD, RATES, TEXT, UNITS, WORDS, assert_charged, cost

INPUT_USAGE = {
    "input_tokens": tokens.FRESH,
    "cache_read_input_tokens": tokens.CACHED,
    "cache_creation_input_tokens": tokens.WRITTEN,
}
SEARCHES, CREDITS_A_SEARCH = 2, 10_000
SEARCH_TOOL = {"type": "web_search_20250305", "name": "web_search"}


class Model(Mock):
    def do_GET(self):
        model = {"id": "large", "type": "model"}
        self.send_json({"data": [model], "has_more": False} if self.path == "/v1/models" else model)

    def do_POST(self):
        request = self.read_json()
        if self.path == "/v1/messages/count_tokens":
            self.send_json({"input_tokens": tokens.FRESH})
        elif request.get("stream"):
            self.send_events(events(request), named=True)
        else:
            self.send_json(message([{"type": "text", "text": TEXT}], INPUT_USAGE | output_usage(request)))


def message(content, usage):
    return {"id": "msg_1", "type": "message", "role": "assistant", "content": content, "usage": usage}


def output_usage(request):
    return {
        "output_tokens": tokens.VISIBLE + tokens.REASONING,
        "output_tokens_details": {"thinking_tokens": tokens.REASONING},
        "server_tool_use": {"web_search_requests": SEARCHES} if "tools" in request else None,
    }


def events(request):
    yield {"type": "message_start", "message": message([], INPUT_USAGE | {"output_tokens": 1})}
    yield {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
    yield {"type": "ping"}
    for word in WORDS:
        yield {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": word}}
    if request["messages"][0]["content"] == OVERLOAD:
        yield {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
        return
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": output_usage(request)}
    yield {"type": "message_stop"}


@pytest.fixture(scope="module")
def gateway(start_recipe, start_mock):
    return start_recipe("anthropic", start_mock(Model))


def connect(gateway, credits=CREDITS):
    customer = gateway.customer(credits)
    return customer, anthropic.Anthropic(base_url=gateway.url, api_key=customer.key)


def question(model, prompt="How?"):
    return {"model": model, "messages": [{"role": "user", "content": prompt}]}


def whole(client, **request):
    return client.messages.create(max_tokens=1024, **request).content[0].text


def streamed(client, **request):
    with client.messages.stream(max_tokens=1024, **request) as stream:
        return "".join(stream.text_stream)


each_way = pytest.mark.parametrize("ask", [whole, streamed])


@each_way
@pytest.mark.parametrize("model", RATES)
def test_a_message_is_charged_by_its_tokens(gateway, ask, model):
    customer, client = connect(gateway)
    assert ask(client, **question(model)) == TEXT
    assert_charged(gateway, customer, f"messages-{model}", UNITS, cost(UNITS, RATES[model]))


@each_way
def test_web_searches_are_charged_besides(gateway, ask):
    customer, client = connect(gateway)
    assert ask(client, **question("small"), tools=[SEARCH_TOOL]) == TEXT
    credits = cost(UNITS, RATES["small"]) + SEARCHES * CREDITS_A_SEARCH
    assert_charged(gateway, customer, "messages-small", UNITS | {"web_searches": SEARCHES}, credits)


def test_a_stream_that_fails_is_free(gateway):
    customer, client = connect(gateway)
    with pytest.raises(anthropic.APIError, match="Overloaded"):
        streamed(client, **question("large", OVERLOAD))
    tokens.assert_failure_was_free(gateway, customer)


def test_listing_and_counting_need_no_credits(gateway):
    _, client = connect(gateway, 0)
    assert [model.id for model in client.models.list()] == ["large"]
    assert client.models.retrieve("large").id == "large"
    assert client.messages.count_tokens(**question("large")).input_tokens == tokens.FRESH


@each_way
def test_a_low_balance_is_a_readable_refusal(gateway, ask):
    _, client = connect(gateway, tokens.MIN_BALANCE_OF_LARGE - 1)
    with pytest.raises(anthropic.APIStatusError) as raised:
        ask(client, **question("large"))
    assert raised.value.status_code == 402
    tokens.assert_asks_for_credits(gateway, str(raised.value))


def test_an_unlisted_model_is_refused_with_the_listed_ones(gateway):
    customer, client = connect(gateway)
    with pytest.raises(anthropic.BadRequestError) as raised:
        whole(client, **question("huge"))
    assert all(model in str(raised.value) for model in RATES)
    assert gateway.balance(customer) == CREDITS
