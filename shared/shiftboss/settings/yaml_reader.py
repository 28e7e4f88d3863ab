"""Reads YAML into plain data, fills in `${NAME}`, and notes the line of every key.

Scalars stay as the text that was written. The schema alone decides what is a number, so an
`api_key` of 007 keeps its zeros, and `true` never counts as 1.
"""

import os
import re
import warnings
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from shiftboss.settings.errors import Errors, Key

_STANDARD_TAG = "tag:yaml.org,2002:"
_MAX_DEPTH = 40
_MAX_VALUES = 100_000
_TYPED = tuple(f"{_STANDARD_TAG}{kind}" for kind in ("int", "float", "bool"))
Entries = dict[str, tuple[Node, Node]]


class Unquoted(str):
    """Text that YAML would read as a number or a switch. Only free-form JSON takes it as such."""


def read_yaml(text: str, errors: Errors) -> Any:
    """Dicts, lists, strings and None, with `${NAME}` filled in. Raises if the YAML is broken."""
    try:
        with warnings.catch_warnings(action="ignore"):  # they quote the file, keys and all
            root = YAML(typ="safe", pure=True).compose(text)
        return None if root is None else _convert(root, (), errors)
    except YAMLError as error:
        errors.add_line(*_explain_syntax(error, text))
    except RecursionError:
        errors.add_line(1, "the file nests without end. Remove the *alias that refers to itself.")
    raise errors.exception()


def _convert(node: Node, key: Key, errors: Errors) -> Any:
    errors.lines.setdefault(key, _line(node))
    if len(key) > _MAX_DEPTH or len(errors.lines) > _MAX_VALUES:
        errors.add_line(_line(node), "this repeats or nests too much. Check each *alias in it.")
        raise errors.exception()
    tag = str(node.tag)
    if not tag.startswith(_STANDARD_TAG) or tag.startswith(f"{_STANDARD_TAG}python"):
        errors.add(key, "starts with a YAML tag (!). Remove the tag, or put the value in quotes.")
    if isinstance(node, SequenceNode):
        return [_convert(item, (*key, index), errors) for index, item in enumerate(node.value)]
    if isinstance(node, MappingNode):
        entries = _entries(node, errors)
        errors.lines |= {(*key, name): _line(label) for name, (label, _) in entries.items()}
        return {name: _convert(value, (*key, name), errors) for name, (_, value) in entries.items()}
    if tag in _TYPED:
        return Unquoted(node.value)
    return None if tag == f"{_STANDARD_TAG}null" else _expand_variables(node.value, key, errors)


def _entries(node: MappingNode, errors: Errors) -> Entries:
    """A mapping's own keys, laid over those that `<<` brings in."""
    own: Entries = {}
    for label, value in node.value:
        if not isinstance(label, ScalarNode):
            errors.add_line(_line(label), "a key must be a name. Put text with { or [ in quotes.")
        elif label.value in own:
            first = _line(own[label.value][0])
            errors.add_line(
                _line(label), f"{label.value} is already set on line {first}. Keep one of the two."
            )
        else:
            own[label.value] = (label, value)
    return _merged(*own.pop("<<"), errors) | own if "<<" in own else own


def _merged(label: Node, value: Node, errors: Errors) -> Entries:
    merged: Entries = {}
    for source in value.value if isinstance(value, SequenceNode) else [value]:
        if isinstance(source, MappingNode):
            merged = _entries(source, errors) | merged
        else:
            errors.add_line(_line(label), "<< copies a section. Write it as in `<<: *name`.")
    return merged


def _line(node: Node) -> int:
    return int(node.start_mark.line) + 1


# Environment variables

_VARIABLE = re.compile(
    r"\$\$\{"  # the escape
    r"|\$\{(?P<name>[A-Za-z_][A-Za-z0-9_]*)(?::-(?P<default>(?:(?!\$\{)[^}])*))?\}"
    r"|\$\{"  # a broken reference
)


def _expand_variables(text: str, key: Key, errors: Errors) -> str:
    """As in a shell, the default also stands in for a variable that is empty."""
    problems: list[str] = []

    def fill(match: re.Match[str]) -> str:
        name, default = match["name"], match["default"]
        if match[0] == "$${":
            return "${"
        if name is None:
            problems.append(
                "has a ${ that is neither ${NAME} nor ${NAME:-default}. "
                "Correct it, or write $${ to keep it as text."
            )
        elif default is not None:
            return os.environ.get(name) or default
        elif name not in os.environ:
            problems.append(
                f"the environment variable {name} is not set. "
                f"Set it, or give a default, as in ${{{name}:-value}}."
            )
        return os.environ.get(name or "", "")

    filled = _VARIABLE.sub(fill, text)
    if problems:
        errors.add(key, " Also, ".join(dict.fromkeys(problems)))
    return filled


# Syntax errors. The parser's own messages are never shown, as they quote the file.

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
_INVALID_YAML = (
    "this is not valid YAML. Check the indentation, and put text with symbols in quotes."
)


def _explain_syntax(error: YAMLError, text: str) -> tuple[int, str]:
    """The line to look at, and what to do there."""
    if isinstance(error, ReaderError):
        line = text.count("\n", 0, error.position) + 1
        return line, "there is a control character here. Remove it, and save the file as UTF-8."
    if not isinstance(error, MarkedYAMLError) or error.problem_mark is None:
        return 1, _INVALID_YAML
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
    return mark.line + 1, _INVALID_YAML


def _wrong_space(row: str) -> str | None:
    settings = row.partition("#")[0]
    if "\t" in settings:
        return "YAML does not allow a tab here. Use spaces."
    if re.search(r"[^\S ]", settings):
        return "there is a no-break space here. Use ordinary spaces."
    return None
