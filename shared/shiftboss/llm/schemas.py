"""JSON Schemas, rewritten into the part of the language that a provider takes.

What is sent only guides the model. Its reply is always checked against the exact schema, so a
rule that is left out here is named in the description, and still enforced.
"""

import json
from collections.abc import Callable, Collection
from typing import Any

from shiftboss.llm.types import Json

_BY_NAME = ("properties", "$defs", "definitions")
_LISTED = ("anyOf", "oneOf", "allOf", "prefixItems", "items")
_SINGLE = ("items", "additionalProperties")
_REMARKS = ("$schema", "$id", "$comment", "title", "examples", "discriminator")
_STRUCTURE = {
    *("type", "description", "enum", "const", "anyOf", "items", "$ref"),
    *("required", "additionalProperties", *_BY_NAME),
}
_TYPED_BY = ("type", "enum", "const", "anyOf", "$ref")
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")

# The rules that each structured output enforces beside the structure.
STRICT_RULES = ("minimum", "maximum", "multipleOf", "minItems", "maxItems", "pattern", "format")
CLOSED_RULES = ("format",)


def for_tool(schema: Json) -> Json:
    """A tool's parameters as every provider takes them: a plain object, with `items` in arrays."""
    root = _rewritten(schema, _portable)
    branches = [
        branch
        for key in ("allOf", "anyOf", "oneOf")
        for branch in root.get(key, ())
        if isinstance(branch, dict)
    ]
    properties = {k: v for each in (*branches, root) for k, v in each.get("properties", {}).items()}
    plain = _described(root, [key for key in root if key in ("allOf", "anyOf", "oneOf", "not")])
    return plain | {"type": "object", "properties": properties}


def for_strict_output(schema: Json) -> tuple[Json, bool]:
    """For OpenAI's strict mode and its like. Also says whether the result can be strict."""
    closed = _closed(schema, STRICT_RULES)
    if closed and is_strict(closed):
        return closed, True
    return _rewritten(schema, _portable), False


def for_closed_output(schema: Json) -> Json | None:
    """For Anthropic, which takes optional fields but has no loose mode. None if it cannot be."""
    return _closed(schema, CLOSED_RULES)


def is_strict(schema: Json) -> bool:
    """Whether it is an object, and no object in it has an optional or an unnamed field."""
    return schema.get("type") == "object" and all(
        part.get("additionalProperties") is False
        and _names(part.get("required")) == _names(part.get("properties"))
        for part in _subschemas(schema)
        if _is(part, "object")
    )


def _names(names: Any) -> list[str]:
    return sorted(names) if isinstance(names, list | dict) else []


def _closed(schema: Json, rules: Collection[str]) -> Json | None:
    """With every object closed to unnamed fields, unless some part needs them or has no type."""

    def close(part: Json) -> Json:
        part = _portable(part)
        if "oneOf" in part and "anyOf" not in part:
            part["anyOf"] = part.pop("oneOf")
        if _is(part, "object") and part.get("properties") and "patternProperties" not in part:
            part.setdefault("additionalProperties", False)
        if "$ref" in part:  # it may have nothing beside it
            return {key: part[key] for key in ("$ref", "$defs", "definitions") if key in part}
        known = [rule for rule in rules if rule != "format" or part.get(rule) in _FORMATS]
        part = {key: value for key, value in part.items() if key not in _REMARKS}
        return _described(part, [key for key in part if key not in (*_STRUCTURE, *known)])

    closed = _rewritten(schema, close)
    return None if any(map(_is_open, _subschemas(closed))) or _extends(schema) else closed


def _is_open(part: Json) -> bool:
    if _is(part, "object"):
        unnamed = set(_names(part.get("required"))) - set(_names(part.get("properties")))
        return bool(unnamed) or part.get("additionalProperties") is not False
    return not any(key in part for key in _TYPED_BY)


def _extends(schema: Json) -> bool:
    """Whether an object gets fields from elsewhere, which closing it would shut out."""
    joins = ("allOf", "anyOf", "oneOf", "$ref", "if", "dependentSchemas", "dependencies")
    return any(
        "properties" in part and any(k in part for k in joins) for part in _subschemas(schema)
    )


def _portable(part: Json) -> Json:
    """A tuple becomes a list of any of its members, and every array names its items."""
    part = {key: value for key, value in part.items() if key != "$schema"}
    members, rest = part.pop("prefixItems", []), part.get("items")
    if isinstance(rest, list):  # a tuple, before 2020-12
        members, rest = rest, part.pop("additionalItems", None)
    if members:
        choices = [each for each in (*members, rest) if isinstance(each, dict)]
        unique = list({json.dumps(each, sort_keys=True): each for each in choices}.values())
        part["items"] = {"anyOf": unique} if len(unique) > 1 else next(iter(unique), {})
        if len(unique) > 1:
            part = _described(part | {"in order": members}, ["in order"])
    elif _is(part, "array") and not isinstance(rest, dict):
        part["items"] = {}
    return part


def _described(part: Json, keys: Collection[str]) -> Json:
    """With these keywords moved into the description."""
    if not keys:
        return part
    rules = ", ".join(f"{key}: {json.dumps(part[key], ensure_ascii=False)}" for key in keys)
    rest = {key: value for key, value in part.items() if key not in keys}
    return rest | {"description": f"{part.get('description', '')} ({rules})".strip()}


def _is(part: Json, type: str) -> bool:
    named = part.get("type")
    return type in named if isinstance(named, list) else named == type


def _rewritten(schema: Json, change: Callable[[Json], Json]) -> Json:
    """A copy with `change` applied to each subschema, the innermost first."""

    def inner(value: Any) -> Any:
        return _rewritten(value, change) if isinstance(value, dict) else value

    part = dict(schema)
    for key, value in schema.items():
        if key in _BY_NAME and isinstance(value, dict):
            part[key] = {name: inner(each) for name, each in value.items()}
        elif key in _LISTED and isinstance(value, list):
            part[key] = [inner(each) for each in value]
        elif key in _SINGLE:
            part[key] = inner(value)
    return change(part)


def _subschemas(schema: Json) -> list[Json]:
    found: list[Json] = []

    def note(part: Json) -> Json:
        found.append(part)
        return part

    _rewritten(schema, note)
    return found
