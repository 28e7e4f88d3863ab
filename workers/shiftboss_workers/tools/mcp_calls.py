"""Calls to an MCP server, over whichever connection is alive, and what became of each."""

import asyncio

import httpx2
import mcp.types as types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from shiftboss.errors import ShiftbossError
from shiftboss.settings.schema import McpServer
from shiftboss_workers.tools.mcp_connection import CLOSE_SECONDS, Connection
from shiftboss_workers.tools.mcp_listing import Listed
from shiftboss_workers.tools.mcp_results import result_of
from shiftboss_workers.tools.mcp_secrets import Secrets
from shiftboss_workers.tools.mcp_transports import Refused
from shiftboss_workers.tools.tool import Entry, Invocation, OutcomeUnknown, Result, ToolError

_NEVER_TAKEN = (httpx2.ConnectError, httpx2.ConnectTimeout, Refused)


class Caller:
    """Its methods all run on one event loop, so they need no lock."""

    def __init__(self, entry: Entry) -> None:
        self._entry, self._server = entry, entry.settings.mcp or McpServer()
        self._secrets = Secrets(self._server)
        self._connections: list[Connection] = []  # all but the last are retired

    async def tools(self) -> list[Listed]:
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
                return result_of(reply, self._secrets)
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
        said = self._secrets.out_of_message(error.message)
        if isinstance(error.__cause__, _NEVER_TAKEN):
            return ToolError(f"The call was not run: the server is away or refuses it ({said}).")
        # Over HTTP, a gateway's 502 or 504 comes as an internal error.
        garbled = self._server.url and error.code in (types.INTERNAL_ERROR, types.PARSE_ERROR)
        if garbled or error.code == types.CONNECTION_CLOSED:
            return OutcomeUnknown(f"The call got no result from the server ({said}).")
        return ToolError(said)
