"""One connection to an MCP server, from its start to its loss. It lives on one event loop."""

import asyncio
import logging
import math
from collections import deque
from contextlib import suppress
from typing import Any

import anyio
import mcp.types as types
from mcp import Client, MCPError

from shiftboss.core.text import clip
from shiftboss.errors import ConfigError, ShiftbossError, Unavailable
from shiftboss.llm.types import Json
from shiftboss.settings.schema import McpServer
from shiftboss_workers.tools.mcp_listing import Listed, Listing
from shiftboss_workers.tools.mcp_secrets import Secrets
from shiftboss_workers.tools.mcp_transports import Refused, over_http, over_stdio, silence_libraries
from shiftboss_workers.tools.tool import Entry

START_SECONDS = 60
CHECK_SECONDS = 10  # for a sign of life, after a call has timed out
CLOSE_SECONDS = 10

log = logging.getLogger(__name__)


class Connection:
    def __init__(self, entry: Entry, server: McpServer, secrets: Secrets) -> None:
        self._entry, self._server, self._secrets = entry, server, secrets
        self._client: Client | None = None
        self._failure: ShiftbossError | None = None
        self._tools: list[Listed] = []
        self._last_words: deque[str] = deque(maxlen=3)
        self._requests: set[asyncio.Task[Any]] = set()
        self._settled, self._retired = asyncio.Event(), asyncio.Event()
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + START_SECONDS)
        self.task = asyncio.create_task(self._live())

    @property
    def retired(self) -> bool:
        return self._retired.is_set()

    def retire(self) -> None:
        """Close once the calls in flight have ended."""
        self._retired.set()

    def abort(self) -> None:
        self._scope.cancel()

    async def tools(self) -> list[Listed]:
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

    async def _live(self) -> None:
        failure: BaseException = TimeoutError()
        try:
            with self._scope:
                await self._serve()
        except Exception as error:
            failure = _first(error)
        if not self._settled.is_set():
            if not self._server.url:
                with suppress(TimeoutError):  # by then its last words have been heard
                    await asyncio.wait_for(self._retired.wait(), 1)
            self._failure = self._explain(failure)
        self.retire()
        self._settled.set()

    async def _serve(self) -> None:
        silence_libraries()
        server = self._server
        transport = (
            over_http(server, lost=self.retire)
            if server.url
            else over_stdio(server, self._entry.folder, heard=self._heard, lost=self.retire)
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

    def _heard(self, line: str) -> None:
        if line := clip(self._secrets.out_of_message(line).strip(), 300):
            self._last_words.append(line)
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
        cause = clip(self._secrets.out_of_message(said), 300)
        if isinstance(error, TimeoutError):
            cause = f"nothing came within {START_SECONDS:g} s"
        words = f" It last wrote: {' / '.join(self._last_words)}" if self._last_words else ""
        return Unavailable(
            f"The MCP server {self._entry.name} does not answer ({cause}). "
            f"Check that it runs, and that {setting} is right.{words}"
        )


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
