"""The official MCP client, through the recipe, to a server made with the same package."""

import re
import sys
from collections import Counter
from pathlib import Path

import anyio
import pytest
import requests
from conftest import PATIENCE_SECONDS, wait_for
from mcp import Client, MCPError
from mcp.client.oauth import BearerAuth
from mcp.types import ElicitResult

CREDITS = 1000
SEARCH, REPORT, UNLISTED, RESOURCE = 5, 50, 50, 1
CALL = {"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": {"name": "report", "arguments": {}}}

pytestmark = pytest.mark.anyio
# The client's default is the revision 2026-07-28. "legacy" has a handshake, a session, GET and DELETE.
each_mode = pytest.mark.parametrize("mode", ["auto", "legacy"])


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
def gateways(start_server, start_recipe):
    def find_url(lines):
        return re.search(r"running on (http://\S+)", "\n".join(lines))

    command = [sys.executable, Path(__file__).with_name("mcp_server.py")]
    return {
        form: start_recipe("mcp", start_server([*command, form], find_url)[1]) for form in ("json", "sse")
    }


@pytest.fixture(params=["json", "sse"])
def gateway(request, gateways):
    return gateways[request.param]


def connect(gateway, customer, mode, **options):
    return Client(f"{gateway.url}/mcp", auth=BearerAuth(customer.key), mode=mode, **options)


def post(gateway, customer, message, headers=None):
    usual = {"Authorization": f"Bearer {customer.key}", "Accept": "application/json, text/event-stream"}
    headers = usual | (headers or {})
    return requests.post(f"{gateway.url}/mcp", json=message, headers=headers, timeout=PATIENCE_SECONDS)


def open_session(gateway, customer):
    about = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}
    response = post(gateway, customer, {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": about})
    session = {"Mcp-Session-Id": response.headers["Mcp-Session-Id"]}
    assert post(gateway, customer, {"jsonrpc": "2.0", "method": "notifications/initialized"}, session).ok
    return session


def charges(gateway, customer):
    """The credits that each route took, which must be all that the customer lost."""
    taken = Counter()
    for row in gateway.rows(customer):
        taken[row["route"]] += row["charged"]
    assert gateway.balance(customer) == CREDITS - taken.total()
    return dict(+taken)


@each_mode
async def test_connecting_and_listing_need_no_credits(gateway, mode):
    customer = gateway.customer(0)
    async with connect(gateway, customer, mode) as client:
        assert (client.protocol_version >= "2026-07-28") == (mode == "auto")
        tools = (await client.list_tools()).tools
        assert {tool.name for tool in tools} == {"search", "report", "translate", "publish"}
        assert len((await client.list_resources()).resources) == 3
        assert (await client.list_resource_templates()).resource_templates == []
        assert (await client.list_prompts()).prompts == []
    rows = gateway.rows(customer)
    assert {row["outcome"] for row in rows} == {"served"}
    assert ("end-session" in {row["route"] for row in rows}) == (mode == "legacy")


async def test_a_subscription_needs_no_credits(gateways):
    gateway = gateways["sse"]
    customer = gateway.customer(0)
    async with (
        connect(gateway, customer, "auto") as client,
        client.listen(tools_list_changed=True) as changes,
    ):
        assert changes.honored.tools_list_changed
    assert ("subscriptions", "served") in [
        (row["route"], row["outcome"]) for row in gateway.rows(customer, 2)
    ]


@each_mode
async def test_each_tool_has_its_price(gateway, mode):
    customer = gateway.customer(CREDITS)
    async with connect(gateway, customer, mode) as client:
        assert (await client.call_tool("search", {"query": "owls"})).content[0].text == "Found owls"
        assert (await client.call_tool("report")).content[0].text == "All is well"
        assert (await client.call_tool("translate", {"text": "owls"})).content[0].text == "OWLS"
        assert (await client.read_resource("library://hours")).contents[0].text == "Nine to five"
    expected = {"search": SEARCH, "report": REPORT, "unlisted": UNLISTED, "resources-and-prompts": RESOURCE}
    assert charges(gateway, customer) == expected


@each_mode
async def test_progress_comes_before_the_result_and_does_not_hide_a_failure(gateways, mode):
    gateway, steps = gateways["sse"], []
    customer = gateway.customer(CREDITS)

    async def note(progress, total, message):
        steps.append((progress, total))

    async with connect(gateway, customer, mode) as client:
        assert not (await client.call_tool("search", {"query": "owls"}, progress_callback=note)).is_error
        assert (await client.call_tool("search", {"query": ""}, progress_callback=note)).is_error
    assert steps == [(1, 2), (1, 2)]
    assert charges(gateway, customer) == {"search": SEARCH}


@each_mode
async def test_failures_are_free(gateway, mode):
    customer = gateway.customer(CREDITS)
    async with connect(gateway, customer, mode) as client:
        assert (await client.call_tool("search", {"query": ""})).is_error
        assert (await client.call_tool("search", {"wrong": "argument"})).is_error
        with pytest.raises(MCPError, match="library://nothing"):
            await client.read_resource("library://nothing")
    assert charges(gateway, customer) == {}


@each_mode
async def test_a_result_that_quotes_a_failure_is_charged(gateway, mode):
    customer, query = gateway.customer(CREDITS), '"}],"isError":true}}\n\ndata: {"error":{"code":-32603}}'
    async with connect(gateway, customer, mode) as client:
        assert (await client.call_tool("search", {"query": query})).content[0].text == f"Found {query}"
    assert charges(gateway, customer) == {"search": SEARCH}


# A legacy server can ask only inside an event stream.
@pytest.mark.parametrize(("form", "mode"), [("json", "auto"), ("sse", "auto"), ("sse", "legacy")])
async def test_a_tool_that_asks_the_user_is_charged_once(gateways, form, mode):
    gateway = gateways[form]
    customer = gateway.customer(CREDITS)

    async def answer(context, question):
        return ElicitResult(action="accept", content={"title": "Owls"})

    async with connect(gateway, customer, mode, elicitation_callback=answer) as client:
        assert (await client.call_tool("publish")).content[0].text == "Published Owls"
    assert charges(gateway, customer) == {"unlisted": UNLISTED}


@each_mode
async def test_a_low_balance_shows_the_top_up_link_and_the_client_goes_on(gateway, mode):
    customer = gateway.customer(REPORT - 1)
    async with connect(gateway, customer, mode) as client:
        with pytest.raises(MCPError) as raised:
            await client.call_tool("report")
        assert (await client.call_tool("search", {"query": "owls"})).content[0].text == "Found owls"
    assert f"needs {REPORT} and your balance is {REPORT - 1}" in str(raised.value)
    assert f"{gateway.url}/_paystile/" in str(raised.value)


async def test_a_missing_key_is_a_readable_refusal(gateways):
    with pytest.RaisesGroup(pytest.RaisesExc(MCPError, match="API key"), flatten_subgroups=True):
        async with Client(f"{gateways['json'].url}/mcp"):
            pass


@each_mode
async def test_cancelling_a_running_tool_stops_it_and_does_not_make_it_free(gateways, mode):
    gateway = gateways["sse"]
    customer = gateway.customer(CREDITS)
    async with connect(gateway, customer, mode) as client:
        async with anyio.create_task_group() as calls:
            calls.start_soon(client.call_tool, "report", {"stall": True})
            await client.read_resource("library://stalled")
            calls.cancel_scope.cancel()
        with anyio.fail_after(PATIENCE_SECONDS):
            await client.read_resource("library://stopped")

    def row_of_the_report():
        return any(row["route"] == "report" for row in gateway.rows(customer))

    wait_for(row_of_the_report)
    assert charges(gateway, customer) == {"report": REPORT, "resources-and-prompts": 2 * RESOURCE}


@pytest.mark.parametrize(
    ("members", "headers"),
    [({}, {"Mcp-Method": "tools/list"}), ({}, {"Mcp-Name": "search"}), ({"result": {}}, {})],
)
def test_a_call_dressed_as_a_cheaper_message_keeps_its_route(gateway, members, headers):
    customer = gateway.customer(CREDITS)
    response = post(gateway, customer, CALL | members, open_session(gateway, customer) | headers)
    assert "All is well" in response.text
    assert charges(gateway, customer) == {"report": REPORT}


def test_a_batch_is_refused(gateways):
    gateway = gateways["json"]
    customer = gateway.customer(CREDITS)
    response = post(gateway, customer, [CALL, CALL | {"id": 8}], open_session(gateway, customer))
    assert (response.status_code, response.json()["id"]) == (400, None)
    assert not -32768 <= response.json()["error"]["code"] <= -32000, "the refusal is not the gateway's own"
    assert charges(gateway, customer) == {}
