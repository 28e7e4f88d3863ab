"""The tools of an MCP server."""

import asyncio
import threading
from collections.abc import Coroutine, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from shiftboss.errors import ConfigError
from shiftboss.extras import how_to_install
from shiftboss_workers.tools.event_loops import loop_named
from shiftboss_workers.tools.names import cleaned
from shiftboss_workers.tools.tool import Entry, Invocation, Result, Tool

if TYPE_CHECKING:
    from shiftboss_workers.tools.mcp_calls import Caller
    from shiftboss_workers.tools.mcp_listing import Listed

T = TypeVar("T")


class McpTools:
    def __init__(self, entry: Entry) -> None:
        self._entry = entry
        self._lock = threading.Lock()
        self._caller: Caller | None = None
        self._tools: list[Tool] | None = None

    def tools(self) -> Sequence[Tool]:
        """Those that the server listed when it first answered."""
        if self._tools is None:
            with self._lock:
                caller = self._caller = self._caller or _new_caller(self._entry)
            listed = _wait(caller.tools())
            names = cleaned([tool.name for tool in listed])
            self._tools = [_tool(names[t.name], t, caller) for t in self._chosen(listed, names)]
        return self._tools

    def close(self) -> None:
        if self._caller:
            _wait(self._caller.close())

    def _chosen(self, listed: "list[Listed]", names: dict[str, str]) -> "list[Listed]":
        only = set(self._entry.settings.mcp.only if self._entry.settings.mcp else ())
        if unknown := only - {*names, *names.values()}:
            raise ConfigError(
                f"tools.{self._entry.name}.mcp.only: The server has no {', '.join(sorted(unknown))}"
                f". Choose from its tools: {', '.join(names.values()) or 'it has none'}."
            )
        chosen = [tool for tool in listed if not only or only & {tool.name, names[tool.name]}]
        unusable = [tool for tool in chosen if tool.fault]
        if unusable and (only or unusable == chosen):
            first = unusable[0]
            raise ConfigError(
                f"tools.{self._entry.name}.mcp: The input schema of {names[first.name]} "
                f"{first.fault}. Update the server, or "
                + ("take that tool out of `only`." if only else "remove it: no tool of it works.")
            )
        return chosen


def _new_caller(entry: Entry) -> "Caller":
    try:
        from shiftboss_workers.tools.mcp_calls import Caller
    except ImportError as error:
        raise ConfigError(
            f"tools.{entry.name} needs the mcp package, 2.4 or later ({error}). "
            + how_to_install("tools")
        ) from None
    return Caller(entry)


def _tool(name: str, listed: "Listed", caller: "Caller") -> Tool:
    remedy = "Update the server, or list its other tools in `only`."
    fault = listed.fault and f"Its input schema {listed.fault}. {remedy}"
    run = partial(_run, caller, listed.name)
    return Tool(name, listed.description, listed.parameters, run, fault)


def _run(caller: "Caller", name: str, invocation: Invocation) -> Result:
    return _wait(caller.call(name, invocation))


def _wait(work: Coroutine[Any, Any, T]) -> T:
    """Not on the users' loop, which one blocking function would stall."""
    from shiftboss_workers.tools.mcp_transports import THREAD

    return asyncio.run_coroutine_threadsafe(work, loop_named(THREAD)).result()
