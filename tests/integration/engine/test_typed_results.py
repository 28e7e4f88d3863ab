"""`output_schema` on a job and on an agent."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from shiftboss.testing import ScriptedToolCall
from tests.support.bench import agent, call, calling, in_turn, open_bench, tool_results
from tests.support.stage import subtask
from tests.support.user_tools import entry

DONE = ("succeeded", None)
TOTAL = {
    "type": "object",
    "properties": {"total": {"type": "integer"}},
    "required": ["total"],
    "additionalProperties": False,
}
NAMES = {"type": "array", "items": {"type": "string"}}
TWELVE = '{"total": 12}'
AGENTS = [
    agent("writer"),
    agent("lister", output_schema=NAMES),
    agent("counter", output_schema=TOTAL, tools=["add"]),
    agent("poet", validators=[{"pattern": "^Roses"}]),
    agent("hopeless", validators=[{"max_chars": 1}]),
]


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with open_bench(tmp_path_factory, agents=AGENTS, tools={"add": entry("add")}) as bench:
        yield bench


def asked_for(entry):
    return entry.request.get("response_format", {}).get("json_schema", {}).get("schema")


def test_only_subtask_answers_in_the_jobs_schema_with_no_synthesis(bench):
    run = bench.run("writer", says=[f"Here:\n```json\n{TWELVE}\n```"], output_schema=TOTAL)

    assert (run.outcome, run.job.answer, run.job.output) == (DONE, TWELVE, {"total": 12})
    assert run.roles == ["attempt", "verdict"]
    assert asked_for(run.calls("attempt")[0]) == TOTAL


@pytest.mark.parametrize(
    ("schema", "value"),
    [({"type": "integer"}, 0), ({"type": "boolean"}, False), (NAMES, []), ({}, {"a": ["é"]})],
)
def test_output_may_be_any_json_value(bench, schema, value):
    run = bench.run("writer", says=[json.dumps(value)], output_schema=schema)

    assert (run.outcome, run.job.output) == (DONE, value)


@pytest.mark.parametrize("reply", ["{'total': 12,}", "**Total:** 12", 'By [1]: {"Total": "12"}.'])
def test_result_with_one_reading_is_taken_at_the_first_try(bench, reply):
    run = bench.run("writer", says=[reply], output_schema=TOTAL)

    assert (run.job.answer, run.job.output) == (TWELVE, {"total": 12})
    assert run.roles == ["attempt", "verdict"]


def test_numbers_come_back_as_they_were_written(bench):
    written = "[19.99, 1.10, 1e2, 123456789012345678901234567890, 12345678901234567890.12]"
    job = bench.run("writer", says=[written], output_schema={"items": {"multipleOf": 0.01}}).job

    assert job.answer == written
    assert job.output == [19.99, 1.1, 100, 123456789012345678901234567890, 1.2345678901234567e19]


def test_true_is_a_schema_that_any_json_fits(bench):
    run = bench.run("writer", says=["Twelve.", TWELVE], output_schema=True)

    assert run.job.output == {"total": 12}


def test_tool_is_called_though_its_arguments_have_slips(bench):
    run = bench.run("counter", says=[calling(ScriptedToolCall("add", "{a: 5, 'b': '7',}")), TWELVE])

    assert tool_results(run.calls()[1]) == ["12"]


def test_job_with_no_schema_has_no_output(bench):
    job = bench.run("writer", says=[TWELVE]).job

    assert (job.answer, job.output) == (TWELVE, None)


def test_misfit_is_the_feedback_and_no_judge_is_paid(bench):
    run = bench.run("writer", says=['{"total": "many"}', TWELVE], output_schema=TOTAL)

    assert run.roles == ["attempt", "attempt", "verdict"]
    assert "At $.total: 'many' is not of type 'integer'" in run.calls()[1].prompt
    assert run.job.output == {"total": 12}


def test_slow_pattern_rejects_one_output_and_the_job_goes_on(bench):
    says = [json.dumps("a" * 60 + "b"), '"aa"']
    run = bench.run("writer", says=says, output_schema={"type": "string", "pattern": "^(a|a)*$"})

    assert (run.outcome, run.job.output, run.job.subtasks[0].attempts) == (DONE, "aa", 2)


def test_several_subtasks_write_text_and_the_synthesis_is_asked_until_it_fits(bench):
    script = in_turn(synthesis=['{"sum": 12}', f"Merged: {TWELVE}"])
    run = bench.run("writer", "writer", script=script, output_schema=TOTAL)

    assert (run.outcome, run.job.answer, run.job.output) == (DONE, TWELVE, {"total": 12})
    assert [asked_for(each) for each in run.calls("attempt")] == [None, None]
    assert [asked_for(each) for each in run.calls("synthesis")] == [TOTAL, TOTAL]
    assert "'total' is a required property" in run.calls("synthesis")[1].prompt


def test_job_whose_synthesis_never_fits_is_partial_with_no_output(bench):
    script = in_turn(synthesis=["Twelve."] * 3)
    run = bench.run("writer", "writer", script=script, output_schema=TOTAL)

    assert (run.outcome, run.job.output) == (("partial", "synthesis_failed"), None)
    assert "<<result t2" in run.job.answer


def test_partial_job_has_an_output_and_keeps_it_through_a_fruitless_resume(bench):
    run = bench.run("writer", "hopeless", script=in_turn(synthesis=[TWELVE]), output_schema=TOTAL)

    assert (run.outcome, run.job.output) == (("partial", "max_retries"), {"total": 12})
    assert "Missing from this answer:\n- t2" in run.job.answer

    assert run.resume().job.output is None
    assert run.finish().job.output == {"total": 12}
    assert len(run.calls("synthesis")) == 1


def test_resume_does_not_take_a_misfit_for_the_partial_answer(bench):
    script = in_turn(synthesis=["Twelve.", TWELVE])
    run = bench.begin("writer", "hopeless", script=script, output_schema=TOTAL)
    with ThreadPoolExecutor() as pool, bench.meter.hold(job=run.name, role="synthesis") as reply:
        pool.submit(run.finish)
        reply.wait()
        run.cancel()

    assert run.resume().finish().job.output == {"total": 12}


def test_only_subtask_in_a_schema_of_its_own_is_put_into_the_jobs(bench):
    script = in_turn(attempt=['["a"]'], synthesis=[TWELVE])
    run = bench.run("lister", script=script, output_schema=TOTAL)

    assert [asked_for(run.calls(role)[0]) for role in ("attempt", "synthesis")] == [NAMES, TOTAL]
    assert (run.job.subtasks[0].output, run.job.output) == ('["a"]', {"total": 12})


def test_jobs_schema_is_not_forced_on_an_agent_whose_validators_want_another_form(bench):
    script = in_turn(attempt=["Roses, twelve of them."], synthesis=[TWELVE])
    run = bench.run("poet", script=script, output_schema=TOTAL)

    assert (run.outcome, run.job.output) == (DONE, {"total": 12})
    assert run.roles == ["attempt", "verdict", "synthesis"]


def test_agent_hands_checked_json_to_the_next_subtask(bench):
    plan = [subtask("t1", "lister"), subtask("t2", "writer", after=["t1"])]
    run = bench.run(says=["[1]", 'The names:\n```json\n["Ada", "Bo"]\n```'], plan=plan)

    assert (run.outcome, run.job.subtasks[0].attempts) == (DONE, 2)
    assert 'by="lister">\n["Ada", "Bo"]\n</input>' in run.calls("attempt")[-1].prompt


def test_agent_with_tools_is_asked_for_its_schema_in_a_last_call_without_them(bench):
    run = bench.run("counter", says=[calling(call("add", a=5, b=7)), "It is twelve.", TWELVE])

    forms = [("tools" in each.request, asked_for(each)) for each in run.calls()[:3]]
    assert forms == [(True, None), (True, None), (False, TOTAL)]
    assert tool_results(run.calls()[2]) == ["12"]
    assert (run.outcome, run.job.answer, run.job.subtasks[0].attempts) == (DONE, TWELVE, 1)


def test_agent_with_tools_that_fits_by_itself_needs_no_last_call(bench):
    run = bench.run("counter", says=[calling(call("add", a=5, b=7)), TWELVE])

    assert (run.job.answer, run.roles) == (TWELVE, ["tool", "attempt", "verdict"])
