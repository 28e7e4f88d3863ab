"""Checks the tools and validators that a file names. Like the cross-checks, on fitted data."""

import re
from collections.abc import Mapping
from typing import Any

from shiftboss.settings.faults import Faults, Key, one_of
from shiftboss.settings.tools import BUILT_IN_TOOLS, COMMON_KEYS, OWN_KEYS

Data = dict[str, Any]
_REFERENCE = re.compile(r"\w+(\.\w+)*:\w+(\.\w+)*")


def check_tools(tools: Mapping[str, Data], faults: Faults) -> None:
    for name, entry in tools.items():
        key, kind = ("tools", name), _kind(name, entry)
        if kind not in OWN_KEYS:
            if not faults.any_inside(key):  # a fault here would hide that of a misspelt key
                faults.add(key, f"needs function, mcp or builtin. {_if_built_in(name)}")
            continue
        for stray in entry.keys() - {*COMMON_KEYS, *OWN_KEYS[kind]}:
            faults.add((*key, stray), f"does nothing for a tool of the kind {kind}. Remove it.")
        _check_reference(entry, key, faults)
        if kind == "mcp":
            _check_server(entry["mcp"], (*key, "mcp"), faults)
        if "searxng_url" in entry and "brave_api_key" in entry:
            faults.add(key, "names two search services. Keep one.")


def check_equipment(agents: list[Data], tools: Mapping[str, Data], faults: Faults) -> None:
    known = [*tools, *BUILT_IN_TOOLS]
    for index, agent in enumerate(agents):
        for place, name in enumerate(agent.get("tools", [])):
            if name and name not in known:
                message = f"{name} is not built in, nor under tools. {one_of(name, known)}"
                faults.add(("agents", index, "tools", place), message)
        for place, validator in enumerate(agent.get("validators", [])):
            _check_validator(validator, tools, ("agents", index, "validators", place), faults)


def _kind(name: str, entry: Data) -> str:
    return next((kind for kind in ("function", "mcp") if kind in entry), entry.get("builtin", name))


def _if_built_in(name: str) -> str:
    return f"Or is it a built-in tool? {one_of(name, BUILT_IN_TOOLS)}"


def _check_reference(section: Data, key: Key, faults: Faults) -> None:
    if "function" in section and not _REFERENCE.fullmatch(section["function"]):
        faults.add((*key, "function"), "names no function. Write it as in checks:has_total.")


def _check_server(server: Data, key: Key, faults: Faults) -> None:
    if bool(server.get("command")) == ("url" in server) and not faults.any_inside(key):
        faults.add(key, "needs either a command or a url. Write one of them.")
    for name, needs in ("env", "command"), ("cwd", "command"), ("headers", "url"):
        if name in server and needs not in server:
            faults.add((*key, name), f"does nothing without {needs}. Remove it.")


def _check_validator(validator: Data, tools: Mapping[str, Data], key: Key, faults: Faults) -> None:
    if not validator and not faults.any_inside(key):
        faults.add(key, "checks nothing. Write a check, as in {min_words: 20}.")
    _check_reference(validator, key, faults)
    for unit in "words", "chars":
        least, most = validator.get(f"min_{unit}"), validator.get(f"max_{unit}")
        if least and most and least > most:
            faults.add(key, f"min_{unit} is above max_{unit}, so nothing could pass. Change one.")
    try:
        re.compile(validator.get("pattern", ""))
    except (re.error, OverflowError) as error:
        faults.add((*key, "pattern"), f"is not a regular expression: {error}. Correct it.")
    if "sql" in validator:
        databases = [name for name, entry in tools.items() if "database_url" in entry]
        if validator["sql"] not in databases:
            remedy = one_of(validator["sql"], databases) if databases else "Add one under tools."
            faults.add((*key, "sql"), f"must name a sql_query tool with a database_url. {remedy}")
