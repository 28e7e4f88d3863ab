"""Checks URLs, and makes paths absolute. No message repeats a URL, as it may hold a password."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from shiftboss.settings.faults import Faults, Key
from shiftboss.settings.redis_url import query_options
from shiftboss.settings.schema import Fleet, sqlite_url

HTTP = ("http", "https")
_REDIS = ("redis", "rediss", "unix")
_DATABASE = ("sqlite", "postgresql", "postgres", "postgresql+psycopg")
_SQLITE = "sqlite:///"
_ESCAPE = "Percent-encode any symbol in a password."


def settle_addresses(data: dict[str, Any], folder: Path, faults: Faults) -> None:
    """Changes `data` in place, so that no process depends on the folder it was started in."""
    for name, provider in data.get("providers", {}).items():
        if "base_url" in provider and (problem := url_problem(provider["base_url"], HTTP)):
            faults.add(("providers", name, "base_url"), problem)
    endpoint = data.get("observability", {}).get("trace_endpoint")
    if endpoint and (problem := url_problem(endpoint, HTTP)):
        faults.add(("observability", "trace_endpoint"), problem)
    fleet = data.setdefault("fleet", {})
    for name, schemes in (("redis_url", _REDIS), ("database_url", _DATABASE)):
        if name in fleet and (problem := url_problem(fleet[name], schemes)):
            faults.add(("fleet", name), problem)
    data_dir = fleet.get("data_dir", Fleet().data_dir)
    fleet["data_dir"] = _absolute(data_dir, folder, ("fleet", "data_dir"), faults)
    _settle_sqlite(fleet, folder, ("fleet",), faults)
    for name, tool in data.get("tools", {}).items():
        _settle_tool(tool, folder, ("tools", name), faults)
    data["folder"] = folder


def _settle_tool(tool: dict[str, Any], folder: Path, key: Key, faults: Faults) -> None:
    server = tool.get("mcp", {})
    urls = {(name,): tool.get(name) for name in ("searxng_url", "brave_url")}
    for place, url in (urls | {("mcp", "url"): server.get("url")}).items():
        if url and (problem := url_problem(url, HTTP)):
            faults.add((*key, *place), problem)
    if "://" not in tool.get("database_url", "://"):
        faults.add((*key, "database_url"), "is not a URL. Write it as in sqlite:///sales.db.")
    _settle_sqlite(tool, folder, key, faults)
    if "path" in tool:
        tool["path"] = _absolute(tool["path"], folder, (*key, "path"), faults)
    if "command" in server:
        server["cwd"] = _absolute(server.get("cwd", "."), folder, (*key, "mcp", "cwd"), faults)


def _settle_sqlite(section: dict[str, Any], folder: Path, key: Key, faults: Faults) -> None:
    if section.get("database_url", "").startswith(_SQLITE):
        path, mark, query = section["database_url"].removeprefix(_SQLITE).partition("?")
        file = _absolute(unquote(path), folder, (*key, "database_url"), faults)
        section["database_url"] = sqlite_url(file) + mark + query


def url_problem(url: str, schemes: tuple[str, ...]) -> str | None:
    scheme, separator, _ = url.partition("://")
    if not separator or scheme not in schemes:
        starts = " or ".join(f"{name}://" for name in schemes)
        return f"is not a URL that can be used here. Start it with {starts}."
    if scheme == "sqlite":
        return _sqlite_problem(url)
    try:
        parts = urlsplit(url)
    except ValueError:
        return f"has a host that cannot be read. Check its brackets. {_ESCAPE}"
    try:
        port_is_sound = parts.port != 0
    except ValueError:
        port_is_sound = False
    if not port_is_sound:
        return f"has a wrong port. Use a number from 1 to 65535. {_ESCAPE}"
    if scheme in _REDIS:
        try:
            query_options(url)
        except ValueError as error:
            return str(error)
    if scheme == "unix":
        return None if parts.path else "names no socket. Write unix:///path/to/redis.sock."
    if not parts.hostname and schemes != _DATABASE:  # PostgreSQL then uses its local socket
        return f"names no host. Write one after {scheme}://."
    return None


def _sqlite_problem(url: str) -> str | None:
    path = url.removeprefix(_SQLITE).partition("?")[0]
    if url == "sqlite://" or not path or ":memory:" in path or "mode=memory" in url:
        return "is in memory, which processes cannot share. Name a file, as in sqlite:///jobs.db."
    if not url.startswith(_SQLITE) or path.startswith("file:"):
        return "needs three slashes and then a path. Write it as in sqlite:///jobs.db."
    return None


def _absolute(path: str | Path, folder: Path, key: Key, faults: Faults) -> Path:
    try:
        return Path(os.path.normpath(folder / Path(path).expanduser()))
    except RuntimeError:
        faults.add(key, "starts at an unknown home folder. Write the full path.")
        return folder
