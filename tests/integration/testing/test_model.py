import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx2
import pytest

from shiftboss.llm.provider import ModelServer
from shiftboss.llm.types import ErrorKind, Payload, Reply, Schema, Usage
from shiftboss.settings.providers import Provider
from shiftboss.testing import ScriptedModel, ScriptedReply, ScriptedToolCall
from tests.support.meter import FEEDBACK, Meter

SUBTASK = {"properties": {"agent": {"enum": ["a", "b", "c", "d"]}}}
PLAN = Schema(
    "plan", {"properties": {"subtasks": {"items": {"$ref": "#/$defs/s"}}}, "$defs": {"s": SUBTASK}}
)
VERDICT = Schema("verdict", {"type": "object"})
ROUTE = Schema("route", {"properties": {"next": {"enum": ["a", "b", "FINISH"]}}})
NUMBERS = {"properties": {"n": {"type": "integer"}, "m": {"type": "integer"}}, "required": ["n"]}
TOOLS = [
    {"type": "function", "function": {"name": n, "parameters": NUMBERS}} for n in ("add", "cut")
]


def ask(server, text="Twelve bytes", *, system=None, schema=None, limit=500, model="m1"):
    messages = [{"role": "system", "content": system}] if system else []
    request = Payload(model, [*messages, {"role": "user", "content": text}], limit, schema=schema)
    with closing(ModelServer("scripted", Provider(base_url=server.url))) as provider:
        return provider.send(request, seconds=60)


def offer_tools(server, text, *later, **fields):
    """The reply's message, as it is on the wire."""
    messages = [{"role": "user", "content": text}, *later]
    body = {"model": "m1", "messages": messages, "max_tokens": 500, "tools": TOOLS} | fields
    reply = httpx2.post(f"{server.url}/chat/completions", json=body, trust_env=False)
    return reply.json()["choices"][0]["message"]


def called(message):
    return [tuple(call["function"].values()) for call in message.get("tool_calls", ())]


def answered(message):
    results = (
        {"role": "tool", "tool_call_id": c["id"], "content": "7"} for c in message["tool_calls"]
    )
    return [message, *results]


def test_default_script_plays_a_job_that_goes_well():
    with ScriptedModel() as model:
        plan = json.loads(ask(model, schema=PLAN).text)
        assert ask(model, "You merge nothing.").text
        assert json.loads(ask(model, schema=VERDICT).text)["score"] == 9
        assert ask(model, system="You merge outputs.").text
    assert [subtask["agent"] for subtask in plan["subtasks"]] == ["a", "b", "c"]
    assert [call.role for call in model.calls] == ["plan", "attempt", "verdict", "synthesis"]


def test_script_that_returns_none_gets_a_reply_that_fits_the_schema():
    fields = {"n": {"type": "integer", "minimum": 3}, "tags": {"type": "array", "minItems": 1}}
    with ScriptedModel(lambda call: None) as model:
        reply = ask(model, schema=Schema("output", {"type": "object", "properties": fields}))
    assert json.loads(reply.text) == {"n": 3, "tags": ["scripted"]}


@pytest.mark.parametrize(
    ("scripted", "reply", "billed"),
    [
        ("Hello", Reply("Hello", False, Usage(3, 2)), 2),
        ({"a": 1}, Reply('{"a": 1}', False, Usage(3, 2)), 2),
        ("Far too long", Reply("Far too ", True, Usage(3, 2)), 2),
        (ScriptedReply("Hi", omit_usage=True), Reply("Hi", False, None), 1),
        (ScriptedReply("Hi", output_tokens=70), Reply("Hi", False, Usage(3, 70)), 70),
    ],
)
def test_reply_and_bill_follow_the_script(scripted, reply, billed):
    with ScriptedModel(lambda call: scripted) as model:
        assert ask(model, limit=2) == reply
    assert [(call.input_tokens, call.output_tokens) for call in model.calls] == [(3, billed)]


def test_an_error_is_not_billed_but_a_dropped_call_is():
    replies = [ScriptedReply(status=429, retry_after=2), ScriptedReply("Lost", drop=True)]
    with ScriptedModel(lambda call: replies.pop(0)) as model:
        assert ask(model).retry_after == 2
        assert model.calls == []
        assert ask(model).maybe_billed
        assert [call.output_tokens for call in model.calls] == [1]


def test_blocked_call_is_on_the_bill_and_does_not_keep_the_server_open():
    arrived, released = threading.Event(), threading.Event()

    def script(call):
        arrived.set()
        released.wait()

    with ThreadPoolExecutor() as pool:
        with ScriptedModel(script) as model:
            outcome = pool.submit(ask, model)
            assert arrived.wait(60)
            assert [call.prompt for call in model.calls] == ["Twelve bytes"]
        assert outcome.result().maybe_billed
    released.set()


def test_error_in_a_script_fails_the_test_that_uses_it():
    with pytest.raises(ZeroDivisionError), ScriptedModel(lambda call: 1 / 0) as model:
        outcome = ask(model)
    assert outcome.fault is ErrorKind.BAD_REQUEST


@pytest.mark.parametrize(
    ("shape", "needs"),
    [
        ("parallel", [[], [], [], []]),
        ("chain", [[], ["t1"], ["t2"], ["t3"]]),
        ("diamond", [[], ["t1"], ["t1"], ["t2", "t3"]]),
        ("skew", [[], [], ["t2"], ["t3"]]),
    ],
)
def test_meter_plans_the_shape_in_the_tag(shape, needs):
    with Meter() as meter:
        plan = json.loads(ask(meter, f"[[job=a fan=4 shape={shape}]]", schema=PLAN).text)
    assert [subtask["depends_on"] for subtask in plan["subtasks"]] == needs


def test_meter_mends_a_bad_plan_only_once_the_prompt_changes():
    task = "[[job=a badplan=unknown]]"
    with Meter() as meter:
        plans = [ask(meter, text, schema=PLAN).text for text in (task, task, f"{task} Again.")]
    assert ["astrologer" in plan for plan in plans] == [True, True, False]


def test_meter_accepts_a_retry_but_not_a_repeat():
    task = "[[job=a reject=1]] <<subtask t2>> <<result t1 try=2 ok=1>>"
    with Meter() as meter:
        first, repeat = ask(meter, task).text, ask(meter, task).text
        retry = ask(meter, f"{task} {first} {FEEDBACK}").text
        verdicts = [ask(meter, f"{task} {text}", schema=VERDICT).text for text in (repeat, retry)]
    assert [json.loads(verdict)["score"] for verdict in verdicts] == [3, 9]
    assert [call.attempt for call in meter.calls(subtask="t2")] == [1, 1, 2, 1, 2]


def test_meter_bills_a_held_call_in_full_while_others_pass():
    with ThreadPoolExecutor() as pool, Meter(greedy=True) as meter:
        with meter.hold(job="a", role="attempt", times=1) as gate:
            held = pool.submit(ask, meter, "[[job=a]]", limit=200)
            gate.wait()
            assert meter.bill(job="a") == 8 + 2000
            assert ask(meter, "[[job=a]]", limit=200).usage == Usage(3, 200)
            assert not held.done()
        assert held.result().usage == Usage(3, 200)
    assert (len(meter.wait_for(2)), meter.most_open_calls, meter.open_calls) == (2, 2, 0)


def test_meter_fails_one_model_until_it_recovers():
    with Meter() as meter:
        meter.fail(503, model="m1")
        assert ask(meter).fault is ErrorKind.DOWN
        assert ask(meter, model="m2").text
        meter.recover()
        assert ask(meter).text
    assert ([call.model for call in meter.calls()], meter.errors.total()) == (["m2", "m1"], 1)


def test_meter_plays_the_faults_of_real_servers():
    with Meter() as meter:
        assert "billing" in ask(meter, "[[job=a quirk=quota]]").message
        assert ask(meter, "[[job=b quirk=error200]]").fault is ErrorKind.BUSY
        assert ask(meter, "[[job=b quirk=error200]]").text
        assert ask(meter, "[[job=c quirk=overrun]]", limit=200).usage.output_tokens == 600
        assert ask(meter, "[[job=d quirk=empty_final]]", system="You merge.").text == ""
        assert ask(meter, "[[job=e quirk=fence]]", schema=VERDICT).text.startswith("```json")
        meter.drop_rate = 1
        assert ask(meter).maybe_billed
    assert (meter.dropped, meter.bill(job="a")) == (1, 0)


def test_script_calls_tools_and_sees_their_results():
    calls = [ScriptedToolCall("add", {"n": 2}), ScriptedToolCall("cut", "{oops", id="")]
    with ScriptedModel(
        lambda c: None if c.tool_results else ScriptedReply(tool_calls=calls)
    ) as model:
        first = offer_tools(model, "Go")
        assert offer_tools(model, "Go", *answered(first), tool_choice="none")["content"]
        assert called(offer_tools(model, "Go", max_tokens=2)) == []
    assert (first["content"], called(first)) == (None, [("add", '{"n": 2}'), ("cut", "{oops")])
    assert [bool(call["id"]) for call in first["tool_calls"]] == [True, False]
    before, after, cut_off = model.calls
    assert (before.tools, before.tool_results) == ({"add": NUMBERS, "cut": NUMBERS}, [])
    assert (after.tools, after.tool_results) == ({}, ["7", "7"])
    assert after.input_tokens > before.input_tokens > len(json.dumps(TOOLS)) / 4
    assert before.output_tokens > cut_off.output_tokens == 2


def test_default_script_routes_each_agent_once():
    with ScriptedModel() as model:
        prompt, chosen = "Go.", []
        for _ in range(3):
            step = json.loads(ask(model, prompt, schema=ROUTE).text)
            prompt += step["instruction"]
            chosen.append(step["next"])
    assert (chosen, model.calls[0].role) == (["a", "b", "FINISH"], "route")


def test_meter_calls_the_tools_in_the_tag_once():
    task = "[[job=a tool=add,cut,absent]] <<subtask t2>>"
    with Meter() as meter:
        meter.arguments["cut"] = {"n": 5}
        first = offer_tools(meter, task)
        assert "<<result t2 try=1" in offer_tools(meter, task, *answered(first))["content"]
    assert called(first) == [("add", '{"n": 1}'), ("cut", '{"n": 5}')]
    billed = [(call.role, call.subtask, call.attempt) for call in meter.calls()]
    assert billed == [("tool", "t2", 1), ("attempt", "t2", 1)]


def test_meter_loops_with_empty_ids_until_no_tool_is_on_offer():
    task = "[[job=a tool=loop quirk=no_ids]]"
    with Meter() as meter:
        again = offer_tools(meter, task, *answered(offer_tools(meter, task)))
        assert offer_tools(meter, task, *answered(again), tools=None)["content"]
    assert [call["id"] for call in again["tool_calls"]] == ["", ""]


@pytest.mark.parametrize(
    ("prompt", "agent", "mark"),
    [
        ("[[job=a fan=2]]", "a", "t1"),
        ("[[job=a fan=2]] <<result t1 try=2 ok=1>>", "b", "t2"),
        ("[[job=a fan=2]] <<subtask t1>> failed", "b", "t2"),
        ("[[job=a fan=2]] <<result t1 try=1 ok=1>> <<result t2 try=1 ok=1>>", "FINISH", ""),
        ("[[job=a stuck=1]] <<subtask t1>> <<result t1 try=1 ok=1>>", "a", "t1"),
    ],
)
def test_meter_routes_by_the_steps_in_the_prompt(prompt, agent, mark):
    with Meter() as meter:
        step, repeat = (json.loads(ask(meter, prompt, schema=ROUTE).text) for _ in range(2))
    assert step == repeat
    assert step["next"] == agent and mark in step["instruction"]


def test_meter_bills_what_a_test_scripts():
    replies = {"Text": "Mine", "Down": ScriptedReply(status=500)}
    with Meter() as meter:
        meter.script = lambda call: replies.get(call.prompt)
        assert ask(meter, "Text") == Reply("Mine", False, Usage(1, 1))
        assert ask(meter, "Down").fault is ErrorKind.DOWN
        assert ask(meter, "Other").text.startswith("<<result")
    assert (meter.prompts(), meter.calls()[0].micro_usd) == (["Text", "Other"], 13)
