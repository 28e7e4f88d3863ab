import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from shiftboss.llm.dialect import Dialect
from shiftboss.llm.endpoint import Endpoint
from shiftboss.llm.replies import LONGEST_WAIT, SHORTEST_WAIT, read_reply

from shiftboss.llm.types import Failure, Fault, Reply, Request, Usage
from shiftboss.settings.providers import Provider

KEY = "a-very-secret-key"
ACME = Endpoint("acme", Provider(base_url="https://me:pass%2Fword@acme.invalid/v1", api_key=KEY))
USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}


def read(body, status=200, headers=None):
    raw = body if isinstance(body, bytes) else json.dumps(body).encode()
    return read_reply(ACME, "m1", status, headers or {}, raw, now=0)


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
        ("Use a <think>tag</think>.", "Use a <think>tag</think>."),
        ("a\0b\ud83dc😀", "a\ufffdb\ufffdc😀"),
    ],
)
def test_text_is_the_answer_alone_and_can_be_stored(content, text):
    assert read(chat(content)) == Reply(text, False, Usage(10, 5))


@pytest.mark.parametrize("finish", ["length", "content_filter", "error"])
def test_unfinished_reply_is_cut_off_and_keeps_its_usage(finish):
    assert read(chat("Hel", finish=finish)) == Reply("Hel", True, Usage(10, 5))


def test_refusal_is_billed_but_is_no_whole_answer():
    assert read(chat(None, refusal="I can't.")) == Reply("I can't.", True, Usage(10, 5))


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
        ({"total_tokens": 110}, Usage(10, 100)),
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
    assert read(body) == Reply("Hi.", False, Usage(9, 4, 2))
    spent_on_reasoning = body | {"status": "incomplete", "output": output[:1]}
    assert read(spent_on_reasoning) == Reply("", True, Usage(9, 4, 2))


@pytest.mark.parametrize(
    ("status", "body", "fault", "words"),
    [
        (429, error(code="rate_limit_exceeded"), Fault.BUSY, "rate limit"),
        (429, [error("Over your quota, see billing details.")], Fault.BUSY, "Over your quota"),
        (429, error("Request too large for m1"), Fault.BAD_REQUEST, "too large"),
        (429, error(code="insufficient_quota"), Fault.LOCKED_OUT, "billing"),
        (402, b"", Fault.LOCKED_OUT, "billing"),
        (400, error("Your credit balance is too low."), Fault.LOCKED_OUT, "billing"),
        (401, error(), Fault.LOCKED_OUT, "providers.acme.api_key"),
        (400, error("API key not valid."), Fault.LOCKED_OUT, "providers.acme.api_key"),
        (403, error(), Fault.LOCKED_OUT, "denied"),
        (404, {"error": "model 'm1' not found"}, Fault.LOCKED_OUT, "model's name"),
        (307, b"", Fault.LOCKED_OUT, "providers.acme.base_url"),
        (400, error(code="context_length_exceeded"), Fault.BAD_REQUEST, "context_length"),
        (422, {"detail": [{"loc": ["n"], "msg": "Too big"}]}, Fault.BAD_REQUEST, "Too big"),
        (408, b"", Fault.DOWN, "status 408"),
        (502, b"<html>Bad gateway</html>", Fault.DOWN, "Bad gateway"),
        (200, error(code="rate_limit_exceeded"), Fault.BUSY, "rate limit"),
        (200, error(code=402), Fault.LOCKED_OUT, "billing"),
        (200, error(type="invalid_request_error"), Fault.BAD_REQUEST, "refused"),
        (200, {"error": "Overloaded", "choices": []}, Fault.DOWN, "Overloaded"),
    ],
)
def test_error_is_unbilled_and_sorted_by_its_remedy(status, body, fault, words):
    failure = read(body, status)
    assert (failure.fault, failure.maybe_billed) == (fault, False)
    assert failure.message.startswith("Provider acme, model m1: ")
    assert words in failure.message


@pytest.mark.parametrize("status", [504, 524])
def test_call_that_a_gateway_gave_up_on_may_have_been_billed(status):
    for failure in read(b"<html>Timeout</html>", status), read({"error": {"code": status}}, 200):
        assert (failure.fault, failure.maybe_billed) == (Fault.DOWN, True)


@pytest.mark.parametrize("status", [200, 400, 429, 500, 502])
def test_error_is_billed_if_it_reports_usage_whatever_its_status(status):
    assert read(error() | {"usage": USAGE}, status).maybe_billed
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
    assert (failure.fault, failure.maybe_billed) == (Fault.DOWN, True)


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
        *("tool_calls", "function", "arguments", "id"),
    ]
)
LEAVES = st.none() | st.integers() | st.floats() | st.text(max_size=4) | st.just("completed")
VALUES = st.recursive(LEAVES, lambda v: st.lists(v, max_size=2) | st.dictionaries(FIELDS, v))


@given(st.sampled_from([200, 400, 500]), VALUES, st.dictionaries(FIELDS, VALUES, max_size=3))
def test_any_json_is_read_as_a_reply_or_a_failure(status, value, change):
    for body in (value, chat() | change, chat(value, tool_calls=value, finish=value)):
        assert isinstance(read(body, status), Reply | Failure)


@pytest.mark.parametrize(
    ("base_url", "model", "fields"),
    [
        ("https://api.openai.com/v1", "gpt-4o", {"max_completion_tokens", "temperature"}),
        ("https://x.openai.azure.com/openai/v1", "mine", {"max_completion_tokens", "temperature"}),
        ("https://acme.invalid/v1", "openai/gpt-5.2", {"max_completion_tokens"}),
        ("https://acme.invalid/v1", "o3-mini", {"max_completion_tokens"}),
        ("https://acme.invalid/v1", "gpt-oss:20b", {"max_tokens", "temperature"}),
        ("https://api.openai.com.invalid/v1", "olmo2", {"max_tokens", "temperature"}),
    ],
)
def test_limit_and_temperature_suit_the_host_and_the_model(base_url, model, fields):
    endpoint = Endpoint("p", Provider(base_url=base_url))
    dialect = Dialect(False, endpoint.is_openai or endpoint.is_azure, frozenset())
    assert set(dialect.body(Request(model, [], 50, temperature=0))) == {
        "model",
        "messages",
        *fields,
    }


def test_only_openai_is_known_beforehand_to_need_a_key():
    assert "Set OPENAI_API_KEY or providers.openai.api_key" in Endpoint("openai", Provider()).flaw
    assert Endpoint("openai", Provider(base_url="http://acme.invalid/v1")).flaw is None
