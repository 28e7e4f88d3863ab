"""Users' JSON Schemas: whether one is valid, and whether a value fits it.

A schema may come from any tenant, so it fetches nothing, and its patterns run against a clock.
jsonschema is slow to import, so it is imported when the first schema is met.
"""

import json
import math
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, Any

from shiftboss.util.json_reading import Number
from shiftboss.util.json_schema_drafts import PATTERN_SECONDS, check_size, compiled
from shiftboss.util.text import clip

if TYPE_CHECKING:
    from jsonschema import ValidationError

Json = dict[str, Any]
FIT_SECONDS = 2  # of this thread's processor time, for one reply
MOST_ERRORS = 5
LONGEST_SCHEMA = 100_000  # characters
# What jsonschema and referencing raise on a schema that they cannot follow.
_LIBRARY_ERRORS = (
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)


class Misfit(Exception):
    """The message says what is wrong, in words that a model can act on."""


class _InvalidSchema(Exception):
    """The message goes on from "The schema", and gives the remedy."""


def schema_error(schema: Any) -> str | None:
    if not isinstance(schema, dict | bool):
        return "is not a JSON Schema. Write an object, as in {type: object}"
    try:
        written = json.dumps(schema)
        if len(written) > LONGEST_SCHEMA:
            return f"is too long. Keep it under {LONGEST_SCHEMA:,} characters"
        return _error_in(written) if isinstance(schema, dict) else None
    except _LIBRARY_ERRORS as error:
        return _not_valid(error)


@lru_cache(maxsize=64)  # a batch's jobs mostly share their schema
def _error_in(schema: str) -> str | None:
    try:
        _check_valid(_exact(json.loads(schema)))
    except _InvalidSchema as error:
        return str(error)
    except _LIBRARY_ERRORS as error:
        return _not_valid(error)
    return None


def _not_valid(error: Exception) -> str:
    return f"is not a sound JSON Schema: {clip(str(error), 200)}. Correct it"


def schema_for_output(schema: Any) -> Json:
    """A valid schema as an object, which is what providers take. Raises ValueError otherwise."""
    if schema is False:
        raise ValueError("is false, which no output fits. Write an object, or leave it out")
    if error := schema_error(schema):
        raise ValueError(error)
    return {} if schema is True else dict(schema)


def check_fit(value: Any, schema: Json | bool) -> None:
    if errors := Checker(schema).errors(_exact(value)):
        raise misfit(errors)


def misfit(errors: "list[ValidationError]") -> Misfit:
    sentences = (f"At {e.json_path}: {clip(e.message, 200)}." for e in errors[:MOST_ERRORS])
    return Misfit(" ".join(sentences))


def search(pattern: str, text: str) -> Any:
    """Like `re.search`, but raises TimeoutError rather than hold up the whole process."""
    import regex

    return regex.search(pattern, text, timeout=PATTERN_SECONDS, concurrent=True)


class Checker:
    """One schema, and one allowance of time for all the values that are tried against it."""

    def __init__(self, schema: Json | bool) -> None:
        from shiftboss.util.json_schema_drafts import LATEST

        self.schema = _exact(schema)
        with suppress(*_LIBRARY_ERRORS):  # `errors` will say so
            list(_subschemas(self.schema, LATEST))
        self.deadline = time.thread_time() + FIT_SECONDS

    def errors(self, value: Any, most: int = MOST_ERRORS) -> "list[ValidationError]":
        """The value's numbers must be exact, as `reading` gives them."""
        from jsonschema.exceptions import UnknownType
        from referencing.exceptions import Unresolvable

        from shiftboss.util.json_schema_drafts import errors_in

        try:
            return errors_in(value, self.schema, deadline=self.deadline, most=most)
        except (TimeoutError, UnknownType, Unresolvable, *_LIBRARY_ERRORS) as error:
            raise Misfit(f"The schema could not be applied ({type(error).__name__}).") from None


def _exact(value: Any) -> Any:
    """A copy in which each float is the decimal that it prints as."""
    if isinstance(value, dict):
        return {key: _exact(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_exact(each) for each in value]
    return Number(repr(value)) if isinstance(value, float) else value


def _subschemas(schema: Any, draft: Any) -> Iterator[tuple[Json, Any]]:
    """Each with its draft, outermost first. On the way, each is put in the form that
    `referencing` can follow, which has the same meaning.
    """
    from shiftboss.util.json_schema_drafts import draft_named

    if not isinstance(schema, dict):
        return
    if declared := draft_named(schema.get("$schema")):
        draft, schema["$schema"] = declared, declared.META_SCHEMA["$schema"]
    yield schema, draft
    if "extends" in draft.VALIDATORS and isinstance(schema.get("extends"), dict):
        schema["extends"] = [schema["extends"]]
    if isinstance(needs := schema.get("dependencies"), dict):  # it takes all to be like the first
        schema["dependencies"] = dict(sorted(needs.items(), key=lambda n: isinstance(n[1], dict)))
    for inner in _specification(draft).subresources_of(schema):
        yield from _subschemas(inner, draft)


def _specification(draft: Any) -> Any:
    from referencing.jsonschema import specification_with

    return specification_with(draft.META_SCHEMA["$schema"])


def _check_valid(schema: Json) -> None:
    """Check the schema, and whatever else its references lead to."""
    from jsonschema_specifications import REGISTRY  # type: ignore[import-untyped]

    from shiftboss.util.json_schema_drafts import LATEST, draft_named

    draft = draft_named(schema.get("$schema")) or LATEST
    checked = _check_form(schema, draft)
    leads_to: dict[int, list[int]] = {}  # by id: the parts that a part applies to the same value
    root = _specification(draft).create_resource(schema)
    uri = root.id() or ""
    waiting = [(schema, draft, REGISTRY.with_resource(uri, root).crawl().resolver(uri))]
    while waiting:
        part, draft, resolver = waiting.pop()
        if not isinstance(part, dict) or id(part) in leads_to:
            continue
        draft = draft_named(part.get("$schema")) or draft
        leads_to[id(part)] = list(map(id, _in_place(part, draft)))
        for keyword in {"$ref", "$dynamicRef"} & part.keys() & draft.VALIDATORS.keys():
            target = _follow(part[keyword], draft, resolver, checked)
            waiting.append((target.contents, draft, target.resolver))
            if keyword == "$ref":  # where the other leads depends on the way there
                leads_to[id(part)].append(id(target.contents))
        for inner in _specification(draft).create_resource(part).subresources():
            if isinstance(inner.contents, dict):
                waiting.append((inner.contents, draft, resolver.in_subresource(inner)))
    try:
        TopologicalSorter(leads_to).prepare()
    except CycleError:
        raise _InvalidSchema(
            "has a $ref that leads back to itself, so no check could end. "
            "Refer back only from within properties or items"
        ) from None


def _in_place(part: Json, draft: Any) -> Iterator[Any]:
    """The subschemas that apply to the value itself, rather than to one of its members."""
    for keyword in part.keys() & draft.VALIDATORS.keys():
        match keyword, part[keyword]:
            case "allOf" | "anyOf" | "oneOf" | "extends", list(inner):
                yield from inner
            case "dependentSchemas" | "dependencies", dict(inner):
                yield from inner.values()
            case "if", inner:
                yield from (inner, part.get("then"), part.get("else"))
            case "not", inner:
                yield inner


def _follow(reference: Any, draft: Any, resolver: Any, checked: set[int]) -> Any:
    from referencing.exceptions import Unresolvable

    try:
        target = resolver.lookup(reference)
        if id(target.contents) not in checked and not isinstance(target.contents, bool):
            checked |= _check_form(target.contents, draft)
    except (Unresolvable, _InvalidSchema, *_LIBRARY_ERRORS):
        shown = clip(str(reference), 80)
        raise _InvalidSchema(
            f"refers to {shown}, which it does not hold. Put it under $defs"
        ) from None
    return target


def _check_form(schema: Any, outer_draft: Any) -> set[int]:
    """Check it against its draft's metaschema. Returns the ids of its subschemas."""
    if not isinstance(schema, dict):
        raise _InvalidSchema("is not a JSON Schema")
    checked = set()
    for part, draft in _subschemas(schema, outer_draft):
        if part is schema or "$schema" in part:
            _check_draft(part, draft)
        for pattern in [part.get("pattern", ""), *part.get("patternProperties", ())]:
            try:
                check_size(pattern)
                compiled(pattern)
            except ValueError as error:
                shown = clip(pattern, 80)
                raise _InvalidSchema(
                    f"cannot use the pattern {shown}: {error}. Correct it"
                ) from None
        checked.add(id(part))
    return checked


def _check_draft(schema: Json, draft: Any) -> None:
    from shiftboss.util.json_schema_drafts import DRAFTS, draft_named, errors_in

    def own(part: Any) -> Any:
        """Without the subschemas that declare a draft, which have their own check."""
        if not isinstance(part, dict):
            return list(map(own, part)) if isinstance(part, list) else part
        apart = part is not schema and draft_named(part.get("$schema"))
        return {} if apart else {key: own(each) for key, each in part.items()}

    if "$schema" in schema and not draft_named(schema["$schema"]):
        raise _InvalidSchema(
            f"has the unknown $schema {clip(str(schema['$schema']), 80)}. "
            f"Remove it, or give the address of one of these drafts: {', '.join(DRAFTS)}"
        )
    for error in errors_in(own(schema), draft.META_SCHEMA, deadline=math.inf, most=1):
        place = ".".join(map(str, error.absolute_path)) or "its top"
        remedy = "" if "$schema" in schema else ", or name its draft in $schema if it is an old one"
        raise _InvalidSchema(
            f"is not a sound JSON Schema at {place}: {clip(error.message, 200)}. Correct it{remedy}"
        )
