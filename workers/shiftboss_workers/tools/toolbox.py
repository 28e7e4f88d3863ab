"""A process's tools, each opened when an agent first needs it."""

import pkgutil
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from shiftboss.errors import ConfigError
from shiftboss.runtime.services import Services
from shiftboss.settings.schema import Settings
from shiftboss.settings.team import Agent
from shiftboss.settings.tools import ToolSettings
from shiftboss_workers.tools.tool import Entry, Source, Tool

SOURCES = {
    "function": "functions:Function",
    "mcp": "mcp_servers:McpTools",
    "sql_query": "sql_query:SqlQuery",
    "python_exec": "python_exec:PythonExec",
    "document_retrieval": "document_retrieval:DocumentRetrieval",
    "web_search": "web_search:WebSearch",
    "chart_gen": "chart_gen:ChartGen",
}


@dataclass(frozen=True)
class Offer:
    tool: Tool
    settings: ToolSettings


class Toolbox:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.left_out: dict[str, str] = {}  # built-in tools, and why
        self._sources: dict[str, Source] = {}
        self._lock = threading.Lock()

    def of(self, agent: Agent) -> dict[str, Offer]:
        """Raises ConfigError or Unavailable if one of the agent's tools cannot be had."""
        offers: dict[str, Offer] = {}
        for name in dict.fromkeys(agent.tools):
            for tool in self.tools(name):
                if tool.name in offers:
                    raise ConfigError(
                        f"Two tools of {agent.name} are named {tool.name}. Rename one, "
                        "or leave it out with the MCP server's `only`."
                    )
                offers[tool.name] = Offer(tool, self.settings.tool(name))
        return offers

    def tools(self, name: str) -> Sequence[Tool]:
        """A built-in tool that was never set up is left out. One that was set up must work."""
        if missing := self.settings.tool(name).lacks(name):
            self.left_out[name] = f"Set tools.{name}.{missing} to use it."
        if name in self.left_out:
            return []
        try:
            return self.source(name).tools()
        except ConfigError as error:
            if name in self.settings.tools or name not in SOURCES:
                raise
            self.left_out[name] = str(error)
            return []

    def source(self, name: str) -> Source:
        settings = self.settings.tool(name)
        if settings.kind(name) not in SOURCES or settings.lacks(name):
            raise ConfigError(f"The settings no longer have the tool {name}. Put it back.")
        with self._lock:
            if name not in self._sources:
                kind = pkgutil.resolve_name(f"{__package__}.{SOURCES[settings.kind(name)]}")
                entry = Entry(name, settings, self.settings.folder, self.settings.fleet.data_dir)
                self._sources[name] = kind(entry)
            return self._sources[name]

    def close(self) -> None:
        for source in self._sources.values():
            source.close()


_first_use = threading.Lock()


def toolbox_of(services: Services) -> Toolbox:
    with _first_use:
        return _toolbox_of(services)


@cache
def _toolbox_of(services: Services) -> Toolbox:
    return Toolbox(services.settings)
