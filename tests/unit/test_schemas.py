"""Users' JSON Schemas: which are refused, and what fits them."""

import socket

import pytest

from shiftboss.core.schemas import Misfit, is_strict, read_typed, schema_fault

DRAFT = "https://json-schema.org/draft/2020-12/schema"
TOTAL = {"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}
TREE = {"type": "array", "items": {"$ref": "#"}}
SLOW = {"pattern": "^(a|a)*$"}


@pytest.mark.parametrize(
    "schema",
    [
        {},
        TOTAL,
        TREE,
        {"$defs": {"n": {"type": "integer"}}, "items": {"$ref": "#/$defs/n"}},
        {"$defs": {"any": True}, "$ref": "#/$defs/any"},
        {"$schema": "http://json-schema.org/draft-07/schema#", "definitions": {"t": TOTAL}}
        | {"$ref": "#/definitions/t"},
        {"properties": {"$ref": {"type": "string"}, "$schema": {"type": "string"}}},
    ],
)
def test_sound_schema_is_taken(schema):
    assert schema_fault(schema) is None


@pytest.mark.parametrize(
    ("schema", "says"),
    [
        ([], "is not a JSON Schema"),
        (True, "is not a JSON Schema"),
        ({"type": "text"}, "not a sound JSON Schema at type"),
        ({"properties": {"a": {"required": True}}}, "at properties.a.required"),
        ({"pattern": "("}, "at pattern"),
        ({"pattern": "a{99999999999999999999}"}, "not a sound JSON Schema"),
        ({"patternProperties": {"^a": {}}}, "patternProperties"),
        ({"items": {"$schema": DRAFT, **SLOW}}, "has $schema below its top level"),
        ({"description": "x" * 100_000}, "too long"),
        ({"$ref": "#/$defs/gone"}, "refers to #/$defs/gone"),
        ({"$ref": "other.json"}, "refers to other.json"),
        ({"required": ["a"], "$ref": "#/required"}, "refers to #/required"),
        ({"notes": {"type": "text"}, "$ref": "#/notes"}, "refers to #/notes"),
    ],
)
def test_unsound_schema_is_refused_with_its_cause(schema, says):
    assert says in schema_fault(schema)


@pytest.mark.parametrize("keyword", ["$ref", "$dynamicRef"])
def test_remote_reference_is_refused_and_never_fetched(keyword):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        schema = {"items": {keyword: f"http://127.0.0.1:{listener.getsockname()[1]}/s.json"}}

        assert "which it does not hold" in schema_fault(schema)
        with pytest.raises(Misfit, match="could not be applied"):
            read_typed("[1]", schema)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize(
    "text",
    [
        '{"total": 1.5}',
        '```json\n{"total": 1.5}\n```',
        'See [1].\n```\n{"total": 1.5}\n```\nAnything {else}?',
        'The result is {"total": 1.5}. Goodbye.',
    ],
)
def test_value_is_read_from_a_fence_or_from_among_words(text):
    assert read_typed(text, TOTAL) == {"total": 1.5}


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "not JSON"),
        ('{"total": 1', "not JSON"),
        ('{"total": NaN}', "NaN is not a number"),
        ('{"total": 1e999}', "1e999 is not a number"),
        ('{"total": 1, "a\\u0000": 1}', "NUL"),
        ('{"total": 1, "a": "\\ud83d"}', "surrogate"),
        ("[" * 100 + "]" * 100, "nested too deeply"),
        ("[" * 5000 + "]" * 5000, "not JSON"),
        ('{"total": true}', r"At \$.total: True is not of type 'number'"),
        ("{}", "'total' is a required property"),
    ],
    ids=lambda value: value[:30],
)
def test_misfit_says_what_is_wrong(text, says):
    with pytest.raises(Misfit, match=says):
        read_typed(text, TOTAL)


def test_misfit_names_only_the_first_few_faults():
    with pytest.raises(Misfit) as misfit:
        read_typed(str(list(range(1000))), {"items": {"type": "string"}})
    assert str(misfit.value).count("At $[") == 5


def doubling(levels):
    """Each level names the next twice, so checking it in full takes 2**levels steps."""
    defs = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(levels)}
    return {"$defs": defs | {str(levels): {}}, "$ref": "#/$defs/0"}


@pytest.mark.timeout(120)
@pytest.mark.parametrize(
    "schema",
    [
        {"$schema": DRAFT, "items": SLOW},
        {"$ref": "#"},
        doubling(40),
    ],
    ids=["pattern", "circle", "doubling references"],
)
def test_schema_that_would_take_for_ever_is_given_up(schema):
    with pytest.raises(Misfit, match="could not be applied"):
        read_typed(f'["{"a" * 60}b"]', schema)


def test_field_may_be_named_like_a_keyword():
    with pytest.raises(Misfit, match="not of type 'string'"):
        read_typed('{"$schema": 1}', {"properties": {"$schema": {"type": "string"}}})


def test_only_a_closed_object_with_no_optional_field_is_strict():
    closed = TOTAL | {"additionalProperties": False}

    assert is_strict(closed)
    assert not is_strict(TOTAL)
    assert not is_strict(closed | {"required": []})
    assert not is_strict(closed | {"properties": {"total": TOTAL}})
    assert not is_strict({"type": "array", "items": closed})
