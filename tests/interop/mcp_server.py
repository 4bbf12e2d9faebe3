"""A server made with the `mcp` package. Its argument is `json` or `sse`, the form of its responses."""

import sys
from typing import Annotated

import anyio
import uvicorn
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel

server = MCPServer("Library")
stalled, stopped = anyio.Event(), anyio.Event()


class Title(BaseModel):
    title: str


def ask_for_title() -> Elicit[Title]:
    return Elicit("What is its title?", Title)


@server.tool()
async def search(query: str, context: Context) -> str:
    await context.report_progress(1, 2)
    if not query:
        raise ToolError("There is nothing to search for")
    return f"Found {query}"


@server.tool()
async def report(stall: bool = False) -> str:
    if stall:
        stalled.set()
        try:
            await anyio.sleep_forever()
        finally:
            stopped.set()
    return "All is well"


@server.tool()
async def translate(text: str) -> str:
    return text.upper()


@server.tool()
async def publish(answer: Annotated[Title, Resolve(ask_for_title)]) -> str:
    return f"Published {answer.title}"


@server.resource("library://stalled")
async def wait_until_stalled() -> str:
    global stalled
    await stalled.wait()
    stalled = anyio.Event()
    return "A report has stalled"


@server.resource("library://stopped")
async def wait_until_stopped() -> str:
    global stopped
    await stopped.wait()
    stopped = anyio.Event()
    return "The report has stopped"


@server.resource("library://hours")
def hours() -> str:
    return "Nine to five"


if __name__ == "__main__":
    app = server.streamable_http_app(json_response=sys.argv[1] == "json")
    uvicorn.run(app, host="127.0.0.1", port=0, timeout_graceful_shutdown=1)
