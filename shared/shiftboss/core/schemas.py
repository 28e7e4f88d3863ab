"""Users' JSON Schemas: whether one is sound, and whether a value fits it.

A schema may come from any tenant, so it fetches nothing, and its patterns run against a clock.
"""

import json
import math
import re
import time
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cache
from itertools import islice
from typing import Any

from shiftboss.core.text import UNSTORABLE, clip, code_in

Json = dict[str, Any]
PATTERN_SECONDS = 1
FIT_SECONDS = 2  # of this thread's processor time, for one value
MOST_FAULTS = 5
LONGEST_SCHEMA = 100_000  # characters
_VALUE_START = re.compile(r"[{\[]")
_REFERENCES = ("$ref", "$dynamicRef")
_deadline: ContextVar[float] = ContextVar("deadline")


class Misfit(Exception):
    """The message says what is wrong, in words that a model can act on."""


def schema_fault(schema: Any) -> str | None:
    from jsonschema import SchemaError

    if not isinstance(schema, dict):
        return "is not a JSON Schema. Write an object, as in {type: object}"
    if len(json.dumps(schema)) > LONGEST_SCHEMA:
        return f"is too long. Keep it under {LONGEST_SCHEMA:,} characters"
    try:
        _checker().check_schema(schema)
    except SchemaError as error:
        place = ".".join(map(str, error.absolute_path))
        return f"is not a sound JSON Schema at {place}: {clip(error.message, 200)}. Correct it"
    except (OverflowError, RecursionError) as error:
        return f"is not a sound JSON Schema: {error}. Correct it"
    for part in parts_of(schema):
        if "patternProperties" in part:
            return "uses patternProperties, which is not supported. Use propertyNames"
        if part is not schema and isinstance(part.get("$schema"), str):  # it would stop the clock
            return "has $schema below its top level. Remove it there"
    named = (part.get(keyword) for part in parts_of(schema) for keyword in _REFERENCES)
    for reference in dict.fromkeys(each for each in named if isinstance(each, str)):
        if not _leads_in(schema, reference):
            return f"refers to {clip(reference, 80)}, which it does not hold. Put it under $defs"
    return None


def parts_of(value: Any) -> Iterator[Json]:
    """Every object in a schema, itself included."""
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from parts_of(inner)


def is_strict(schema: Json) -> bool:
    """Whether providers' strict mode takes it: no object has an optional or unnamed field."""
    objects = [part for part in parts_of(schema) if part.get("type") == "object"]
    return schema.get("type") == "object" and all(
        part.get("additionalProperties") is False
        and set(part.get("properties", ())) == set(part.get("required", ()))
        for part in objects
    )


def read_typed(text: str, schema: Json) -> Any:
    """The JSON value in a reply, which may stand in a fence or after a few words."""
    value = _read_json(text)
    check_fit(value, schema)
    return value


def bare(text: str, schema: Json | None) -> str:
    """An output that has passed its checks, without the fence or the words around its JSON."""
    return text if schema is None else json.dumps(_read_json(text), ensure_ascii=False)


def check_fit(value: Any, schema: Json) -> None:
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    plain = {key: part for key, part in schema.items() if key != "$schema"}
    _deadline.set(time.thread_time() + FIT_SECONDS)
    try:
        errors = list(
            islice(_checker()(plain, registry=Registry()).iter_errors(value), MOST_FAULTS)
        )
    except (RecursionError, TimeoutError, Unresolvable) as error:
        raise Misfit(f"The schema could not be applied ({type(error).__name__}).") from None
    if errors:
        raise Misfit(" ".join(f"At {e.json_path}: {clip(e.message, 200)}." for e in errors))


def search(pattern: str, text: str) -> Any:
    """Like `re.search`, but raises TimeoutError rather than hold up the whole process."""
    import regex

    return regex.search(pattern, text, timeout=PATTERN_SECONDS, concurrent=True)


def _read_json(text: str) -> Any:
    start = _VALUE_START.search(text)
    end = max(text.rfind("}"), text.rfind("]")) + 1
    fault = ""
    for guess in text, code_in(text, "json"), text[start.start() : end] if start else text:
        try:
            value = json.loads(guess, strict=False, parse_constant=_finite, parse_float=_finite)
            if any(UNSTORABLE.search(each) for each in _texts_in(value)):
                raise ValueError("it holds a NUL or half a surrogate pair")
        except (ValueError, RecursionError) as error:
            fault = str(error)
        else:
            return value
    raise Misfit(f"It is not JSON: {clip(fault, 200)}.")


def _finite(number: str) -> float:
    if not math.isfinite(value := float(number)):
        raise ValueError(f"{number} is not a number that JSON can hold")
    return value


def _texts_in(value: Any, depth: int = 0) -> Iterator[str]:
    if depth > 64:
        raise ValueError("it is nested too deeply")
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts_in(inner, depth + 1)


def _leads_in(schema: Json, reference: str) -> bool:
    """Whether it names a part of the schema that is a sound schema itself."""
    from jsonschema import SchemaError
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    try:
        resolver = Registry().resolver_with_root(DRAFT202012.create_resource(schema))
        _checker().check_schema(resolver.lookup(reference).contents)
    except (Unresolvable, SchemaError, OverflowError, RecursionError, ValueError, TypeError):
        return False
    return True


@cache
def _checker() -> Any:
    from jsonschema import Draft202012Validator, ValidationError, validators

    def pattern(_: Any, wanted: str, value: Any, __: Any) -> Iterator[ValidationError]:
        if isinstance(value, str) and not search(wanted, value):
            yield ValidationError(f"{value!r} does not match {wanted!r}")

    def timed(check: Any) -> Any:
        def in_time(*arguments: Any) -> Any:
            if time.thread_time() > _deadline.get():
                raise TimeoutError
            return check(*arguments)

        return in_time

    extend: Any = validators.extend
    checks = {**Draft202012Validator.VALIDATORS, "pattern": pattern}
    return extend(Draft202012Validator, {name: timed(each) for name, each in checks.items()})
