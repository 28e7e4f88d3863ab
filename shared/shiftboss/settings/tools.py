"""The entries under `tools`. They may hold keys, so a job never stores them."""

from pathlib import Path
from typing import Literal, get_args

from pydantic import Field

from shiftboss.settings.team import Seconds, Section

BuiltIn = Literal["sql_query", "python_exec", "document_retrieval", "web_search", "chart_gen"]
BUILT_IN_TOOLS: tuple[str, ...] = get_args(BuiltIn)


class McpServer(Section):
    command: tuple[str, ...] = Field(default=(), repr=False)
    cwd: Path | None = None  # the loader fills in the settings file's folder
    env: dict[str, str] = Field(default_factory=dict, repr=False)
    url: str | None = Field(default=None, repr=False)
    headers: dict[str, str] = Field(default_factory=dict, repr=False)
    only: tuple[str, ...] = ()  # of the server's tools; all of them if empty


class ToolSettings(Section):
    """One entry. `OWN_KEYS` says which keys go with which kind."""

    timeout_seconds: Seconds = 30
    max_result_chars: int = Field(default=8000, ge=200, le=1_000_000)
    side_effects: bool = False
    approval: bool = False

    builtin: BuiltIn | None = None  # for a built-in tool under another name
    function: str | None = None
    mcp: McpServer | None = None

    database_url: str | None = Field(default=None, repr=False)
    max_rows: int = Field(default=100, ge=1, le=100_000)
    memory_mb: int = Field(default=512, ge=32, le=1_000_000)
    path: Path | None = None
    searxng_url: str | None = Field(default=None, repr=False)
    brave_api_key: str | None = Field(default=None, repr=False)
    brave_url: str = "https://api.search.brave.com/res/v1/web/search"
    max_results: int = Field(default=5, ge=1, le=20)

    def kind(self, name: str) -> str:
        return "function" if self.function else "mcp" if self.mcp else self.builtin or name

    def lacks(self, name: str) -> str | None:
        """The setting without which this built-in tool cannot work."""
        needs = NEEDS_ONE_OF.get(self.kind(name), ())
        return None if not needs or any(getattr(self, key) for key in needs) else " or ".join(needs)


COMMON_KEYS = ("timeout_seconds", "max_result_chars", "side_effects", "approval")
OWN_KEYS = {
    "function": ("function",),
    "mcp": ("mcp",),
    "sql_query": ("builtin", "database_url", "max_rows"),
    "python_exec": ("builtin", "memory_mb"),
    "document_retrieval": ("builtin", "path", "max_results"),
    "web_search": ("builtin", "searxng_url", "brave_api_key", "brave_url", "max_results"),
    "chart_gen": ("builtin",),
}
NEEDS_ONE_OF = {
    "sql_query": ("database_url",),
    "document_retrieval": ("path",),
    "web_search": ("searxng_url", "brave_api_key"),
}
