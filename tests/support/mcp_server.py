"""An MCP server made with the mcp package: over stdio, or over HTTP on the port that is given.

Over HTTP it wants the header in KEY. At /old it plays a server from before the protocol dropped
its sessions, and at /gateway a proxy that gives up on every tool call.
"""

import os
import sys
import time
from pathlib import Path

import anyio
import uvicorn
from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, TextContent
from starlette.responses import Response

server = MCPServer("for-tests", log_level="CRITICAL")
guests = []


@server.tool(name="notes.echo/v1")
def echo(text: str) -> str:
    """Say it again."""
    return text


@server.tool()
def fail(text: str) -> str:
    raise ToolError(text)


@server.tool()
def environment() -> dict[str, str]:
    print("My key is", os.environ.get("SHOP_KEY"), file=sys.stderr, flush=True)
    return dict(os.environ) | {"cwd": str(Path.cwd())}


@server.tool()
def picture() -> CallToolResult:
    image = Image(data=b"\x89PNG of a cat", format="png").to_image_content()
    caption = TextContent(type="text", text="A cat.")
    return CallToolResult(content=[caption, image], structured_content={"legs": 4})


@server.tool()
async def meet(count: int) -> int:
    """Return only when this many calls are in flight."""
    guests.append(None)
    while len(guests) < count:
        await anyio.sleep(0.01)
    return os.getpid()


@server.tool()
async def note_and_wait(path: str, block: bool = False) -> str:
    with Path(path).open("a") as notes:
        notes.write("called\n")
    if block:
        time.sleep(300)
    await anyio.sleep(300)
    return "Done."


def guarded(app):
    async def guard(scope, receive, send):
        if scope["type"] != "http":
            return await app(scope, receive, send)
        headers = {name.decode(): value.decode() for name, value in scope["headers"]}
        case = scope["path"], headers.get("mcp-method")
        status = {("/old", "server/discover"): 400, ("/gateway", "tools/call"): 504}.get(case)
        if headers.get("authorization") != os.environ["KEY"]:
            status = 401
        answer = Response(status_code=status) if status else app
        return await answer(scope | {"path": "/mcp"}, receive, send)

    return guard


if __name__ == "__main__":
    if sys.argv[1:]:
        app = guarded(server.streamable_http_app())
        uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="critical")
    else:
        server.run()
