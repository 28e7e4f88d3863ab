"""Reads YAML into plain data, and notes the line of every key.

Scalars stay as the text that was written. The schema alone decides what is a number, so an
`api_key` of 007 keeps its zeros, and `true` never counts as 1.
"""

import warnings
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from shiftboss.settings.environment import expand
from shiftboss.settings.faults import Faults, Key
from shiftboss.settings.syntax import explain_syntax

_STANDARD_TAG = "tag:yaml.org,2002:"
_MAX_DEPTH = 40
_MAX_VALUES = 100_000
_TYPED = tuple(f"{_STANDARD_TAG}{kind}" for kind in ("int", "float", "bool"))

Entries = dict[str, tuple[Node, Node]]


class Unquoted(str):
    """Text that YAML would read as a number or a switch. Only free-form JSON takes it as such."""


def read_document(text: str, faults: Faults) -> Any:
    """Dicts, lists, strings and None, with `${NAME}` filled in. Raises if the YAML is broken."""
    try:
        with warnings.catch_warnings(action="ignore"):  # they quote the file, keys and all
            root = YAML(typ="safe", pure=True).compose(text)
        return None if root is None else _convert(root, (), faults)
    except YAMLError as error:
        faults.add_line(*explain_syntax(error, text))
    except RecursionError:
        faults.add_line(1, "the file nests without end. Remove the *alias that refers to itself.")
    raise faults.error()


def _convert(node: Node, key: Key, faults: Faults) -> Any:
    faults.lines.setdefault(key, _line(node))
    if len(key) > _MAX_DEPTH or len(faults.lines) > _MAX_VALUES:
        faults.add_line(_line(node), "this repeats or nests too much. Check each *alias in it.")
        raise faults.error()
    tag = str(node.tag)
    if not tag.startswith(_STANDARD_TAG) or tag.startswith(f"{_STANDARD_TAG}python"):
        faults.add(key, "starts with a YAML tag (!). Remove the tag, or put the value in quotes.")
    if isinstance(node, SequenceNode):
        return [_convert(item, (*key, index), faults) for index, item in enumerate(node.value)]
    if isinstance(node, MappingNode):
        entries = _entries(node, faults)
        faults.lines |= {(*key, name): _line(label) for name, (label, _) in entries.items()}
        return {name: _convert(value, (*key, name), faults) for name, (_, value) in entries.items()}
    if tag in _TYPED:
        return Unquoted(node.value)
    return None if tag == f"{_STANDARD_TAG}null" else expand(node.value, key, faults)


def _entries(node: MappingNode, faults: Faults) -> Entries:
    """A mapping's own keys, laid over those that `<<` brings in."""
    own: Entries = {}
    for label, value in node.value:
        if not isinstance(label, ScalarNode):
            faults.add_line(_line(label), "a key must be a name. Put text with { or [ in quotes.")
        elif label.value in own:
            first = _line(own[label.value][0])
            faults.add_line(
                _line(label), f"{label.value} is already set on line {first}. Keep one of the two."
            )
        else:
            own[label.value] = (label, value)
    return _merged(*own.pop("<<"), faults) | own if "<<" in own else own


def _merged(label: Node, value: Node, faults: Faults) -> Entries:
    merged: Entries = {}
    for source in value.value if isinstance(value, SequenceNode) else [value]:
        if isinstance(source, MappingNode):
            merged = _entries(source, faults) | merged
        else:
            faults.add_line(_line(label), "<< copies a section. Write it as in `<<: *name`.")
    return merged


def _line(node: Node) -> int:
    return int(node.start_mark.line) + 1
