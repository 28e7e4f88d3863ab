"""The span of each run of a step. Its calls hang beneath it."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from shiftboss.core.queues import queue_agent
from shiftboss.core.states import StepKind
from shiftboss.engine.changes import Event
from shiftboss.engine.job import Step
from shiftboss.tracing.spans import Span, outlet, root_id


@dataclass
class StepRun:
    outcome: str = "superseded"  # unless the runner learns of another
    error: str | None = None
    span: Span | None = None
    has_calls: bool = False


_running: ContextVar[StepRun | None] = ContextVar("the traced step", default=None)


@contextmanager
def traced(step: Step) -> Iterator[StepRun]:
    if not outlet.is_open:
        yield StepRun()
        return
    span = _span(step)
    run, outlet.unfinished[span.id] = StepRun(span=span), span
    token = _running.set(run)
    try:
        yield run
    finally:
        _running.reset(token)
        idle = run.outcome == "parked" and not (run.has_calls or span.events)
        if outlet.unfinished.pop(span.id, None) and not idle:  # a wait may look in many times
            span.attributes["shiftboss.step.outcome"], span.error = run.outcome, run.error
            outlet.send(span)


def parent_for_call() -> Span | None:
    """The running step's span, if it is traced."""
    if run := _running.get():
        run.has_calls = True
        return run.span
    return None


def trace_events(events: Iterable[Event]) -> None:
    """Add committed events to the running step's span: their numbers and flags, but no text."""
    if (run := _running.get()) and run.span:
        for event in events:
            facts = {k: v for k, v in event.data.items() if isinstance(v, int | float)}
            run.span.events.append((event.type, time.time(), facts))


def _span(step: Step) -> Span:
    attributes = {
        "shiftboss.step": step.name,
        "shiftboss.subtask": step.subtask_id,
        "shiftboss.attempt": step.attempt,
    }
    if step.kind != StepKind.ATTEMPT:
        return Span("step", step.kind.value, step.job_id, root_id(step.job_id), attributes)
    agent = queue_agent(step.queue)
    attributes |= {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": agent}
    return Span("agent", f"invoke_agent {agent}", step.job_id, root_id(step.job_id), attributes)
