"""How many tokens a prompt has, and making it fit a context: by summaries, or else by cuts."""

import hashlib
import json
import math
import string
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from shiftboss.budget.caps import FLOOR_TOKENS
from shiftboss.engine.outcomes import StepFailed
from shiftboss.llm.caller import Caller
from shiftboss.llm.prompt import Prompt
from shiftboss.llm.reserves import BYTES_PER_OUTPUT_TOKEN, worst_case
from shiftboss.llm.types import Json, Promptable, Reply, Request, Reserves, Schema
from shiftboss.states import ReasonCode
from shiftboss.store import summaries
from shiftboss.store.database import patiently
from shiftboss.util.money import Cost

FRAMING_TOKENS = 64  # what a chat template adds around the messages
TOOL_FRAMING_TOKENS = 512  # what a server adds to say how tools are called
SHORTEST_MATERIAL = 200
MOST_CHARACTERS_PER_TOKEN = 4  # by `likely_tokens`
PROSE = (string.ascii_letters + " ").encode()
DENSE = (string.digits + string.punctuation).encode()
CallModel = Callable[[Caller, str, Request], Reply]
MOST_PARTS = 32  # of one input; each takes a call
FEWEST_TOKENS = 64
CHARACTERS_PER_TOKEN = 5


def _encoded(messages: list[Json], schema: Schema | None) -> bytes:
    parts = [*messages, schema.definition] if schema else messages
    return json.dumps(parts, ensure_ascii=False).encode(errors="replace")


def most_tokens(
    messages: list[Json], schema: Schema | None = None, tools: Sequence[Json] = ()
) -> int:
    """A bound for any tokenizer: no token is shorter than a byte."""
    framing = FRAMING_TOKENS + (TOOL_FRAMING_TOKENS if tools else 0)
    return len(_encoded([*messages, *tools], schema)) + _reasoning_in(messages) + framing


def _reasoning_in(messages: list[Json]) -> int:
    """Reasoning that goes back in a tool loop counts as input, however short its signature is."""
    return sum(message["opaque"]["tokens"] for message in messages if "opaque" in message)


def likely_tokens(messages: list[Json]) -> int:
    """An estimate that errs high. By the bound alone, most of a context would go unused."""
    text = _encoded([each | {"opaque": 0} if "opaque" in each else each for each in messages], None)
    rest = text.translate(None, PROSE)
    other = len(rest.translate(None, DENSE))
    written = (len(text) - len(rest)) * 2 // 7 + (len(rest) - other) + other // 2
    return written + _reasoning_in(messages) + FRAMING_TOKENS


@dataclass(frozen=True)
class Fitted:
    messages: list[Json]
    output_tokens: int
    longest_material: int | None = None  # set if inputs were cut to this many characters


def fit_context(
    prompt: Promptable, output_tokens: int, context_tokens: int | None, tools: Sequence[Json] = ()
) -> Fitted | None:
    """None if the task is too long by itself. Some servers would cut such a prompt silently."""
    if tools and context_tokens:
        context_tokens -= likely_tokens(list(tools))
    # Material that is longer cannot fit, so a huge input is never written out whole.
    ceiling = context_tokens and max(SHORTEST_MATERIAL, MOST_CHARACTERS_PER_TOKEN * context_tokens)
    messages, longest = prompt.messages(ceiling), None
    if context_tokens is None or most_tokens(messages) + output_tokens <= context_tokens:
        return Fitted(messages, output_tokens)
    room = context_tokens - min(output_tokens, context_tokens // 4)
    if likely_tokens(messages) > room:
        lengths = range(SHORTEST_MATERIAL, SHORTEST_MATERIAL + most_tokens(messages))
        too_long = bisect_left(
            lengths, True, key=lambda n: likely_tokens(prompt.messages(n)) > room
        )
        length = lengths[max(0, too_long - 1)]
        if (shorter := prompt.messages(length)) != messages:
            messages, longest = shorter, length
    left = context_tokens - likely_tokens(messages)
    if left < min(output_tokens, FLOOR_TOKENS):
        return None
    return Fitted(messages, min(output_tokens, left), longest)


def with_summaries(work: Caller, request: Request, call_model: CallModel) -> Request:
    """A summary is bought once for the job, by the first step that needs it."""
    model = work.services.models.get(request.model)
    context = model.price.context_tokens
    if context is None or request.role == "summary":
        return request
    limit = request.max_tokens + model.room(request.reasoning_effort, work.controls)
    fitted = fit_context(request.prompt, limit, context, request.tools)
    if fitted is None or (longest := fitted.longest_material) is None:
        return request
    known, found = work.read(summaries.read), dict[str, str]()
    frugal = replace(request, reserves=_leaving(work, request, fitted))
    for text in dict.fromkeys(each for each in request.prompt.inputs() if len(each) > longest):
        key = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]
        try:
            if key not in known:
                known[key] = _summarise(work, frugal, call_model, text, key, longest, context)
                _keep(work, request.model, text, key, known[key])
        except StepFailed as failure:
            if failure.reason.code != ReasonCode.BUDGET_EXCEEDED:
                raise
            continue  # cutting is free
        found |= {text: known[key]} if known[key] else {}
    return replace(request, prompt=request.prompt.summarised(found))


def _leaving(work: Caller, request: Request, fitted: Fitted) -> Reserves:
    """A summary is of no use if it takes the money for the call that was to read it."""
    size = most_tokens(fitted.messages, request.schema, request.tools)
    call = worst_case(work, request.model, size, fitted.output_tokens)
    its = request.reserves or Reserves(Cost(), lambda _: Cost())
    visible = min(fitted.output_tokens, request.max_tokens)
    return Reserves(its.synthesis + call, lambda _: its.own(visible), its.defer_to)


def _summarise(
    work: Caller,
    request: Request,
    call_model: CallModel,
    text: str,
    key: str,
    longest: int,
    context: int,
) -> str:
    """Empty if the model wrote nothing. It is begun only if all of its parts seem affordable."""

    def prompt(piece: str, part: str, tokens: int) -> Prompt:
        values = {"request": work.request, "text": piece, "part": part, "words": tokens * 3 // 5}
        return Prompt("shiftboss", "summary", **values)

    around = likely_tokens(prompt("", "", 0).messages())
    room = max(FEWEST_TOKENS, context * 2 // 3 - around)
    count = min(
        MOST_PARTS, math.ceil((likely_tokens(prompt(text, "", 0).messages()) - around) / room)
    )
    size = math.ceil(len(text) / count)
    tokens = max(FEWEST_TOKENS, min(longest // CHARACTERS_PER_TOKEN // count, context // 4))
    usual = worst_case(work, request.model, around + size // BYTES_PER_OUTPUT_TOKEN, tokens)
    assert request.reserves
    pieces = []
    for n in range(count):
        reserve = sum([usual] * (count - n - 1), request.reserves.synthesis)
        asked = replace(
            request,
            role="summary",
            prompt=prompt(text[n * size : (n + 1) * size], f"{n + 1} of {count}", tokens),
            max_tokens=tokens,
            schema=None,
            tools=(),
            reserves=replace(request.reserves, synthesis=reserve),
        )
        reply = call_model(work, f"summary {key} {n} of {count}", asked)
        if not reply.text.strip():
            return ""
        pieces.append(reply.text.strip() + (" […]" if reply.cut_off else ""))
    return "\n\n".join(pieces)


def _keep(work: Caller, model: str, text: str, key: str, summary: str) -> None:
    """An empty one too, so that no later step pays for another."""

    def add() -> None:
        with work.services.db.write() as conn:
            summaries.add(conn, work.job.id, key, summary)

    if summary:
        work.note("input_summarised", model=model, characters=len(text), summary=summary)
    work.commit()
    patiently(add)
