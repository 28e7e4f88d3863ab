"""Whatever a model server sends back, read as a reply or a failure."""

import json
from unittest.mock import patch

import httpx2
import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from shiftboss.llm.errors import LONGEST_WAIT, SHORTEST_WAIT
from shiftboss.llm.provider import ModelServer
from shiftboss.llm.types import ErrorKind, Failure, Payload, Reply, ToolCall, Usage
from shiftboss.llm.wire.common import parse
from shiftboss.settings.providers import Provider
from shiftboss.util.http_client import HttpClient, Response
from tests.support.memory import MB, taking_at_most

KEY = "a-very-secret-key"
ACME = {"base_url": "https://me:pass%2Fword@acme.invalid/v1", "api_key": KEY}
USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}


def read(body, status=200, headers=None, **settings):
    raw = body if isinstance(body, bytes) else json.dumps(body).encode()
    response = Response(status, httpx2.Headers(headers), raw)
    with patch.object(HttpClient, "request", return_value=response), patch("time.time", lambda: 0):
        server = ModelServer("acme", Provider(**ACME, **settings))
        return server.send(Payload("m1", [], 50), seconds=1)


def message(*blocks, stop="end_turn", **usage):
    used = {"input_tokens": 10, "output_tokens": 5, **usage}
    return {"content": list(blocks), "stop_reason": stop, "usage": used}


def chat(content="Hello.", *, finish="stop", usage=USAGE, **more):
    message = {"role": "assistant", "content": content, **more}
    return {"choices": [{"message": message, "finish_reason": finish}], "usage": usage}


def error(message="No.", **more):
    return {"error": {"message": message, **more}}


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("  Hello.", "  Hello."),
        (None, ""),
        ([{"type": "thinking", "text": "Hm."}, {"type": "text", "text": "a"}, {"text": "b"}], "ab"),
        ("\n<think>a\nb</think>\n<think>c</think>\n{}", "{}"),
        ("<think>It never ends", ""),
        ("Let me think.\n</think>\nLima.", "Lima."),
        ('Perhaps {"score": 9}? No.</think>{"score": 2}', '{"score": 2}'),
        ("</think>\n\nLima.", "Lima."),
        ("[THINK]Hm.[/THINK]Lima.", "Lima."),
        ("<thought>Hm.</thought>Lima.", "Lima."),
        ("Use a <think>tag</think>.", "Use a <think>tag</think>."),
        ("Close it with `</think>`.", "Close it with `</think>`."),
        ("```\n</think>\n```", "```\n</think>\n```"),
        ('{"tag": "</think>"}', '{"tag": "</think>"}'),
        ("a\0b\ud83dc😀", "a\ufffdb\ufffdc😀"),
    ],
)
def test_text_is_the_answer_alone_and_can_be_stored(content, text):
    reply = read(chat(content))
    assert (reply.text, reply.cut_off, reply.usage.output_tokens) == (text, False, 5)


def test_unfinished_reply_is_cut_off_and_keeps_its_usage():
    assert read(chat("Hel", finish="length")) == Reply("Hel", True, Usage(10, 5))


@pytest.mark.parametrize("finish", ["error", "insufficient_system_resource"])
def test_reply_that_the_server_gave_up_on_is_charged_and_worth_another_try(finish):
    failure = read(chat("Hel", finish=finish))
    assert (failure.fault, failure.usage) == (ErrorKind.DOWN, Usage(10, 5))


REFUSING_PART = {"type": "message", "content": [{"type": "refusal", "refusal": "I can't."}]}
FILTERED = {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}}


@pytest.mark.parametrize(
    ("api", "body", "words"),
    [
        ("chat", chat(None, refusal="I can't."), "I can't."),
        ("chat", chat("Hel", finish="content_filter"), "Hel"),
        ("chat", chat(None, finish="content_filter: PROHIBITED_CONTENT"), ""),
        (
            "responses",
            {"status": "completed", "output": [REFUSING_PART], "usage": USAGE},
            "I can't.",
        ),
        ("responses", FILTERED | {"usage": USAGE}, ""),
        ("messages", message(stop="refusal") | {"stop_details": {"explanation": "No."}}, "No."),
    ],
)
def test_refusal_is_billed_and_is_not_taken_for_a_cut(api, body, words):
    assert read(body, api=api) == Reply(words, False, Usage(10, 5), refused=True)


def test_filters_400_is_a_refusal_whose_cost_is_unknown():
    stopped = read(error("The prompt was filtered.", code="content_filter"), 400)
    assert stopped == Reply("The prompt was filtered.", usage=None, refused=True)


def test_moderations_403_is_a_refusal_and_no_lock_out():
    assert read(error("Flagged.", metadata={"flagged_input": "..."}), 403).refused


def test_error_after_the_model_began_to_write_may_have_been_billed():
    choice = {"message": {"content": "Hel"}, "finish_reason": "error", "error": {"code": 500}}
    assert read({"choices": [choice]}).maybe_billed


def test_message_is_read_without_its_thinking_and_with_all_three_input_counts():
    blocks = [
        {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"},
        {"type": "text", "text": "Adding."},
        {"type": "tool_use", "id": "t1", "name": "add", "input": {"a": 1}},
    ]
    body = message(
        *blocks,
        cache_read_input_tokens=100,
        cache_creation_input_tokens=30,
        cache_creation={"ephemeral_1h_input_tokens": 20},
        output_tokens_details={"thinking_tokens": 2},
        inference_geo="us",
    )
    usage = Usage(140, 5, 100, 30, 20, reasoning_tokens=2, regional=True)
    reply = read(body, api="messages")
    assert reply == Reply("Adding.", False, usage, (ToolCall("t1", "add", '{"a": 1}'),))
    assert reply.opaque["turn"] == blocks


@pytest.mark.parametrize(
    ("reported", "micro_usd"),
    [
        ({"cost": 0.0001001}, 101),
        ({"cost": 0}, 0),
        (
            {"cost": 1e-05, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.0002}},
            210,
        ),
        ({"cost": 0, "is_byok": True}, None),
        ({"cost_in_usd_ticks": 25_000}, 3),
        ({"cost": -1}, None),
        ({"cost": {"total": 1}}, None),
    ],
)
def test_reported_cost_is_read_whole_or_not_at_all(reported, micro_usd):
    assert read(chat(usage=USAGE | reported)).usage.micro_usd == micro_usd


@pytest.mark.parametrize(
    "usage",
    [
        None,
        {},
        {"prompt_tokens": 10},
        {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
        {"prompt_tokens": 10, "completion_tokens": 0, "total_tokens": 10},
        USAGE | {"prompt_tokens": -1},
        USAGE | {"completion_tokens": -1},
        USAGE | {"completion_tokens": 2**31},
        USAGE | {"completion_tokens": float("nan")},
        USAGE | {"prompt_tokens": True},
    ],
)
def test_doubtful_usage_is_unknown_rather_than_cheap(usage):
    assert read(chat(usage=usage)) == Reply("Hello.", False, None)


@pytest.mark.parametrize(
    ("change", "usage"),
    [
        ({"total_tokens": 110}, Usage(10, 100, reasoning_tokens=95)),
        (
            {"total_tokens": None, "completion_tokens_details": {"reasoning_tokens": 40}},
            Usage(10, 45, reasoning_tokens=40),
        ),
        ({"total_tokens": 0}, Usage(10, 5)),
        ({"completion_tokens": None}, Usage(10, 5)),
        (
            {"prompt_tokens_details": {"cached_tokens": 6, "cache_write_tokens": 9}},
            Usage(10, 5, 6, 4),
        ),
        ({"prompt_tokens_details": {"cached_tokens": 11}}, Usage(10, 5)),
        ({"prompt_cache_hit_tokens": 3}, Usage(10, 5, 3)),
    ],
)
def test_usage_counts_hidden_reasoning_and_the_cache(change, usage):
    assert read(chat(usage=USAGE | change)).usage == usage


def test_each_tool_call_gets_an_id_of_its_own():
    function = {"name": "add", "arguments": {"a": 1}}
    calls = [{"id": name, "function": function} for name in ("", None, "x", "x")]
    got = read(chat(None, tool_calls=calls)).tool_calls
    assert len({call.id for call in got} - {""}) == 4
    assert (got[2].id, got[2].name, got[2].arguments) == ("x", "add", '{"a": 1}')


def test_responses_api_reply_is_read_without_its_reasoning():
    output = [
        {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Hm."}]},
        {"type": "message", "content": [{"type": "output_text", "text": "Hi."}]},
    ]
    usage = {"input_tokens": 9, "output_tokens": 4, "input_tokens_details": {"cached_tokens": 2}}
    body = {"status": "completed", "error": None, "output": output, "usage": usage}
    used = Usage(9, 4, 2, reasoning_tokens=4)
    assert read(body, api="responses") == Reply("Hi.", False, used)
    spent_on_reasoning = body | {"status": "incomplete", "output": output[:1]}
    assert read(spent_on_reasoning, api="responses") == Reply("", True, used)


@pytest.mark.parametrize(
    ("status", "body", "fault", "words"),
    [
        (429, error(code="rate_limit_exceeded"), ErrorKind.BUSY, "rate limit"),
        (429, [error("Over your quota, see billing details.")], ErrorKind.BUSY, "Over your quota"),
        (429, error("Request too large for m1"), ErrorKind.BAD_REQUEST, "too large"),
        (429, error(code="insufficient_quota"), ErrorKind.LOCKED_OUT, "billing"),
        (402, b"", ErrorKind.LOCKED_OUT, "billing"),
        (400, error("Your credit balance is too low."), ErrorKind.LOCKED_OUT, "billing"),
        (401, error(), ErrorKind.LOCKED_OUT, "providers.acme.api_key"),
        (400, error("API key not valid."), ErrorKind.LOCKED_OUT, "providers.acme.api_key"),
        (403, error(), ErrorKind.LOCKED_OUT, "denied"),
        (404, {"error": "model 'm1' not found"}, ErrorKind.LOCKED_OUT, "model's name"),
        (307, b"", ErrorKind.LOCKED_OUT, "providers.acme.base_url"),
        (400, error(code="context_length_exceeded"), ErrorKind.BAD_REQUEST, "context_length"),
        (422, {"detail": [{"loc": ["n"], "msg": "Too big"}]}, ErrorKind.BAD_REQUEST, "Too big"),
        (500, b"<html>Oops</html>", ErrorKind.DOWN, "Oops"),
        (
            400,
            error("You have reached your specified API usage limits."),
            ErrorKind.LOCKED_OUT,
            "billing",
        ),
        (
            429,
            error(details={"error_code": "enforced_spend_limit_reached"}),
            ErrorKind.LOCKED_OUT,
            "billing",
        ),
        (429, error(code="project_spend_limit_exceeded"), ErrorKind.LOCKED_OUT, "billing"),
        (422, error(type="budget_exceeded"), ErrorKind.LOCKED_OUT, "billing"),
        (
            400,
            error("Cannot answer: insufficient credit, invalid api key"),
            ErrorKind.BAD_REQUEST,
            "refused",
        ),
        (498, error(), ErrorKind.BUSY, "no capacity"),
        (400, error(code="tool_use_failed"), ErrorKind.BUSY, "malformed tool call"),
        (200, error(code="rate_limit_exceeded"), ErrorKind.BUSY, "rate limit"),
        (200, error(code=402), ErrorKind.LOCKED_OUT, "billing"),
        (200, error(type="invalid_request_error"), ErrorKind.BAD_REQUEST, "refused"),
        (200, {"error": "Overloaded", "choices": []}, ErrorKind.DOWN, "Overloaded"),
    ],
)
def test_error_is_unbilled_and_sorted_by_its_remedy(status, body, fault, words):
    failure = read(body, status)
    assert (failure.fault, failure.maybe_billed) == (fault, False)
    assert failure.message.startswith("Provider acme, model m1: ")
    assert words in failure.message


def test_402_passes_with_time_only_if_it_says_when():
    assert read(error(), 402, {"retry-after": "2"}).fault is ErrorKind.BUSY


def test_googles_daily_quota_is_a_spent_limit_and_its_other_quotas_say_when_to_come_back():
    def over(quota):
        details = [{"violations": [{"quotaId": quota}]}, {"retryDelay": "34s"}]
        return read([error(status="RESOURCE_EXHAUSTED", details=details)], 429, kind="google")

    assert over("RequestsPerDayPerProject").fault is ErrorKind.LOCKED_OUT
    assert (over("RequestsPerMinute").fault, over("RequestsPerMinute").retry_after) == (
        ErrorKind.BUSY,
        34,
    )


@pytest.mark.parametrize("status", [408, 502, 504, 520, 524])
def test_call_that_a_gateway_gave_up_on_may_have_been_billed(status):
    for failure in read(b"<html>Timeout</html>", status), read({"error": {"code": status}}, 200):
        assert (failure.fault, failure.maybe_billed) == (ErrorKind.DOWN, True)


@pytest.mark.parametrize("status", [200, 400, 429, 500])
def test_error_is_billed_if_it_reports_usage_whatever_its_status(status):
    assert read(error() | {"usage": USAGE}, status).usage == Usage(10, 5)
    assert not read(error() | {"usage": dict.fromkeys(USAGE, 0)}, status).maybe_billed


@pytest.mark.parametrize(
    "body",
    [
        b"<html>Hi</html>",
        b"",
        b"[" * 5000,
        {"choices": []},
        {"choices": [{}]},
        error() | {"usage": USAGE},
    ],
    ids=["html", "empty", "too deep", "no choices", "no message", "error with usage"],
)
def test_success_with_no_reply_may_have_been_billed(body):
    failure = read(body)
    assert (failure.fault, failure.maybe_billed) == (ErrorKind.DOWN, True)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": "7", "retry-after-ms": "1500"}, 1.5),
        ({"retry-after": "Thu, 01 Jan 1970 00:00:30 GMT"}, 30),
        ({"retry-after": "-4"}, SHORTEST_WAIT),
        ({"retry-after": "1e999"}, LONGEST_WAIT),
        ({"retry-after": "nan"}, None),
        ({"retry-after": "soon"}, None),
        ({}, None),
    ],
)
def test_retry_after_is_read_in_every_form_and_bounded(headers, seconds):
    assert read(error(), 429, headers).retry_after == seconds


@pytest.mark.parametrize("secret", [KEY, "pass/word", "pass%2Fword", "sk-proj-ab****wxyz"])
@pytest.mark.parametrize("padding", [0, 293])
def test_message_is_short_and_holds_no_part_of_an_echoed_secret(secret, padding):
    message = read(error(f"{'x' * padding} {secret} {'y' * 9000}"), 401).message
    assert secret[:5] not in message
    assert len(message) < 500


FIELDS = st.sampled_from(
    [
        *("choices", "message", "content", "text", "finish_reason", "refusal", "output", "type"),
        *("usage", "prompt_tokens", "completion_tokens", "error", "code", "status", "detail"),
        *("tool_calls", "function", "arguments", "id", "details", "stop_reason", "input_tokens"),
    ]
)
LEAVES = st.none() | st.integers() | st.floats() | st.text(max_size=4) | st.just("completed")
VALUES = st.recursive(LEAVES, lambda v: st.lists(v, max_size=2) | st.dictionaries(FIELDS, v))


@seed(1)
@given(st.sampled_from([200, 400, 500]), VALUES, st.dictionaries(FIELDS, VALUES, max_size=3))
def test_any_json_is_read_as_a_reply_or_a_failure(status, value, change):
    for body in (value, chat() | change, chat(value, tool_calls=value, finish=value)):
        assert isinstance(read(body, status), Reply | Failure)
    assert isinstance(read(message(value) | change, status, api="messages"), Reply | Failure)
    response = {"status": "completed", "output": [value, change]} | change
    assert isinstance(read(response, status, api="responses"), Reply | Failure)


def test_response_of_countless_values_is_not_parsed():
    body = json.dumps([{}] * 250_000).encode()
    with taking_at_most(MB):
        assert parse(body) is None
