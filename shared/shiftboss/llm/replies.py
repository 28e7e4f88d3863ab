"""Turn whatever a model server sent into a Reply or a Failure. No field is taken on trust."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from shiftboss.core.text import storable
from shiftboss.errors import ConfigError, Unavailable
from shiftboss.llm.endpoint import Endpoint
from shiftboss.llm.messages import Failure, Fault, Json, Reply, ToolCall, Usage

MOST_TOKENS = 20_000_000  # no call is this large, so a greater count is the server's bug
SHORTEST_WAIT, LONGEST_WAIT = 0.05, 600.0  # bounds on Retry-After, in seconds
LONGEST_QUOTE = 300  # characters of the server's own words in a message

_THINKING = re.compile(r"(\s*<think>.*?(</think>\s*|\Z))+", re.DOTALL)
_UNFINISHED = ("length", "max_tokens", "model_length", "content_filter", "error")
# Plain rate limits speak of "quota" and "billing" too, so only these words count.
_NO_CREDIT = re.compile(
    r"insufficient[_ ](quota|credit|balance|funds)|billing_(hard_limit|not_active)|credit balance",
    re.IGNORECASE,
)
_BAD_KEY = re.compile(r"(invalid|incorrect)[_ ]api[_ ]key|api key not valid", re.IGNORECASE)
_LACKS_SCOPE = re.compile(r"scope|permission", re.IGNORECASE)
_GATEWAY_TIMEOUTS = (504, 524)  # the model behind the gateway may have finished, and billed
_IMPLIED_STATUS = {
    r"rate.?limit|too many requests": 429,
    r"authentication|unauthorized": 401,
    r"invalid_request|invalid_prompt|context_length": 400,
}


def read_reply(
    endpoint: Endpoint,
    model: str,
    status: int,
    headers: Mapping[str, str],
    body: bytes,
    *,
    now: float,
) -> Reply | Failure:
    """Read a response of either API. Header names are in lower case; `now` is Unix time."""
    data = _object(_parse(body))
    if 200 <= status < 300:
        if reply := _chat_reply(data) or _responses_reply(data):
            return reply
        if not data.get("error") and data.get("object") != "error":
            cause = f"the response holds no reply{_quote(endpoint, _decode(body))}"
            remedy = f"If this lasts, check {endpoint.setting('base_url')}."
            return failure(endpoint, model, Fault.DOWN, f"{cause}. {remedy}", maybe_billed=True)
        status = _implied_status(data, error_text(body))
    billed = status in _GATEWAY_TIMEOUTS or _usage(data, "") is not None
    said = error_text(body)
    fault, cause, remedy = _diagnose(endpoint, status, said)
    problem = f"{cause} (status {status}){_quote(endpoint, said)}. {remedy}"
    wait = _retry_after(headers, now)
    return failure(endpoint, model, fault, problem, maybe_billed=billed, retry_after=wait)


def read_models(endpoint: Endpoint, status: int, body: bytes) -> frozenset[str] | None:
    """Read the response to GET /models: the ids, or None if it lists none."""
    if status == 200:
        ids = (_string(entry.get("id")) for entry in _objects(_object(_parse(body)).get("data")))
        return frozenset(filter(None, ids)) or None
    said = error_text(body)
    _, cause, remedy = _diagnose(endpoint, status, said)
    message = f"Provider {endpoint.name}: {cause} (status {status}){_quote(endpoint, said)}."
    restricted = endpoint.authorization and _LACKS_SCOPE.search(said)
    if _BAD_KEY.search(said) or (status == 401 and not restricted):
        raise ConfigError(f"{message} {remedy}")
    if status in (502, 503, 504):
        raise Unavailable(f"{message} {remedy}")
    return None


def failure(
    endpoint: Endpoint,
    model: str,
    fault: Fault,
    problem: str,
    *,
    maybe_billed: bool = False,
    retry_after: float | None = None,
) -> Failure:
    message = f"Provider {endpoint.name}, model {model}: {problem}"
    return Failure(fault, storable(message), maybe_billed, retry_after)


def excerpt(endpoint: Endpoint, text: str) -> str:
    """Someone else's words made fit for a message. Secrets go first, lest the cut split one."""
    line = " ".join(storable(endpoint.scrub(text)).split())
    return line if len(line) <= LONGEST_QUOTE else f"{line[:LONGEST_QUOTE]}…"


def error_text(body: bytes) -> str:
    """What an error response says, followed by its codes. It may hold a key."""
    data = _parse(body)
    data = _object(data[0] if isinstance(data, list) and data else data)
    error = data.get("error") or data.get("detail") or data
    if isinstance(error, str):
        return error
    if isinstance(error, list):  # a FastAPI server's validation errors
        return "; ".join(f"{entry.get('loc')} {entry.get('msg')}" for entry in _objects(error))
    parts = (_string(_object(error).get(key)) for key in ("message", "param", "type", "code"))
    return " | ".join(dict.fromkeys(filter(None, parts))) or _decode(body)


def _diagnose(endpoint: Endpoint, status: int, said: str) -> tuple[Fault, str, str]:
    """The fault, its cause and its remedy."""
    key, url = endpoint.key_setting, endpoint.setting("base_url")
    if status == 402 or _NO_CREDIT.search(said):
        return Fault.LOCKED_OUT, "the credit is used up", "Check the account's billing."
    if status == 401 or _BAD_KEY.search(said):
        if not endpoint.authorization:
            return Fault.LOCKED_OUT, "it needs a key, and none is set", f"Set {key}."
        return Fault.LOCKED_OUT, "the key was refused", f"Correct {key}."
    if status == 403:
        return Fault.LOCKED_OUT, "access was denied", f"Check what the key in {key} may use."
    if status == 404 or "model_not_found" in said:
        return Fault.LOCKED_OUT, "no such model or route", f"Check the model's name, and {url}."
    if 300 <= status < 400:
        return Fault.LOCKED_OUT, "the server redirects", f"Set {url} to the final address."
    if status == 429 and "request too large" not in said.lower():  # that one would never fit
        return Fault.BUSY, "the rate limit is reached", "If this lasts, ask for a higher limit."
    if 400 <= status < 500 and status != 408:
        return Fault.BAD_REQUEST, "the request was refused", "Change the task or the settings."
    return Fault.DOWN, "the server failed", "If this lasts, give the model a failover."


def _implied_status(data: Json, said: str) -> int:
    """The status that an error inside a 200 should have had."""
    error = _object(data.get("error")) or data
    for code in (error.get("code"), error.get("status")):
        if re.fullmatch(r"[45][0-9][0-9]", str(code)):
            return int(str(code))
    known = (s for words, s in _IMPLIED_STATUS.items() if re.search(words, said, re.IGNORECASE))
    return next(known, 500)


def _retry_after(headers: Mapping[str, str], now: float) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        value = headers.get(name, "")
        with suppress(ValueError, OverflowError):
            date = parsedate_tz(value)
            seconds = mktime_tz(date) - now if date else float(value) / per_second
            if not math.isnan(seconds):
                return min(max(seconds, SHORTEST_WAIT), LONGEST_WAIT)
    return None


def _chat_reply(data: Json) -> Reply | None:
    choice = next(iter(_objects(data.get("choices"))), {})
    message, unfinished = _object(choice.get("message")), choice.get("finish_reason") in _UNFINISHED
    if not message and not unfinished:
        return None
    calls = [
        (call.get("id"), _object(call.get("function")))
        for call in _objects(message.get("tool_calls"))
    ]
    return _reply(data, [message], calls, unfinished=unfinished)


def _responses_reply(data: Json) -> Reply | None:
    if data.get("error") or data.get("status") not in ("completed", "incomplete"):
        return None
    items = _objects(data.get("output"))
    messages = [item for item in items if item.get("type") == "message"]
    answers = [message for message in messages if message.get("phase") != "commentary"]
    calls = [(item.get("call_id"), item) for item in items if item.get("type") == "function_call"]
    return _reply(data, answers or messages, calls, unfinished=data["status"] == "incomplete")


def _reply(
    data: Json, messages: list[Json], calls: list[tuple[Any, Json]], *, unfinished: bool
) -> Reply:
    text = refusal = ""
    for message in messages:
        text += _string(message.get("content"))
        refusal += _string(message.get("refusal"))
        for part in _objects(message.get("content")):
            if part.get("type", "text") in ("text", "output_text"):
                text += _string(part.get("text"))
            refusal += _string(part.get("refusal"))
    thinking = _THINKING.match(text)
    answer = text[thinking.end() :] if thinking else text
    usage = _usage(data, text + refusal)
    model = _string(data.get("model"))[:LONGEST_QUOTE]
    return Reply(answer or refusal, unfinished or bool(refusal), usage, _tool_calls(calls), model)


def _tool_calls(calls: list[tuple[Any, Json]]) -> tuple[ToolCall, ...]:
    by_id: dict[str, ToolCall] = {}
    for given, function in calls:
        call_id = _string(given) or "call"
        while call_id in by_id:
            call_id += f"_{len(by_id)}"
        arguments = function.get("arguments") or {}
        text = _string(arguments) or json.dumps(arguments)
        by_id[call_id] = ToolCall(call_id, _string(function.get("name")), text)
    return tuple(by_id.values())


def _usage(data: Json, written: str) -> Usage | None:
    """None unless the counts are believable: a doubtful one must not pass for a cheap call."""
    usage = _object(data.get("usage"))
    prompt = _count(usage.get("prompt_tokens", usage.get("input_tokens")))
    stated = usage.get("completion_tokens", usage.get("output_tokens"))
    completion, total = _count(stated), _count(usage.get("total_tokens"))
    if not prompt or (completion is None and (stated is not None or total is None)):
        return None
    output = max(completion or 0, (total or 0) - prompt)  # some leave reasoning out of the first
    if written and not output:
        return None
    details = _object(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))
    reads = _count(details.get("cached_tokens", usage.get("prompt_cache_hit_tokens"))) or 0
    reads = reads if reads <= prompt else 0
    writes = min(_count(details.get("cache_write_tokens")) or 0, prompt - reads)
    return Usage(prompt, output, reads, writes)


def _count(value: Any) -> int | None:
    believable = type(value) in (int, float) and 0 <= value <= MOST_TOKENS
    return math.ceil(value) if believable else None


def _quote(endpoint: Endpoint, said: str) -> str:
    return f': "{excerpt(endpoint, said)}"' if said.strip() else ""


def _decode(body: bytes) -> str:
    return body.decode("utf-8-sig", errors="replace")


def _parse(body: bytes) -> Any:
    try:
        return json.loads(_decode(body), strict=False)
    except (ValueError, RecursionError):
        return None


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _objects(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _string(value: Any) -> str:
    return storable(value) if isinstance(value, str) else ""
