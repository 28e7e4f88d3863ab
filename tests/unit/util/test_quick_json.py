"""The quick functions against the standard library's. `repr` tells 1 from 1.0, and equates NaNs."""

import json
from dataclasses import dataclass

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shiftboss.states import JobStatus
from shiftboss.util.money import Cost
from shiftboss.util.quick_json import decode, encode, encode_for_others, has_more_values

HALF = "\ud83d"
texts = st.text(st.sampled_from(f'a"\\/\0\n\x7fé\u2028😀{HALF}'), max_size=4)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)


@dataclass
class Note:
    text: str
    cost: Cost


def assert_as_standard(value):
    expected = repr(json.loads(json.dumps(value)))
    assert repr(json.loads(encode(value).decode())) == expected
    for text in encode(value), json.dumps(value), json.dumps(value, ensure_ascii=False):
        assert repr(decode(text)) == expected


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(values)
def test_any_value_comes_back_as_from_the_standard_library(value):
    assert_as_standard(value)


@pytest.mark.parametrize(
    "value",
    [
        [2**53 + 1, 2**63, -(2**64), 10**400],
        [float("nan"), float("inf"), float("-inf"), -0.0, 1e22, 5e-324, 0.1 + 0.2],
        [HALF, "\ude00", f"{HALF}a"],
        {HALF: 1},
        {1: "a", 2.5: "b", False: "c"},
        {JobStatus.FAILED: (JobStatus.QUEUED, Cost(1, 2))},
        json.loads("[" * 300 + "]" * 300),
    ],
    ids=["integers", "floats", "halves", "half in a key", "other keys", "our types", "deep"],
)
def test_awkward_value_comes_back_as_from_the_standard_library(value):
    assert_as_standard(value)


@pytest.mark.parametrize("text", ["", "{", "[1,]", "1 2", "01", '"\n"', "nan", b'"\xff"'])
def test_text_that_is_not_json_is_refused(text):
    with pytest.raises(ValueError):
        decode(text)


@pytest.mark.parametrize("write", [encode, encode_for_others])
def test_value_with_no_json_form_is_refused(write):
    with pytest.raises(TypeError):
        write([object()])


@pytest.mark.parametrize("text", ["é", HALF])
def test_dataclass_becomes_an_object(text):
    assert decode(encode(Note(text, Cost(1, 2)))) == {"text": text, "cost": [1, 2]}


def test_others_get_a_question_mark_for_half_a_pair_and_the_rest_intact():
    assert json.loads(encode_for_others({f"k{HALF}": f"é😀{HALF}"})) == {"k?": "é😀?"}


@pytest.mark.parametrize("item", [0, "a,b[{", 'a\\",', "\\"])
def test_values_are_counted_outside_strings_only(item):
    assert not has_more_values(json.dumps([item] * 9).encode(), 10)
    assert has_more_values(json.dumps([item] * 10).encode(), 10)
