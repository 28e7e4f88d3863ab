"""One model call, from start to end: choose, fit, hold, record, send, save, settle."""

import hashlib
import logging
from contextlib import ExitStack
from typing import NamedTuple

from shiftboss.budget.caps import FLOOR_TOKENS
from shiftboss.engine.controls import Overrun
from shiftboss.engine.outcomes import Park, StepFailed
from shiftboss.errors import ConfigError
from shiftboss.llm.availability import after_failure, after_reply, change_controls, chosen_model
from shiftboss.llm.caller import Caller
from shiftboss.llm.context import Fitted, fit_context, with_summaries
from shiftboss.llm.hold import Hold, take_hold
from shiftboss.llm.kinds import REASONING_ROOM
from shiftboss.llm.models import HostedModel
from shiftboss.llm.rate_limits import keep_pace, permitted
from shiftboss.llm.tracing import trace_model_call
from shiftboss.llm.types import Failure, Payload, Reply, Request, Usage
from shiftboss.settings.team import Effort
from shiftboss.states import Reason, ReasonCode
from shiftboss.store.calls import Call
from shiftboss.util.crash_points import reach
from shiftboss.util.money import dollars, to_usd
from shiftboss.util.quick_json import encode
from shiftboss.util.text import clip

log = logging.getLogger(__name__)

MOST_REASONING_TOKENS = 100_000  # the room is never widened past this
REFUSALS = "refusals"  # in the journal: the reasons, by a digest of the request


class Limits(NamedTuple):
    """Output limits that did not do for one call, as the journal keeps them."""

    too_short: int = 0  # reasoning used it up
    too_long: int = 0  # the server refused it


def call_model(work: Caller, name: str, request: Request) -> Reply:
    """The reply that the step's journal has under this name, bought now if it has none."""
    if saved := work.recall(name):
        return Reply.from_journal(saved)
    try:
        request = with_summaries(work, request, call_model)
        reply = None
        while reply is None:
            work.checkpoint()
            if work.services.draining.is_set():
                raise Park(0)
            reach("after_claim_before_hold")
            reply = _buy(work, name, request)
        return reply
    except ConfigError as error:
        raise StepFailed(Reason(ReasonCode.PROVIDER_ERROR, str(error))) from None


def _buy(work: Caller, name: str, request: Request) -> Reply | None:
    """None if the output limit proved too short or too long, and another is worth a try."""
    limits = Limits(*work.recall(f"limits of {name}") or ())
    refusals: dict[str, str] = work.recall(REFUSALS) or {}
    work.recall(name)  # what follows is new, even if all before it was replayed
    with ExitStack() as in_flight:
        with chosen_model(work, request) as choice:
            model = work.services.models.get(choice.model)
            fitted = _fit(work, request, model, limits)
            if refusals and (known := refusals.get(_digest(model, fitted))):
                raise StepFailed(Reason(ReasonCode.REFUSED, known))
            permit = in_flight.enter_context(permitted(work, model))
            keep_pace(work, model, fitted)
            least = FLOOR_TOKENS + model.least_room(request.reasoning_effort, work.controls)
            hold = take_hold(work, request, model, fitted, max(least, 2 * limits.too_short))
        _note_compromises(work, fitted, hold)
        outcome = permit.outcome = _send(work, request, model, fitted, hold)

    if isinstance(outcome, Failure):
        work.note("provider_error", model=model.name, message=outcome.message)
        if not (outcome.limit_too_long and _room_in(hold, request)):
            raise after_failure(work, request, choice, outcome, at_the_limit=permit.cut_back)
        work.remember(f"limits of {name}", limits._replace(too_long=hold.output_limit))
        return None
    after_reply(work, choice)
    if outcome.refused:
        reason = _refusal(outcome)
        work.remember(REFUSALS, refusals | {_digest(model, fitted): reason.message})
        raise StepFailed(reason)
    lost = _learn_room(work, request, model, hold, outcome)
    if lost and _fit(work, request, model, limits).output_tokens > hold.output_limit:
        work.remember(f"limits of {name}", limits._replace(too_short=hold.output_limit))
        work.note("reasoning_cut_off", model=model.name, tokens=hold.output_limit)
        return None
    work.remember(name, outcome.to_journal())
    return outcome


def _fit(work: Caller, request: Request, model: HostedModel, limits: Limits) -> Fitted:
    limit = request.max_tokens + model.room(request.reasoning_effort, work.controls)
    if limits.too_long:  # the room gives way, and the visible output does not
        limit = max(request.max_tokens, min(limit, limits.too_long * 2 // 3))
    context = model.price.context_tokens
    if fitted := fit_context(request.prompt, limit, context, request.tools):
        return fitted
    message = (
        f"The prompt does not fit the {context:,}-token context of {model.name}, even "
        "with its inputs shortened. Shorten the task, or use a model with a larger context."
    )
    raise StepFailed(Reason(ReasonCode.PROVIDER_ERROR, message))


def _note_compromises(work: Caller, fitted: Fitted, hold: Hold) -> None:
    if fitted.longest_material is not None:
        work.note("inputs_shortened", model=hold.call.model, characters=fitted.longest_material)
    if hold.output_limit < fitted.output_tokens:
        work.note("output_limit_shrunk", model=hold.call.model, tokens=hold.output_limit)


def _send(
    work: Caller, request: Request, model: HostedModel, fitted: Fitted, hold: Hold
) -> Reply | Failure:
    """The charge is saved and settled with whatever the step commits next."""
    payload = Payload(
        model=model.name,
        messages=fitted.messages,
        max_output_tokens=hold.output_limit,
        reasoning_tokens=_room_in(hold, request),
        temperature=request.temperature,
        reasoning_effort=request.reasoning_effort,
        schema=request.schema,
        tools=request.tools,
        may_call_tools=request.may_call_tools,
    )
    reach("after_record_before_call")
    outcome, call = model.send(payload, hold.call, work.controls, seconds=request.seconds)
    work.owe(call, hold.caps)
    reach("after_reply_before_save")
    trace_model_call(model.server.name, payload, outcome, call)
    log.debug("A call to %s took %.2f s, and is %s.", model.name, call.seconds, call.state)
    if outcome.usage:
        _check_overrun(work, model, hold, outcome.usage, call)
    return outcome


def _room_in(hold: Hold, request: Request) -> int:
    return max(0, hold.output_limit - request.max_tokens)


def _digest(model: HostedModel, fitted: Fitted) -> str:
    return hashlib.sha256(encode([model.name, fitted.messages])).hexdigest()[:24]


def _refusal(reply: Reply) -> Reason:
    words = f': "{clip(reply.text, 500)}"' if reply.text.strip() else ""
    cause = f"{reply.model}, or its provider's filter, declined{words}"
    return Reason(ReasonCode.REFUSED, f"{cause}. Reword the task, or use another model.")


def _learn_room(
    work: Caller, request: Request, model: HostedModel, hold: Hold, reply: Reply
) -> bool:
    """Widens the fleet's room for this model's reasoning, if this reply needed or nearly filled it.

    Returns whether the reply was lost to reasoning.
    """
    effort, thought = request.reasoning_effort, reply.usage.reasoning_tokens if reply.usage else 0
    if not reply.usage and reply.cut_off and not reply.text:
        thought = hold.output_limit
    # A whole reply that is billed at its limit says nothing about what it needed.
    padded = not reply.cut_off and reply.usage and reply.usage.output_tokens >= hold.output_limit
    if padded or not (thought and model.profile.can_reason):
        return False
    lost, room = (
        reply.cut_off and thought > _room_in(hold, request),
        model.room(effort, work.controls),
    )
    if lost and thought > room:
        _widen(work, model, effort, max(4 * thought, REASONING_ROOM["medium"]))
    elif 4 * thought > 3 * room and model.settings.reasoning_tokens is None:
        _widen(work, model, effort, 2 ** (2 * thought).bit_length())  # in steps, so seldom
    return lost


def _widen(work: Caller, model: HostedModel, effort: Effort | None, tokens: int) -> None:
    tokens = min(tokens, MOST_REASONING_TOKENS)
    if tokens > model.room(effort, work.controls):
        change_controls(work, lambda controls: controls.widen_reasoning(model.name, effort, tokens))


def _check_overrun(work: Caller, model: HostedModel, hold: Hold, usage: Usage, call: Call) -> None:
    held = hold.call
    in_tokens = (
        usage.input_tokens <= held.input_tokens and usage.output_tokens <= held.output_tokens
    )
    if in_tokens and call.micro_usd <= held.micro_usd:
        return
    message = (
        f"{model.name} billed {usage.input_tokens:,} tokens in and {usage.output_tokens:,} out, "
        f"for {dollars(to_usd(call.micro_usd))}, where at most {held.input_tokens:,}, "
        f"{held.output_tokens:,} and {dollars(to_usd(held.micro_usd))} were held. The call is "
        "charged in full, and later holds allow for as much."
    )
    log.warning("Job %s: %s", work.job.id, message)
    work.note("overrun", model=model.name, message=message)
    at_our_price = model.highest_cost(usage.input_tokens, usage.output_tokens, work.controls)
    seen = Overrun(
        output_factor=usage.output_tokens / (hold.output_limit + model.past_the_limit),
        extra_input_tokens=usage.input_tokens - hold.input_tokens,
        price_factor=call.micro_usd / at_our_price if at_our_price else 1,
    )
    change_controls(work, lambda controls: controls.allow_for(model.name, seen))
