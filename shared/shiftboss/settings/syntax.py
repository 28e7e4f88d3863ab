"""Explains broken YAML. The parser's own words are never shown: they quote the file."""

import re

from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError

_BY_PROBLEM = {
    "undefined alias": "this *alias has no &anchor above it. Add one, or put the value in quotes.",
    "another document": "a second document starts here. Remove the --- line.",
    "escape": "a backslash is special inside double quotes. Use single quotes.",
    "quoted scalar": "a quote that opens here is never closed. Close it.",
    "flow mapping": "the { } here is broken. Close it, put commas between keys, and quote text.",
    "flow sequence": "the [ ] here is broken. Close it, put commas between items, and quote text.",
    "cannot start any token": "a value cannot start with this character. Put it in quotes.",
    "simple key": "this is not a key. Write `key: value`, with a space after the colon.",
    "mapping values": (
        "a colon is out of place. Put text that holds a colon in quotes, and check that this "
        "line and the one above are indented alike and have a space after the key's colon."
    ),
}
_POINTS_AT_START = ("quoted scalar", "flow mapping", "flow sequence", "simple key")
_OTHERWISE = "this is not valid YAML. Check the indentation, and put text with symbols in quotes."


def explain_syntax(error: YAMLError, text: str) -> tuple[int, str]:
    """The line to look at, and what to do there."""
    if isinstance(error, ReaderError):
        line = text.count("\n", 0, error.position) + 1
        return line, "there is a control character here. Remove it, and save the file as UTF-8."
    if not isinstance(error, MarkedYAMLError) or error.problem_mark is None:
        return 1, _OTHERWISE
    mark = error.problem_mark
    if text[: mark.index + 1].endswith("${"):
        return mark.line + 1, 'inside { } or [ ], a variable needs quotes. Write "${NAME}".'
    if text.startswith("```", mark.index):
        return mark.line + 1, "this is a Markdown code fence. Remove the lines that start with ```."
    for number, row in enumerate(text.split("\n")[: mark.line + 1], start=1):
        if number >= mark.line and (cause := _wrong_space(row)):
            return number, cause
    said = f"{error.context} {error.problem}"
    for sign, cause in _BY_PROBLEM.items():
        if sign in said:
            start = error.context_mark if sign in _POINTS_AT_START else None
            return (start or mark).line + 1, cause
    return mark.line + 1, _OTHERWISE


def _wrong_space(row: str) -> str | None:
    settings = row.partition("#")[0]
    if "\t" in settings:
        return "YAML does not allow a tab here. Use spaces."
    if re.search(r"[^\S ]", settings):
        return "there is a no-break space here. Use ordinary spaces."
    return None
