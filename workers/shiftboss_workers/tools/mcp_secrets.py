"""Keeps what an MCP server was given out of what it says."""

import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from itertools import pairwise
from urllib.parse import unquote, unquote_plus

from shiftboss.settings.schema import McpServer

_NAME_OF_A_KEY = re.compile("key|token|secret|passw|auth(?!or(?!iz))|credential|cookie", re.I)
_LOGIN = re.compile(r"://([^/@\s:]*):?([^/\s]*)@")
_LONG = 8  # a shorter value is hidden only as a whole word, or it would riddle the text
_LONG_PATH_PART = 20  # some services put the key in the path


class Secrets:
    def __init__(self, server: McpServer) -> None:
        url = server.url or ""
        address, _, query = url.partition("?")
        in_query = [(name, value) for name, _, value in _split(query.split("&"))]
        given = [*server.env.items(), *server.headers.items(), *in_query]
        flags = [(name, value) for name, _, value in _split(server.command)]
        flags += [pair for pair in pairwise(server.command) if re.fullmatch(r"-[\w-]+", pair[0])]
        keys = [value for name, value in given + flags if _NAME_OF_A_KEY.search(name)]
        keys += [word for key in keys for word in key.split()[1:]]  # after "Bearer"
        keys += _logins([url, *server.command, *server.env.values()])
        keys += [part for part in address.split("/")[3:] if len(part) >= _LONG_PATH_PART]
        self._keys = _pattern([key for key in keys if len(key) >= _LONG])  # not MAX_TOKENS=100
        self._all = _pattern([*keys, *(value for _, value in given)])

    def out_of_message(self, text: str) -> str:
        return self._all.sub("[hidden]", text)

    def out_of_result(self, text: str) -> str:
        """Only what looks like a key, for a result may rightly hold a folder or a time zone."""
        return self._keys.sub("[hidden]", text)


def _split(assignments: Iterable[str]) -> Iterator[tuple[str, str, str]]:
    return (assignment.partition("=") for assignment in assignments)


def _logins(texts: list[str]) -> Iterator[str]:
    for user, password in _LOGIN.findall("\n".join(texts)):
        yield password or user
        yield b64encode(unquote(f"{user}:{password}").encode(errors="replace")).decode()


def _pattern(values: list[str]) -> re.Pattern[str]:
    lines = {line.strip() for value in values for line in value.splitlines()}
    forms = {form for line in lines for form in (line, unquote(line), unquote_plus(line))}
    exact = [
        re.escape(form) if len(form) >= _LONG else rf"(?<!\w){re.escape(form)}(?!\w)"
        for form in sorted(forms, key=len, reverse=True)
        if len(form) > 2
    ]
    return re.compile("|".join(exact) or "(?!)")
