"""The one door to models: hold, record, call, save, settle."""

import logging
import time
from dataclasses import replace

from shiftboss.core.controls import Overrun
from shiftboss.core.states import CallState, Reason, ReasonCode
from shiftboss.crash_points import reach
from shiftboss.errors import ConfigError
from shiftboss.llm.availability import after_failure, after_reply, chosen_model, steer
from shiftboss.llm.condensing import condensed
from shiftboss.llm.holding import Ticket, take_ticket
from shiftboss.llm.messages import Failure, Reply, Request, Usage
from shiftboss.llm.pacing import keep_pace
from shiftboss.llm.prices import Price
from shiftboss.llm.question import Answer, Question
from shiftboss.llm.sizes import Fitted, fit_context, most_tokens
from shiftboss.runtime.interruptions import Park, StepFailed
from shiftboss.runtime.work import Work
from shiftboss.store.calls import Call
from shiftboss.tracing.calls import trace_model_call

log = logging.getLogger(__name__)


def ask(work: Work, name: str, question: Question) -> Answer:
    """The reply that the step's journal has under this name, bought now if it has none."""
    if saved := work.recall(name):
        return Answer.from_journal(saved)
    try:
        question = condensed(work, question, ask)
        work.recall(name)  # what follows is new, even if the summaries were replayed
        work.checkpoint()
        if work.services.draining.is_set():
            raise Park(0)
        reach("after_claim_before_hold")
        return _buy(work, name, question)
    except ConfigError as error:
        raise StepFailed(Reason(ReasonCode.PROVIDER_ERROR, str(error))) from None


def _buy(work: Work, name: str, question: Question) -> Answer:
    with chosen_model(work, question) as choice:
        model = choice.model
        server, price = work.services.models.server(model), work.services.models.price(model)
        fitted = _fit(question, model, price)
        keep_pace(work, model, fitted)
        input_tokens = most_tokens(fitted.messages, question.schema, question.tools)
        ticket = take_ticket(work, question, model, input_tokens, fitted.output_tokens)
    _note_compromises(work, fitted, ticket)

    reach("after_record_before_call")
    request = Request(
        model,
        fitted.messages,
        ticket.output_limit,
        question.temperature,
        question.schema,
        question.tools,
    )
    started = time.monotonic()
    outcome = server.send(request, seconds=question.seconds)
    seconds = time.monotonic() - started
    call = _charge(ticket.call, outcome, price, seconds)
    work.owe(call, ticket.caps)
    reach("after_reply_before_save")
    trace_model_call(work.services.settings.provider_name(model), request, outcome, call)
    log.debug("A call to %s took %.2f s, and is %s.", model, seconds, call.state)

    if isinstance(outcome, Failure):
        work.note("provider_error", model=model, message=outcome.message)
        raise after_failure(work, question, choice, outcome)
    answer = Answer(
        outcome.text, outcome.cut_off, model, outcome.tool_calls, seconds, call.micro_usd
    )
    work.remember(name, answer.to_journal())
    after_reply(work, choice)
    if outcome.usage:
        _check_overrun(work, ticket, outcome.usage, input_tokens)
    return answer


def _fit(question: Question, model: str, price: Price) -> Fitted:
    if fitted := fit_context(
        question.prompt, question.max_tokens, price.context_tokens, question.tools
    ):
        return fitted
    message = (
        f"The prompt does not fit the {price.context_tokens:,}-token context of {model}, even "
        "with its inputs shortened. Shorten the task, or use a model with a larger context."
    )
    raise StepFailed(Reason(ReasonCode.PROVIDER_ERROR, message))


def _note_compromises(work: Work, fitted: Fitted, ticket: Ticket) -> None:
    if fitted.longest_material is not None:
        work.note("inputs_shortened", model=ticket.call.model, characters=fitted.longest_material)
    if ticket.output_limit < fitted.output_tokens:
        work.note("output_limit_shrunk", model=ticket.call.model, tokens=ticket.output_limit)


def _charge(call: Call, outcome: Reply | Failure, price: Price, seconds: float) -> Call:
    if isinstance(outcome, Failure):
        call = replace(call, fault=outcome.fault.value, seconds=seconds)
    if isinstance(outcome, Failure) and not outcome.maybe_billed:
        return call.freed()
    if isinstance(outcome, Failure) or outcome.usage is None:
        return replace(call, state=CallState.UNCONFIRMED, seconds=seconds)
    return replace(
        call,
        state=CallState.CONFIRMED,
        input_tokens=outcome.usage.input_tokens,
        output_tokens=outcome.usage.output_tokens,
        micro_usd=price.charge(outcome.usage),
        seconds=seconds,
    )


def _check_overrun(work: Work, ticket: Ticket, usage: Usage, input_tokens: int) -> None:
    held = ticket.call
    if usage.input_tokens <= held.input_tokens and usage.output_tokens <= held.output_tokens:
        return
    message = (
        f"{held.model} billed {usage.input_tokens:,} tokens in and {usage.output_tokens:,} out, "
        f"where at most {held.input_tokens:,} and {held.output_tokens:,} were held. The call is "
        "charged in full, and later holds allow for as much."
    )
    log.warning("Job %s: %s", work.job.id, message)
    work.note("overrun", model=held.model, message=message)
    seen = Overrun(
        output_factor=usage.output_tokens / ticket.output_limit,
        extra_input_tokens=usage.input_tokens - input_tokens,
    )
    steer(work, lambda controls: controls.allow_for(held.model, seen))
