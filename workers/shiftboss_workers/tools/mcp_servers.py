"""The tools of an MCP server."""

import asyncio
import hashlib
import re
import threading
from collections.abc import Coroutine, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from shiftboss.errors import ConfigError
from shiftboss.extras import how_to_install
from shiftboss_workers.tools.event_loops import loop_named
from shiftboss_workers.tools.tool import Entry, Invocation, Result, Tool

if TYPE_CHECKING:
    import mcp.types as types

    from shiftboss_workers.tools.mcp_calls import Caller

T = TypeVar("T")
LONGEST_NAME = 64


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
            names = _names_for_the_model([tool.name for tool in listed])
            self._tools = [_tool(names[t.name], t, caller) for t in self._chosen(listed, names)]
        return self._tools

    def close(self) -> None:
        if self._caller:
            _wait(self._caller.close())

    def _chosen(self, listed: "list[types.Tool]", names: dict[str, str]) -> "list[types.Tool]":
        only = set(self._entry.settings.mcp.only if self._entry.settings.mcp else ())
        if unknown := only - {*names, *names.values()}:
            raise ConfigError(
                f"tools.{self._entry.name}.mcp.only: The server has no {', '.join(sorted(unknown))}"
                f". Choose from its tools: {', '.join(names.values()) or 'it has none'}."
            )
        by_name = {tool.name: tool for tool in listed}
        return [tool for name, tool in by_name.items() if not only or only & {name, names[name]}]


def _new_caller(entry: Entry) -> "Caller":
    try:
        from shiftboss_workers.tools.mcp_calls import Caller
    except ImportError as error:
        raise ConfigError(
            f"tools.{entry.name} needs the mcp package, 2.4 or later ({error}). "
            + how_to_install("tools")
        ) from None
    return Caller(entry)


def _tool(name: str, listed: "types.Tool", caller: "Caller") -> Tool:
    parameters = {"type": "object", "properties": {}} | listed.input_schema
    description = listed.description or listed.title or listed.name
    return Tool(name, description, parameters, partial(_run, caller, listed.name))


def _run(caller: "Caller", name: str, invocation: Invocation) -> Result:
    return _wait(caller.call(name, invocation))


def _wait(work: Coroutine[Any, Any, T]) -> T:
    """Not on the users' loop, which one blocking function would stall."""
    from shiftboss_workers.tools.mcp_transports import THREAD

    return asyncio.run_coroutine_threadsafe(work, loop_named(THREAD)).result()


def _names_for_the_model(names: list[str]) -> dict[str, str]:
    """A name that fits stays as it is. One that would clash or be too long gets a checksum."""
    plain = {name: re.sub("[^A-Za-z0-9_-]", "_", name) for name in names}
    taken = list(plain.values())

    def fit(name: str) -> str:
        short = 0 < len(plain[name]) <= LONGEST_NAME
        if short and (plain[name] == name or taken.count(plain[name]) == 1):
            return plain[name]
        checksum = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
        return f"{plain[name][: LONGEST_NAME - 9]}_{checksum}"

    return {name: fit(name) for name in names}
