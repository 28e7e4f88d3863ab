"""The tools of an MCP server: which are offered, calling them, and reading their replies."""

import asyncio
import base64
import hashlib
import json
import mimetypes
import re
from collections.abc import Coroutine, Sequence
from typing import Any, TypeVar

import httpx2
import mcp.types as types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from shiftboss.errors import ConfigError, ShiftbossError
from shiftboss.settings.schema import McpServer
from shiftboss_workers.tools.mcp_connection import (
    CLOSE_SECONDS,
    THREAD,
    Connection,
    ListedTool,
    Refused,
    Secrets,
)
from shiftboss_workers.tools.threads import loop_named
from shiftboss_workers.tools.tool import (
    Entry,
    File,
    Invocation,
    OutcomeUnknown,
    Result,
    Source,
    Tool,
    ToolError,
    clean_names,
)

T = TypeVar("T")
_NEVER_RECEIVED = (httpx2.ConnectError, httpx2.ConnectTimeout, Refused)


class McpTools(Source):
    def __init__(self, entry: Entry) -> None:
        super().__init__(entry)
        self._client = _Client(entry)
        self._tools: list[Tool] | None = None

    def tools(self) -> Sequence[Tool]:
        """Those that the server listed when it first answered."""
        if self._tools is None:
            listed = _wait(self._client.tools())
            names = clean_names([tool.name for tool in listed])
            self._tools = [self._tool(names[t.name], t) for t in self._chosen(listed, names)]
        return self._tools

    def close(self) -> None:
        _wait(self._client.close())

    def _tool(self, name: str, listed: ListedTool) -> Tool:
        def run(invocation: Invocation) -> Result:
            return _wait(self._client.call(listed.name, invocation))

        remedy = "Update the server, or list its other tools in `only`."
        error = listed.error and f"Its input schema {listed.error}. {remedy}"
        return Tool(name, listed.description, listed.parameters, run, error)

    def _chosen(self, listed: list[ListedTool], names: dict[str, str]) -> list[ListedTool]:
        only = set(self._entry.settings.mcp.only if self._entry.settings.mcp else ())
        if unknown := only - {*names, *names.values()}:
            raise ConfigError(
                f"tools.{self._entry.name}.mcp.only: The server has no {', '.join(sorted(unknown))}"
                f". Choose from its tools: {', '.join(names.values()) or 'it has none'}."
            )
        chosen = [tool for tool in listed if not only or only & {tool.name, names[tool.name]}]
        unusable = [tool for tool in chosen if tool.error]
        if unusable and (only or unusable == chosen):
            first = unusable[0]
            raise ConfigError(
                f"tools.{self._entry.name}.mcp: The input schema of {names[first.name]} "
                f"{first.error}. Update the server, or "
                + ("take that tool out of `only`." if only else "remove it: no tool of it works.")
            )
        return chosen


def _wait(work: Coroutine[Any, Any, T]) -> T:
    """Not on the users' loop, which one blocking function would stall."""
    return asyncio.run_coroutine_threadsafe(work, loop_named(THREAD)).result()


class _Client:
    """Calls over whichever connection is alive. It runs on one event loop, and needs no lock."""

    def __init__(self, entry: Entry) -> None:
        self._entry, self._server = entry, entry.settings.mcp or McpServer()
        self._secrets = Secrets(self._server)
        self._connections: list[Connection] = []  # all but the last are retired

    async def tools(self) -> list[ListedTool]:
        return await self._connection().tools()

    async def call(self, name: str, invocation: Invocation) -> Result:
        deadline = asyncio.get_running_loop().time() + invocation.seconds
        for _ in range(2):  # a server that has forgotten the session has not run the call
            connection = await self._started(deadline)
            try:
                async with asyncio.timeout_at(deadline):
                    reply = await connection.call(name, invocation.arguments)
            except SessionNotFoundError:
                connection.retire()
            except TimeoutError:
                connection.check()
                raise OutcomeUnknown(f"No result came within {invocation.seconds:g} s.") from None
            except Exception as error:
                if isinstance(error, ConnectionClosedError):
                    connection.retire()
                raise self._explain(error) from None
            else:
                return _result(reply, self._secrets)
        raise ToolError("The call was not run: the server keeps forgetting its session.")

    async def close(self) -> None:
        closing, self._connections = self._connections, []
        for connection in closing:
            connection.abort()
        if closing:
            await asyncio.wait([each.task for each in closing], timeout=CLOSE_SECONDS)

    def _connection(self) -> Connection:
        if not self._connections or self._connections[-1].retired:
            closing = [each for each in self._connections if not each.task.done()]
            self._connections = [*closing, Connection(self._entry, self._server, self._secrets)]
        return self._connections[-1]

    async def _started(self, deadline: float) -> Connection:
        connection = self._connection()
        try:
            async with asyncio.timeout_at(deadline):
                await connection.tools()
        except TimeoutError:
            raise ToolError("The call was not run: the server is still starting.") from None
        except ShiftbossError as error:
            raise ToolError(f"The call was not run. {error}") from None
        return connection

    def _explain(self, error: Exception) -> ToolError:
        if not isinstance(error, MCPError):
            return OutcomeUnknown(f"The server's reply could not be used ({type(error).__name__}).")
        said = self._secrets.redact_message(error.message)
        if isinstance(error.__cause__, _NEVER_RECEIVED):
            return ToolError(f"The call was not run: the server is away or refuses it ({said}).")
        # Over HTTP, a gateway's 502 or 504 comes as an internal error.
        garbled = self._server.url and error.code in (types.INTERNAL_ERROR, types.PARSE_ERROR)
        if garbled or error.code == types.CONNECTION_CLOSED:
            return OutcomeUnknown(f"The call got no result from the server ({said}).")
        return ToolError(said)


# A reply as text and files.

_MEDIA_TYPE = re.compile(r"[a-z]{1,20}/[a-z0-9.+-]{1,100}")


def _result(reply: types.CallToolResult, secrets: Secrets) -> Result:
    parts = [_part(block) for block in reply.content]
    texts = [part for part in parts if isinstance(part, str)]
    files = list(dict.fromkeys(part for part in parts if isinstance(part, File)))
    if _adds_to(texts, reply.structured_content):
        texts.append(json.dumps(reply.structured_content, ensure_ascii=False))
    if reply.is_error:
        raise ToolError(secrets.redact_message("\n".join(texts)) or "The server gave no reason.")
    texts += [f"Made the file {file.name}." for file in files]
    return Result(secrets.redact_result("\n".join(texts)), files)


def _part(block: types.ContentBlock) -> str | File:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent() | types.AudioContent():
            return _file(block.type, block.mime_type, block.data)
        case types.EmbeddedResource(resource=types.BlobResourceContents() as resource):
            return _file("file", resource.mime_type, resource.blob)
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource_text):
            return resource_text.text
    return block.model_dump_json(exclude_none=True)


def _file(stem: str, claimed_type: str | None, data: str) -> str | File:
    try:
        content = base64.b64decode(data)
    except ValueError:
        return f"The server sent a broken {stem}."
    media_type = (claimed_type or "").partition(";")[0].strip().lower()
    if not _MEDIA_TYPE.fullmatch(media_type):
        media_type = "application/octet-stream"
    ending = re.sub("[^a-z0-9.]", "", mimetypes.guess_extension(media_type) or ".bin")
    return File(f"{stem}-{hashlib.sha256(content).hexdigest()[:16]}{ending}", media_type, content)


def _adds_to(texts: list[str], structured: Any) -> bool:
    """Most servers send the same value both ways, some wrapped as {"result": value}."""
    if structured is None:
        return False
    values = [_parsed(text) for text in texts]
    same = [*texts, *values, texts, values]
    return structured not in [*values, *({"result": value} for value in same)] or not texts


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
