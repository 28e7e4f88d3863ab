"""Spans in our own terms, and this process's sink for them.

A trace's id and its root's id follow from the job's id, so processes need tell each other nothing.
"""

import logging
import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal

from shiftboss.engine.changes import Event
from shiftboss.engine.job import Step
from shiftboss.states import StepKind
from shiftboss.util.names import queue_agent
from shiftboss.util.text import shorten, storable

log = logging.getLogger(__name__)
LONGEST_TEXT = 20_000  # characters of one message, result or answer

Attributes = dict[str, Any]  # a value of None is left out


@dataclass
class Span:
    kind: Literal["job", "step", "agent", "model", "tool"]
    name: str
    job_id: str
    parent: int | None
    attributes: Attributes
    id: int = field(default_factory=lambda: secrets.randbits(64) or 1)
    start: float = field(default_factory=time.time)
    end: float | None = None  # None is the moment at which it is sent
    error: str | None = None  # a code, never a message: those may quote a prompt
    events: list[tuple[str, float, Attributes]] = field(default_factory=list)
    input: str | None = None  # these two are set only if the user has asked for text
    output: str | None = None


def trace_id(job_id: str) -> int:
    return int(job_id, 16)


def root_id(job_id: str) -> int:
    return int(job_id[-16:], 16) or 1


def excerpt(text: str) -> str:
    return shorten(storable(text), LONGEST_TEXT)


class SpanSink:
    """Shut, unless the process has started tracing."""

    def __init__(self) -> None:
        self.wants_text = False
        self.unfinished: dict[int, Span] = {}
        self._take: Callable[[Span], None] | None = None

    @property
    def is_open(self) -> bool:
        return self._take is not None

    def open(self, take: Callable[[Span], None], *, text: bool) -> None:
        self._take, self.wants_text = take, text

    def send(self, span: Span) -> None:
        """Neither waits nor raises: a job matters more than its trace."""
        try:
            if take := self._take:
                take(span)
        except Exception:
            log.exception("A span was dropped.")

    def shut(self) -> None:
        """Steps that still run are sent as they stand, or their calls would have no parent."""
        for id in list(self.unfinished):
            if span := self.unfinished.pop(id, None):
                span.attributes["shiftboss.step.outcome"] = "interrupted"
                self.send(span)
        self._take, self.wants_text = None, False


sink = SpanSink()


@dataclass
class StepRun:
    outcome: str = "superseded"  # unless the runner learns of another
    error: str | None = None
    span: Span | None = None
    has_calls: bool = False


_running: ContextVar[StepRun | None] = ContextVar("the traced step", default=None)


@contextmanager
def traced(step: Step) -> Iterator[StepRun]:
    if not sink.is_open:
        yield StepRun()
        return
    span = _span(step)
    run, sink.unfinished[span.id] = StepRun(span=span), span
    token = _running.set(run)
    try:
        yield run
    finally:
        _running.reset(token)
        idle = run.outcome == "parked" and not (run.has_calls or span.events)
        if sink.unfinished.pop(span.id, None) and not idle:  # a wait may look in many times
            span.attributes["shiftboss.step.outcome"], span.error = run.outcome, run.error
            sink.send(span)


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
