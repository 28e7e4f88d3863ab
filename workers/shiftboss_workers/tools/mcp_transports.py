"""The two ways to reach an MCP server: as a child process, and over HTTP."""

import asyncio
import logging
import os
import re
import shutil
import sys
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import httpx2
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client

from shiftboss.errors import ConfigError
from shiftboss.settings.schema import McpServer

KEEPER = Path(__file__).with_name("mcp_keeper.py")
LARGEST_EVENT_BYTES = 32 * 2**20  # room for a picture
CONNECT_SECONDS = 10

_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+:[\t -~]*", re.ASCII)
_LIBRARY_LOGGERS = ("httpx2", "httpcore2.http11", "client")
THREAD = "mcp"


class Refused(httpx2.RequestError):
    """The server turned the request away for its credentials."""


@asynccontextmanager
async def over_stdio(
    server: McpServer, folder: Path, *, heard: Callable[[str], None], lost: Callable[[], None]
) -> AsyncIterator[Any]:
    """`heard` gets each line of the server's standard error, on a thread of its own."""
    cwd = folder / (server.cwd or "")
    command = [_program(server, cwd), *server.command[1:]]
    parameters = StdioServerParameters(
        command=sys.executable,
        args=["-I", "-S", str(KEEPER), str(os.getpid()), *command],
        env=server.env,
        cwd=cwd,
    )
    loop = asyncio.get_running_loop()
    ours, theirs = os.pipe()

    def listen() -> None:
        with os.fdopen(ours, errors="replace") as lines:
            while line := lines.readline(2**16):
                heard(line)
        loop.call_soon_threadsafe(lost)  # the keeper holds the pipe until the server has ended

    threading.Thread(target=listen, name="mcp-stderr", daemon=True).start()
    with os.fdopen(theirs, "w") as stderr:
        async with stdio_client(parameters, stderr) as streams:
            stderr.close()
            yield streams


@asynccontextmanager
async def over_http(server: McpServer, *, lost: Callable[[], None]) -> AsyncIterator[Any]:
    async def inspect(response: httpx2.Response) -> None:
        if response.request.method != "POST":
            return
        if response.status_code in (401, 403):
            raise Refused(f"status {response.status_code}")
        if response.status_code == 400 and MCP_SESSION_ID in response.request.headers:
            lost()  # many servers say so, not 404, of a session from before their restart

    url = _url(server)
    client = httpx2.AsyncClient(
        headers=_headers(server),
        timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
        limits=httpx2.Limits(max_connections=None),
        event_hooks={"response": [inspect]},
    )
    transport = streamable_http_client(
        url,
        http_client=client,
        max_sse_event_size=LARGEST_EVENT_BYTES,
        keep_open_on_network_error=True,
    )
    async with client, transport as streams:
        yield streams


def silence_libraries() -> None:
    """They log whole URLs and messages. What they log for other threads is left alone."""
    of_sdk = [name for name in list(logging.root.manager.loggerDict) if name.startswith("mcp.")]
    for name in (*_LIBRARY_LOGGERS, *of_sdk):
        logging.getLogger(name).addFilter(_is_from_elsewhere)


def _is_from_elsewhere(record: logging.LogRecord) -> bool:
    return threading.current_thread().name != THREAD


def _program(server: McpServer, cwd: Path) -> str:
    if not cwd.is_dir():
        raise ConfigError(f"There is no folder {cwd}. Create it, or correct `cwd`.")
    name = server.command[0] if server.command else ""
    if not name.strip():
        raise ConfigError("It names no server. Give `command` or `url`.")
    path = server.env.get("PATH") or os.environ.get("PATH") or os.defpath
    path += os.pathsep + str(Path(sys.executable).parent)
    if found := shutil.which(cwd / name if os.sep in name else name, path=path):
        return str(Path(found).absolute())
    shown = name.split()[0] + " ..." * (" " in name)  # the rest may be arguments, with a key
    raise ConfigError(
        f"There is no program {shown!r} that can be run. Install it, or correct `command`, "
        "which is a list: the program, then each argument."
    )


def _url(server: McpServer) -> str:
    try:
        url = httpx2.URL((server.url or "").strip())
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16:
            return str(url)
    except (httpx2.InvalidURL, ValueError):
        pass
    raise ConfigError("Its address is not an http(s) URL. Correct `url`.")


def _headers(server: McpServer) -> dict[str, str]:
    headers = {name: value.strip() for name, value in server.headers.items()}
    if not all(_HEADER.fullmatch(f"{name}:{value}") for name, value in headers.items()):
        raise ConfigError("A header holds characters that HTTP does not allow. Correct `headers`.")
    return headers
