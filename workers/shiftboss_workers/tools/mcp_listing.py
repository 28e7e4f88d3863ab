"""An MCP server's list of tools, read tool by tool."""

from dataclasses import dataclass, replace
from typing import Any

from mcp import Client
from mcp.client import MCPMessage, SendNext

from shiftboss.core.text import storable
from shiftboss.llm.types import Json
from shiftboss_workers.tools.mcp_secrets import Secrets
from shiftboss_workers.tools.tool import parameters_fault

_BAD_HEADER = "has an x-mcp-header that the protocol does not allow"


@dataclass(frozen=True)
class Listed:
    name: str
    description: str
    parameters: Json
    fault: str | None  # of its input schema


class Listing:
    """The mcp package refuses a whole list for one malformed tool, so it is shown only the rest."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._seen: dict[str, Listed] = {}

    async def read(self, client: Client) -> list[Listed]:
        page = await client.list_tools()
        kept = {tool.name for tool in page.tools}
        while page.next_cursor:
            page = await client.list_tools(cursor=page.next_cursor)
            kept.update(tool.name for tool in page.tools)
        return [
            tool if tool.fault or name in kept else replace(tool, fault=_BAD_HEADER)
            for name, tool in self._seen.items()
        ]

    async def middleware(self, message: MCPMessage[Any], call_next: SendNext) -> Json:
        result = await call_next(message)
        if message.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        tools = [self._listed(each) for each in result["tools"] if _has_name(each)]
        self._seen |= {tool.name: tool for tool in tools}
        return result | {"tools": [_for_the_client(tool) for tool in tools if not tool.fault]}

    def _listed(self, tool: Json) -> Listed:
        schema = tool.get("inputSchema")
        if schema is None or isinstance(schema, dict):
            # Some servers write null for what is empty.
            given = {key: part for key, part in (schema or {}).items() if part is not None}
            schema = {"type": "object", "properties": {}} | given
        description = storable(str(tool.get("description") or tool.get("title") or tool["name"]))
        if fault := parameters_fault(schema):
            return Listed(tool["name"], description, {}, self._secrets.out_of_message(fault))
        return Listed(tool["name"], description, schema, None)


def _has_name(tool: Any) -> bool:
    return isinstance(tool, dict) and isinstance(tool.get("name"), str)


def _for_the_client(tool: Listed) -> Json:
    """It needs the schema only to learn which arguments go into HTTP headers."""
    return {"name": tool.name, "inputSchema": tool.parameters | {"type": "object", "required": []}}
