"""Reading a typed result: what has one meaning is read, and nothing else is."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shiftboss.engine.typed_results import bare, read_typed
from shiftboss.util.json_schema import Misfit

TOTAL = {"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}
INTEGER, STRING, BOOLEAN = ({"type": each} for each in ("integer", "string", "boolean"))
INTEGERS = {"type": "array", "items": INTEGER}
MOOD = {"enum": ["glad", "not glad"]}
CITY = {
    "type": "object",
    "properties": {"city_name": STRING, "score": INTEGER | {"maximum": 10}, "mood": MOOD},
    "required": ["city_name"],
    "additionalProperties": False,
}
texts = st.text(st.sampled_from("a \"'\\/#*,:{}[]`\n\u201c\u2019é😀"), max_size=6)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e15, 1e15) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=8,
)
seeded = settings(max_examples=100, derandomize=True, database=None, deadline=None)


@seeded
@given(values)
def test_json_and_python_are_read_as_their_own_parsers_read_them(value):
    for text in json.dumps(value), json.dumps(value, ensure_ascii=False, indent=1), repr(value):
        assert bare(text, {}) == json.dumps(value, ensure_ascii=False)
    assert read_typed(f"See [1]: {json.dumps({'a': value})} Bye {{name}}.", {}) == {"a": value}


@seeded
@given(st.lists(values, max_size=2) | st.dictionaries(texts, values, max_size=2))
def test_no_beginning_of_a_value_is_read(value):
    text = json.dumps(value)
    for end in range(len(text)):
        with pytest.raises(Misfit):
            read_typed(f"Here: {text[:end]}", {})


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('{"a": [1, 2,],}', {"a": [1, 2]}),
        ("{'a': 'it's', 'b': True, 'c': None}", {"a": "it's", "b": True, "c": None}),
        ("{a: 1, größe_2: 2}", {"a": 1, "größe_2": 2}),
        ('{"a": 1, // one\n /* two */ "b": "x // y" # end\n}', {"a": 1, "b": "x // y"}),
        ("{\u201ca\u201d\uff1a \u2018it\u2019s\u2019}", {"a": "it\u2019s"}),
        ('{"a": "\u201ckept\u201d, True,]"}', {"a": "\u201ckept\u201d, True,]"}),
        ('{"a": 1\n "b": "two\nlines"}', {"a": 1, "b": "two\nlines"}),
        ('{"a": "He said "no", twice"}', {"a": 'He said "no", twice'}),
        (r'{"a": "\d+"}', {"a": r"\d+"}),
        ("\ufeff[+1, .5, 2.]", [1, 0.5, 2]),
    ],
)
def test_slip_with_one_reading_is_read(text, value):
    assert read_typed(text, {}) == value


@pytest.mark.parametrize(
    "text",
    [
        '```json\n{"total": 1.5}\n```',
        'See [1].\n```\n{"total": 1.5}\n```\nAnything {else}?',
        'By [2, 3] and [the "log"](url), over [0, 10): {"total": 1.5} {note: see above}',
        'In the form {"total": <number>}, it is {"total": 1.5}.',
        'From {"rows": 3} comes {"total": 1.5}. Again: {"total": 1.5}',
        '{{"total": 1.5}}',
    ],
)
def test_value_is_read_from_among_words(text):
    assert bare(text, TOTAL) == '{"total": 1.5}'


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        (INTEGERS, "By [1][2], rows[0] gives [3, 5].\n- [ ] check\n[1] Smith", [3, 5]),
        (INTEGERS, "As in [1]:\n```json\n[7]\n```", [7]),
        (INTEGERS, "There are none: []", []),
        (INTEGERS, '["1", 2]', [1, 2]),
        (CITY, '{"City Name": "12", "Score": "8/10"}', {"city_name": "12", "score": 8}),
        (
            CITY,
            "So:\n- **City name:** Lima\n- **Mood**: Glad",
            {"city_name": "Lima", "mood": "glad"},
        ),
        ({"items": {"anyOf": [CITY, {"type": "null"}]}}, "[{cityName: 'a'}]", [{"city_name": "a"}]),
        ({"properties": {"a": INTEGERS}}, '{"a": "[1, 2]"}', {"a": [1, 2]}),
        ({"properties": {"a": INTEGER}}, '{"A": "1"}', {"A": "1"}),
        (INTEGER, "The answer is **42** [1].", 42),
        (INTEGER, "Here it is:\n```\n42\n```\nAnything else?", 42),
        (INTEGER | {"maximum": 10}, "Score: 8 out of 10", 8),
        (BOOLEAN, "Yes.", True),
        (MOOD, "Not glad.", "not glad"),
        (STRING, "New York", "New York"),
        (STRING, 'The capital is "Lima".\nHope that helps!', "Lima"),
    ],
)
def test_result_is_read_as_a_person_would_write_it(schema, text, value):
    assert bare(text, schema) == json.dumps(value)


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        (TOTAL, '{"total": 1} or {"total": 2}'),
        (TOTAL, '```json\n{"total": 1}\n```\nOr rather {"total": 2'),
        (TOTAL, '{"total": 1} Correction: {"total": 2 dollars}'),
        (TOTAL, '{"parts": [oops, {"total": 1}], "total": 2}'),
        (TOTAL, '{"total": 1}, "more": 2}'),
        (TOTAL, '{"total": 1,000}'),
        (TOTAL, '{"total": "1,000"}'),
        (TOTAL, '{"total": "8/10"}'),
        (TOTAL, '{"Total": 1, "TOTAL": 2}'),
        (TOTAL, "Total: 1\nTotal: 2"),
        (TOTAL | {"required": []}, '{"total": "many"}, or {} if none'),
        (CITY, "City name: Lima\nand Callao"),
        (CITY, '{"city_name": "C:\\Users\\new"}'),
        (INTEGERS, "I found none, see [1]."),
        (INTEGERS, "[1, 2, ...]"),
        (INTEGERS, "[1 000]"),
        (INTEGER, "41 or 42"),
        (INTEGER, "It is 5.\nSo the sum comes to 42."),
        (INTEGER, "12 // 4"),
        (INTEGER, "I cannot tell, since the year is 2024."),
        (BOOLEAN, "Yes\nOn reflection, no."),
        (STRING, "I cannot say."),
        (STRING, "The capital is Lima"),
        (STRING, '"Lim'),
        (STRING, "null"),
        ({}, "Lima"),
    ],
)
def test_unclear_reply_accepts_nothing(schema, text):
    with pytest.raises(Misfit):
        read_typed(text, schema)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "not JSON"),
        ('{"total": 1', "ends too early"),
        ('{"total": 1, "total": 2}', "'total' has two values"),
        ('{"total": NaN}', "NaN is not a number"),
        ('{"total": 1e999}', "1e999 is not a number"),
        ('{"total": 1e-999}', "1e-999 is not a number"),
        ('{"total": 0e' + "9" * 30 + "}", "is not a number"),
        ('{"total": ' + "9" * 5000 + "}", "more than 4,000 digits"),
        ('{"total": 1, "a\\u0000": 1}', "NUL"),
        ('{"total": 1, "a": "\\ud83d"}', "surrogate"),
        ("[" * 100 + "]" * 100, "nested too deeply"),
        ("[" * 5000 + "]" * 5000, "not JSON"),
        ('{"total": true}', r"At \$.total: True is not of type 'number'"),
        ('By [2, 3]: {"total": "many"}', "'many' is not of type 'number'"),
        ("{}", "'total' is a required property"),
    ],
    ids=lambda value: value[:30],
)
def test_misfit_says_what_is_wrong(text, says):
    with pytest.raises(Misfit, match=says):
        read_typed(text, TOTAL)


def test_whole_number_that_a_float_would_change_stays_exact():
    assert read_typed("[9007199254740993.0, 19.99]", {}) == [9007199254740993, 19.99]
