"""One connection to an MCP server, from its start to its loss. It lives on one event loop."""

from __future__ import annotations

import asyncio
import logging
import math
import os
import re
import shutil
import sys
import threading
from base64 import b64encode
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import unquote, unquote_plus

import anyio
import httpx2
import mcp.types as types
from mcp import Client, MCPError
from mcp.client import MCPMessage, SendNext
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client

from shiftboss.errors import ConfigError, ShiftbossError, Unavailable
from shiftboss.llm.types import Json
from shiftboss.settings.schema import McpServer
from shiftboss.util.text import clip, storable
from shiftboss_workers.tools.tool import Entry, parameters_error

START_SECONDS = 60
CHECK_SECONDS = 10  # for a sign of life, after a call has timed out
CLOSE_SECONDS = 10

log = logging.getLogger(__name__)


class Connection:
    def __init__(self, entry: Entry, server: McpServer, secrets: Secrets) -> None:
        self._entry, self._server, self._secrets = entry, server, secrets
        self._client: Client | None = None
        self._failure: ShiftbossError | None = None
        self._tools: list[ListedTool] = []
        self._last_stderr: deque[str] = deque(maxlen=3)
        self._requests: set[asyncio.Task[Any]] = set()
        self._settled, self._retired = asyncio.Event(), asyncio.Event()
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + START_SECONDS)
        self.task = asyncio.create_task(self._run())

    @property
    def retired(self) -> bool:
        return self._retired.is_set()

    def retire(self) -> None:
        """Close once the calls in flight have ended."""
        self._retired.set()

    def abort(self) -> None:
        self._scope.cancel()

    async def tools(self) -> list[ListedTool]:
        """Wait until it has started."""
        await self._settled.wait()
        if self._failure:
            raise type(self._failure)(str(self._failure))
        return self._tools

    async def call(self, name: str, arguments: Json) -> types.CallToolResult:
        assert self._client
        request = asyncio.create_task(self._client.call_tool(name, arguments))
        self._track(request)
        return await request

    def check(self) -> None:
        """Retire it if the server hangs altogether, not just in one call."""
        self._track(asyncio.create_task(self._check()))

    async def _check(self) -> None:
        assert self._client
        try:
            await asyncio.wait_for(self._client.list_tools(), CHECK_SECONDS)
        except Exception:
            self.retire()

    def _track(self, request: asyncio.Task[Any]) -> None:
        self._requests.add(request)
        request.add_done_callback(self._requests.discard)

    async def _run(self) -> None:
        failure: BaseException = TimeoutError()
        try:
            with self._scope:
                await self._serve()
        except Exception as error:
            failure = _first(error)
        if not self._settled.is_set():
            if not self._server.url:
                with suppress(TimeoutError):  # by then its standard error has been read
                    await asyncio.wait_for(self._retired.wait(), 1)
            self._failure = self._explain(failure)
        self.retire()
        self._settled.set()

    async def _serve(self) -> None:
        _silence_libraries()
        server = self._server
        transport = (
            _over_http(server, on_lost=self.retire)
            if server.url
            else _over_stdio(
                server, self._entry.folder, on_stderr=self._on_stderr, on_lost=self.retire
            )
        )
        listing = Listing(self._secrets)
        async with Client(
            transport, cache=None, validate_tool_results=False, middleware=[listing.middleware]
        ) as client:
            self._tools, self._client = await listing.read(client), client
            self._scope.deadline = math.inf
            self._settled.set()
            await self._retired.wait()
            log.warning("The MCP server %s was lost. The next call tries again.", self._entry.name)
            while self._requests:
                await asyncio.wait(self._requests)
            self._scope.deadline = anyio.current_time() + CLOSE_SECONDS

    def _on_stderr(self, line: str) -> None:
        if line := clip(self._secrets.redact_message(line).strip(), 300):
            self._last_stderr.append(line)
            log.debug("The MCP server %s wrote: %s", self._entry.name, line)

    def _explain(self, error: BaseException) -> ShiftbossError:
        setting = f"tools.{self._entry.name}.mcp"
        if isinstance(error, ConfigError):
            return ConfigError(f"{setting}: {error}")
        if isinstance(error.__cause__, Refused):
            return ConfigError(
                f"{setting}: The server refused the credentials ({error.__cause__}). "
                "Correct `headers`."
            )
        said = str(error) if isinstance(error, MCPError) else type(error).__name__
        cause = clip(self._secrets.redact_message(said), 300)
        if isinstance(error, TimeoutError):
            cause = f"nothing came within {START_SECONDS:g} s"
        words = f" It last wrote: {' / '.join(self._last_stderr)}" if self._last_stderr else ""
        return Unavailable(
            f"The MCP server {self._entry.name} does not answer ({cause}). "
            f"Check that it runs, and that {setting} is right.{words}"
        )


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


# The server's list of tools, read tool by tool.

_BAD_HEADER = "has an x-mcp-header that the protocol does not allow"


@dataclass(frozen=True)
class ListedTool:
    name: str
    description: str
    parameters: Json
    error: str | None  # of its input schema


class Listing:
    """The mcp package refuses a whole list for one malformed tool, so it is shown only the rest."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._seen: dict[str, ListedTool] = {}

    async def read(self, client: Client) -> list[ListedTool]:
        page = await client.list_tools()
        kept = {tool.name for tool in page.tools}
        while page.next_cursor:
            page = await client.list_tools(cursor=page.next_cursor)
            kept.update(tool.name for tool in page.tools)
        return [
            tool if tool.error or name in kept else replace(tool, error=_BAD_HEADER)
            for name, tool in self._seen.items()
        ]

    async def middleware(self, message: MCPMessage[Any], call_next: SendNext) -> Json:
        result = await call_next(message)
        if message.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        tools = [self._listed(each) for each in result["tools"] if _has_name(each)]
        self._seen |= {tool.name: tool for tool in tools}
        return result | {"tools": [_for_the_client(tool) for tool in tools if not tool.error]}

    def _listed(self, tool: Json) -> ListedTool:
        schema = tool.get("inputSchema")
        if schema is None or isinstance(schema, dict):
            # Some servers write null for what is empty.
            given = {key: part for key, part in (schema or {}).items() if part is not None}
            schema = {"type": "object", "properties": {}} | given
        description = storable(str(tool.get("description") or tool.get("title") or tool["name"]))
        if error := parameters_error(schema):
            return ListedTool(tool["name"], description, {}, self._secrets.redact_message(error))
        return ListedTool(tool["name"], description, schema, None)


def _has_name(tool: Any) -> bool:
    return isinstance(tool, dict) and isinstance(tool.get("name"), str)


def _for_the_client(tool: ListedTool) -> Json:
    """It needs the schema only to learn which arguments go into HTTP headers."""
    return {"name": tool.name, "inputSchema": tool.parameters | {"type": "object", "required": []}}


# The two ways to reach a server: as a child process, and over HTTP.

LAUNCHER = Path(__file__).with_name("mcp_launcher.py")
LARGEST_EVENT_BYTES = 32 * 2**20  # room for a picture
CONNECT_SECONDS = 10

_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+:[\t -~]*", re.ASCII)
_LIBRARY_LOGGERS = ("httpx2", "httpcore2.http11", "client")
THREAD = "mcp"


class Refused(httpx2.RequestError):
    """The server turned the request away for its credentials."""


@asynccontextmanager
async def _over_stdio(
    server: McpServer,
    folder: Path,
    *,
    on_stderr: Callable[[str], None],
    on_lost: Callable[[], None],
) -> AsyncIterator[Any]:
    """`on_stderr` gets each line of the server's standard error, on a thread of its own."""
    cwd = folder / (server.cwd or "")
    command = [_program(server, cwd), *server.command[1:]]
    parameters = StdioServerParameters(
        command=sys.executable,
        args=["-I", "-S", str(LAUNCHER), str(os.getpid()), *command],
        env=server.env,
        cwd=cwd,
    )
    loop = asyncio.get_running_loop()
    ours, theirs = os.pipe()

    def listen() -> None:
        with os.fdopen(ours, errors="replace") as lines:
            while line := lines.readline(2**16):
                on_stderr(line)
        loop.call_soon_threadsafe(on_lost)  # the launcher holds the pipe until the server has ended

    threading.Thread(target=listen, name="mcp-stderr", daemon=True).start()
    with os.fdopen(theirs, "w") as stderr:
        async with stdio_client(parameters, stderr) as streams:
            stderr.close()
            yield streams


@asynccontextmanager
async def _over_http(server: McpServer, *, on_lost: Callable[[], None]) -> AsyncIterator[Any]:
    async def inspect(response: httpx2.Response) -> None:
        if response.request.method != "POST":
            return
        if response.status_code in (401, 403):
            raise Refused(f"status {response.status_code}")
        if response.status_code == 400 and MCP_SESSION_ID in response.request.headers:
            on_lost()  # many servers say so, not 404, of a session from before their restart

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


def _silence_libraries() -> None:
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


# Keeping what a server was given out of what it says.

_NAME_OF_A_KEY = re.compile("key|token|secret|passw|auth(?!or(?!iz))|credential|cookie", re.I)
_LOGIN = re.compile(r"://([^/@\s:]*):?([^/\s]*)@")
_LONG = 8  # a shorter value is hidden only as a whole word, or it would riddle the text
_LONG_PATH_PART = 20  # some services put the key in the path


class Secrets:
    def __init__(self, server: McpServer) -> None:
        url = server.url or ""
        address, _, query = url.partition("?")
        in_query = [(name, value) for name, _, value in _split(query.split("&"))]
        given = [*server.env.items(), *server.headers.items(), *in_query]
        flags = [(name, value) for name, _, value in _split(server.command)]
        flags += [pair for pair in pairwise(server.command) if re.fullmatch(r"-[\w-]+", pair[0])]
        keys = [value for name, value in given + flags if _NAME_OF_A_KEY.search(name)]
        keys += [word for key in keys for word in key.split()[1:]]  # after "Bearer"
        keys += _logins([url, *server.command, *server.env.values()])
        keys += [part for part in address.split("/")[3:] if len(part) >= _LONG_PATH_PART]
        self._keys = _pattern([key for key in keys if len(key) >= _LONG])  # not MAX_TOKENS=100
        self._all = _pattern([*keys, *(value for _, value in given)])

    def redact_message(self, text: str) -> str:
        return self._all.sub("[hidden]", text)

    def redact_result(self, text: str) -> str:
        """Only what looks like a key, for a result may rightly hold a folder or a time zone."""
        return self._keys.sub("[hidden]", text)


def _split(assignments: Iterable[str]) -> Iterator[tuple[str, str, str]]:
    return (assignment.partition("=") for assignment in assignments)


def _logins(texts: list[str]) -> Iterator[str]:
    for user, password in _LOGIN.findall("\n".join(texts)):
        yield password or user
        yield b64encode(unquote(f"{user}:{password}").encode(errors="replace")).decode()


def _pattern(values: list[str]) -> re.Pattern[str]:
    lines = {line.strip() for value in values for line in value.splitlines()}
    forms = {form for line in lines for form in (line, unquote(line), unquote_plus(line))}
    exact = [
        re.escape(form) if len(form) >= _LONG else rf"(?<!\w){re.escape(form)}(?!\w)"
        for form in sorted(forms, key=len, reverse=True)
        if len(form) > 2
    ]
    return re.compile("|".join(exact) or "(?!)")
