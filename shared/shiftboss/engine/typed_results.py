"""A typed result: the one value in a reply that fits a schema."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from shiftboss.util.json_reading import (
    Unreadable,
    comparable,
    dump,
    load,
    parse,
    respelled,
    scan,
    spelled_as,
)
from shiftboss.util.json_schema import Checker, Json, Misfit, misfit
from shiftboss.util.text import UNSTORABLE, clip, code_in

if TYPE_CHECKING:
    from jsonschema import ValidationError

MOST_ROUNDS = 8  # each may bring one more level of a value to its schema's spelling
MENDED_IN_A_ROUND = 1000
_LABELLED = re.compile(r"[-*#\s]*+[\"`]?(\w[\w -]{0,60}?)[\"`*]{0,2}[:\uff1a](?:\*\*)?(.*)")
_LEAD_IN = re.compile(r"(?:\w+ ){0,2}\w+: |(?:the|my|it) (?:\w+ ){0,5}is:? ", re.IGNORECASE)
_CITATION = re.compile(r" ?\[\d{1,3}\]")
_LIKE_JSON = re.compile(r"""["\u201c\u201d{}\[\]]|^['\u2018]""")
_SENTENCE = re.compile(r"[.!?\u3002]$|^(?:\S+ ){6}")
_WORD = re.compile(r"-?\w+(?:\.\d+)?")
_OUT_OF = re.compile(r"([\d.]{1,20}) ?(?:/|out of) ?(\d{1,20})")
_NUL = re.compile(r"(?<!\\)(?:\\\\)*+\\u0000")


def read_typed(text: str, schema: Json | bool) -> Any:
    return load(bare(text, schema))


def bare(text: str, schema: Json | bool | None) -> str:
    """The value as plain JSON, with its numbers as they were written. Raises Misfit."""
    return text if schema is None else _bare(text, json.dumps(schema))


def check_holds(text: str, schema: Json) -> None:
    """For an output that is passed on as it is, so its JSON must need no mending."""
    wanted = comparable(parse(bare(text, schema)))
    sources = [text, code_in(text, "json")]
    with suppress(Unreadable):
        sources += [each.source for each in scan(text).values]
    for source in sources:
        with suppress(ValueError, RecursionError):
            json.loads(source, strict=False)
            if comparable(parse(source)) == wanted:
                return
    raise Misfit(f"Write it as exact JSON: {clip(bare(text, schema), 200)}")


@lru_cache(maxsize=16)  # an output is read several times on its way, and must read the same
def _bare(text: str, schema: str) -> str:
    try:
        written = dump(_read(text, Checker(json.loads(schema))))
    except Unreadable as error:
        raise Misfit(f"It is not JSON: {error}.") from None
    if UNSTORABLE.search(written) or _NUL.search(written):
        raise Misfit("It is not JSON: it holds a NUL or half a surrogate pair.")
    return written


def _read(text: str, checker: Checker) -> Any:
    for whole in text, text.strip().removeprefix("```json").strip("`"):
        with suppress(Unreadable):
            return _fitted(parse(whole), checker)
    found = scan(text)
    # "Use {} if there is none" must not win over a value that does not fit.
    values = [each for each in found.values if each.value] or found.values
    fitting, misfits = [], []
    for each in values:
        value, errors = _mended(each.value, checker)
        if errors:
            misfits.append((len(each.source), errors))
        else:
            fitting.append(replace(each, value=value))
    if fitting:
        return found.only(fitting)
    if found.broken:
        raise Unreadable(found.broken[-1].error)
    if misfits:
        raise misfit(max(misfits, key=lambda each: each[0])[1])
    lines = [line.strip() for line in text.splitlines() if line.strip() and "```" not in line]
    if members := _labelled(lines, checker.schema):
        return _fitted(members, checker)
    return _scalar(lines, checker)


def _labelled(lines: list[str], schema: Any) -> Json | None:
    """Lines such as `**City:** Lima`. Other lines may only come first, or a value may run on."""
    names = schema.get("properties", ()) if isinstance(schema, dict) else ()
    members: Json = {}
    for line in lines:
        found = _LABELLED.fullmatch(line)
        name = spelled_as(found[1], names) if found else ""
        if found and name in names and name not in members:
            members[name] = _unwrapped(found[2])
        elif members:
            return None
    for name, written in members.items():
        if not written or _LIKE_JSON.search(written):
            members[name] = parse(written.removesuffix(","))
    return members


def _scalar(lines: list[str], checker: Checker) -> Any:
    """A lone number, word or string, if the schema asks for one and the reply offers no other."""
    if not checker.errors([]) or not checker.errors({}):
        raise Unreadable("it has no object or array")
    lines = [_CITATION.sub("", line).replace("**", "") for line in lines if line[-1] != ":"]
    quoted, values, remarks = [], [], []
    for line in dict.fromkeys(lines):
        lead_in = _LEAD_IN.match(line)
        piece = _unwrapped(line[lead_in.end() :] if lead_in else line)
        if _LIKE_JSON.match(piece):
            quoted.append(_fitted(parse(piece.removesuffix(".")), checker))
        elif fitting := _fitting([_unwrapped(line), piece], checker):
            values += fitting
        else:
            remarks += _WORD.findall(line)
    if values and not quoted:
        values += _fitting(remarks, checker)
    found = quoted or values
    # Any sentence fits a plain string, so only quotes can show that it is the result.
    is_prose = not quoted and any(isinstance(s, str) and _SENTENCE.search(s) for s in found)
    if is_prose or len(set(map(comparable, found))) != 1:
        raise Unreadable("it has no one clear value that fits")
    return found[0]


def _fitting(pieces: list[str], checker: Checker) -> list[Any]:
    values = []
    for piece in dict.fromkeys(each for each in pieces if each and not _LIKE_JSON.search(each)):
        readings = (_mended(each, checker) for each in (piece, piece.rstrip(".!")))
        values += [value for value, errors in readings if not errors][:1]
    return values


def _unwrapped(text: str) -> str:
    text = text.strip()
    wrapped = re.fullmatch(r"(\*\*|`)([^*`]+)\1\.?", text)
    return wrapped[2] if wrapped else text


def _fitted(value: Any, checker: Checker) -> Any:
    value, errors = _mended(value, checker)
    if errors:
        raise misfit(errors)
    return value


def _mended(value: Any, checker: Checker) -> "tuple[Any, list[ValidationError]]":
    """The value in its schema's spelling, and the errors that are left. What fits is untouched."""
    holder = [value]
    for _ in range(MOST_ROUNDS):
        errors, changed = checker.errors(holder[0], MENDED_IN_A_ROUND), False
        for error in takewhile(lambda _: time.thread_time() < checker.deadline, _causes(errors)):
            changed |= _mend(holder, error)
        if not changed:
            return holder[0], errors
    return holder[0], checker.errors(holder[0])


def _causes(errors: "list[ValidationError]") -> "Iterator[ValidationError]":
    for error in errors:
        yield from _causes(error.context) if error.context else [error]


def _mend(holder: list[Any], error: "ValidationError") -> bool:
    """Whether the part that the error is about could be respelled."""
    parent: Any = holder
    *path, key = 0, *error.absolute_path
    try:
        for step in path:
            parent = parent[step]
        if parent[key] is not error.instance:
            return False
    except (LookupError, TypeError):  # another error has led to a change on the way there
        return False
    meant = _meant(error.instance, error.validator, error.schema)
    if meant == error.instance:
        return False
    parent[key] = meant
    return True


def _meant(written: Any, keyword: Any, schema: Any) -> Any:
    match keyword, written:
        case "required" | "additionalProperties", dict():
            required = schema.get("required")
            names = {*schema.get("properties", ()), *(required if type(required) is list else ())}
            return respelled(written, names)
        case "enum" | "const", str():
            choices = schema["enum"] if keyword == "enum" else [schema["const"]]
            literal = _literal(written, schema)
            if comparable(literal) in map(comparable, choices):
                return literal
            return spelled_as(written, [each for each in choices if isinstance(each, str)])
        case "type", str():
            literal = _literal(written, schema)
            return literal if _is_of_type(literal, schema["type"]) else written
    return written


def _literal(text: str, schema: Json) -> Any:
    """What a string such as "12", "yes" or "8/10" stands for. Or else the string."""
    text = text.strip()
    if (score := _OUT_OF.fullmatch(text)) and int(score[2]) == schema.get("maximum"):
        text = score[1]
    with suppress(Unreadable):
        return parse({"yes": "true", "no": "false"}.get(text.lower(), text))
    return text


def _is_of_type(value: Any, types: Any) -> bool:
    names = {bool: "boolean", dict: "object", list: "array", str: "", type(None): "null"}
    wanted = types if isinstance(types, list) else [types]
    if type(value) in names:
        return names[type(value)] in wanted
    return "number" in wanted or "integer" in wanted
