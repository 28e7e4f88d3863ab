"""What bounds the memory and the time that one request, schema or reply can take."""

import json
import tracemalloc
from contextlib import ExitStack, contextmanager

import pytest

from shiftboss.engine.outcomes import Park
from shiftboss.engine.plans import InvalidPlan, read_plan
from shiftboss.llm.context import fit_context
from shiftboss.llm.prompt import Prompt
from shiftboss.llm.wire.common import parse
from shiftboss.runtime.large_requests import LargeRequests
from shiftboss.util.json_schema import Misfit, check_fit, schema_fault
from shiftboss.util.quick_json import has_more_values

MB = 2**20


@contextmanager
def taking_at_most(most_bytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < most_bytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("schema", "says"),
    [
        ({"$ref": "#"}, "leads back to itself"),
        ({"$defs": {"a": {"$ref": "#/$defs/b"}, "b": {"$ref": "#/$defs/a"}}}, "leads back"),
        ({"anyOf": [{"type": "null"}, {"not": {"$ref": "#"}}]}, "leads back"),
        ({"pattern": "(a(?1))"}, "no recursion"),
        ({"pattern": "a" * 401}, "more than 400"),
        ({"pattern": "(?:aaaaaaaaaa|b)" * 50}, "more than 400"),
        ({"pattern": "a|" * 5001}, "more than 10,000"),
        ({"pattern": f"[{'ab' * 2000}]{{9000}}"}, "repeats come to"),
    ],
)
def test_schema_that_no_clock_could_stop_is_refused(schema, says):
    assert says in schema_fault(schema)


def test_long_list_of_short_alternatives_is_taken():
    assert schema_fault({"pattern": f"^({'|'.join(map(str, range(1000)))})$"}) is None


def test_errors_do_not_each_keep_a_copy_of_the_value():
    check_fit(1, {})  # for its imports
    with taking_at_most(10 * MB), pytest.raises(Misfit, match=r"^At \$"):
        check_fit("a" * 200_000, {"anyOf": [{"type": "null"}] * 200})


def test_written_plan_past_a_limit_goes_back_with_the_remedy():
    entry = {"id": "a", "agent": "writer", "instruction": "Go.", "dependsOn": [1] * 20_001}
    with pytest.raises(InvalidPlan, match=r"20,001 dependencies.*depend only on"):
        read_plan(json.dumps({"subtasks": [entry]}), cut_off=False)


@pytest.mark.parametrize("item", [0, "a,b[{", 'a\\",', "\\"])
def test_values_are_counted_outside_strings_only(item):
    assert not has_more_values(json.dumps([item] * 9).encode(), 10)
    assert has_more_values(json.dumps([item] * 10).encode(), 10)


def test_response_of_countless_values_is_not_parsed():
    body = json.dumps([{}] * 250_000).encode()
    with taking_at_most(MB):
        assert parse(body) is None


def test_huge_input_is_fitted_without_a_copy():
    values = {"request": {"task": "Sum up."}, "part": "1 of 1", "words": 10}
    prompt = Prompt("shiftboss", "summary", text="word " * 4_000_000, **values)
    with taking_at_most(5 * MB):
        assert 20_000 < fit_context(prompt, 1000, 8000).longest_material < 28_000


def test_one_tenants_large_requests_leave_room_for_another():
    requests = LargeRequests()

    def wait_of(tenant, size):
        with pytest.raises(Park) as park, requests.room_for("job", tenant, size):
            pass
        return park.value.seconds

    with ExitStack() as running:
        running.enter_context(requests.room_for("a", "acme", 20 * MB))
        assert wait_of("acme", 20 * MB) > 0
        running.enter_context(requests.room_for("b", "bolt", 90 * MB))
        assert wait_of("core", 20 * MB) > 0
    with requests.room_for("c", "acme", 32 * MB):
        pass
