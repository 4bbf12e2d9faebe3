"""The official Gemini SDK with its defaults, through the recipe, to a local mock."""

import pytest
import requests
import tokens
from conftest import PATIENCE_SECONDS, Mock
from google import genai
from google.genai import errors
from tokens import CREDITS, OVERLOAD, RATES, TEXT, WORDS, assert_charged, cost

TOOL_PROMPT = 61
UNITS = {
    "input": tokens.FRESH + TOOL_PROMPT,
    "cached_input": tokens.CACHED,
    "output": tokens.VISIBLE + tokens.REASONING,
}


class Model(Mock):
    def do_GET(self):
        model = {"name": "models/large"}
        self.send_json({"models": [model]} if self.path.endswith("/models") else model)

    def do_POST(self):
        prompt = self.read_json()["contents"][0]["parts"][0]["text"]
        if "X-Goog-Api-Key" in self.headers:
            self.send_json(
                {"error": {"code": 400, "message": "The customer's key reached the upstream"}}, 400
            )
            return
        match self.path.partition(":")[2]:
            case "generateContent":
                self.send_json(reply(TEXT, tokens.VISIBLE))
            case "streamGenerateContent?alt=sse":
                self.send_events(chunks(prompt), line_end="\r\n")
            case "streamGenerateContent":
                self.send_json(list(chunks(prompt)))
            case "countTokens":
                self.send_json({"totalTokens": tokens.FRESH})


def reply(text, visible):
    counts = {
        "promptTokenCount": tokens.FRESH + tokens.CACHED,
        "toolUsePromptTokenCount": TOOL_PROMPT,
        "candidatesTokenCount": visible,
        "thoughtsTokenCount": tokens.REASONING,
    }
    usage = counts | {"cachedContentTokenCount": tokens.CACHED, "totalTokenCount": sum(counts.values())}
    return {"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}}], "usageMetadata": usage}


def chunks(prompt):
    for number, word in enumerate(WORDS, 1):
        yield reply(word, tokens.VISIBLE * number // len(WORDS))
    if prompt == OVERLOAD:
        yield {"error": {"code": 503, "message": "The model is overloaded", "status": "UNAVAILABLE"}}


@pytest.fixture(scope="module")
def gateway(start_recipe, start_mock):
    return start_recipe("gemini", start_mock(Model))


def connect(gateway, credits=CREDITS):
    customer = gateway.customer(credits)
    return customer, genai.Client(api_key=customer.key, http_options={"base_url": gateway.url})


def generate(client, model):
    return client.models.generate_content(model=model, contents="How?").text


def stream(client, model, prompt="How?"):
    return "".join(
        chunk.text for chunk in client.models.generate_content_stream(model=model, contents=prompt)
    )


each_way = pytest.mark.parametrize("ask", [generate, stream])


@each_way
@pytest.mark.parametrize("model", RATES)
def test_a_reply_is_charged_by_its_tokens(gateway, ask, model):
    customer, client = connect(gateway)
    assert ask(client, model) == TEXT
    assert_charged(gateway, customer, f"{ask.__name__}-{model}", UNITS, cost(UNITS, RATES[model]))


def test_the_beta_version_costs_the_same(gateway):
    customer = gateway.customer(CREDITS)
    options = {"base_url": gateway.url, "api_version": "v1beta"}
    assert generate(genai.Client(api_key=customer.key, http_options=options), "large") == TEXT
    assert_charged(gateway, customer, "generate-large", UNITS, cost(UNITS, RATES["large"]))


def test_a_stream_as_one_json_array_costs_the_same(gateway):
    customer = gateway.customer(CREDITS)
    response = requests.post(
        f"{gateway.url}/v1beta/models/large:streamGenerateContent",
        json={"contents": [{"parts": [{"text": "How?"}]}]},
        headers={"X-Goog-Api-Key": customer.key},
        timeout=PATIENCE_SECONDS,
    )
    assert response.json() == list(chunks("How?"))
    assert_charged(gateway, customer, "stream-large", UNITS, cost(UNITS, RATES["large"]))


def test_a_stream_that_fails_is_free(gateway):
    customer, client = connect(gateway)
    with pytest.raises(errors.APIError, match="overloaded"):
        stream(client, "large", OVERLOAD)
    tokens.assert_failure_was_free(gateway, customer)


def test_listing_and_counting_need_no_credits(gateway):
    _, client = connect(gateway, 0)
    assert [model.name for model in client.models.list()] == ["models/large"]
    assert client.models.get(model="large").name == "models/large"
    assert client.models.count_tokens(model="large", contents="How?").total_tokens == tokens.FRESH


@each_way
def test_a_low_balance_is_a_readable_refusal(gateway, ask):
    _, client = connect(gateway, tokens.MIN_BALANCE_OF_LARGE - 1)
    with pytest.raises(errors.ClientError) as raised:
        ask(client, "large")
    assert raised.value.code == 402
    tokens.assert_asks_for_credits(gateway, raised.value.message)


def test_an_unlisted_model_is_refused(gateway):
    customer, client = connect(gateway)
    with pytest.raises(errors.ClientError) as raised:
        generate(client, "huge")
    assert raised.value.code == 404
    assert gateway.balance(customer) == CREDITS
