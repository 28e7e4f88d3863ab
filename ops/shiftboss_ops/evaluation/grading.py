"""What one finished job got right, and how well the judge saw it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from shiftboss.core.schemas import Misfit
from shiftboss.core.states import JobStatus
from shiftboss.core.typed import read_typed
from shiftboss.documents import Cost, Event, Job, Trace
from shiftboss_ops.evaluation.keys import Key


@dataclass(frozen=True)
class Judged:
    score: float
    accepted: bool
    right: bool


@dataclass(frozen=True)
class Grade:
    correct: bool
    answered: bool
    asked_a_person: bool
    cost: Cost
    judged: list[Judged]


def grade(job: Job, trace: Trace, key: Key) -> Grade:
    answered = job.status == JobStatus.SUCCEEDED
    return Grade(
        correct=answered and key.met_by(job.answer or "", job.output),
        answered=answered,
        asked_a_person=asked_a_person(trace),
        cost=job.cost,
        judged=list(_judged(job, trace, key)),
    )


def asked_a_person(trace: Trace) -> bool:
    statuses = [event.data["status"] for event in trace.events if event.type == "status"]
    return statuses[-2:] == [JobStatus.WAITING, JobStatus.CANCELLED]


def _judged(job: Job, trace: Trace, key: Key) -> Iterator[Judged]:
    """One subtask among several has no key of its own, so its verdicts are left out."""
    outputs = {_place(e): e.data["output"] for e in trace.events if e.type == "attempt"}
    for event in trace.events:
        if event.type != "verdict" or event.data.get("score") is None:
            continue
        if event.subtask and len(job.subtasks) > 1:
            continue
        text = outputs.get(_place(event)) if event.subtask else event.data.get("answer")
        if text is not None and (right := _is_right(text, key)) is not None:
            yield Judged(event.data["score"], event.data["accepted"], right)


def _place(event: Event) -> tuple[Any, ...]:
    return event.subtask, event.data.get("attempt"), event.data.get("candidate")


def _is_right(text: str, key: Key) -> bool | None:
    """None for prose that was still to be turned into the job's JSON."""
    if key.match != "json":
        return key.met_by(text)
    try:
        output = read_typed(text, {})
    except Misfit:
        return None
    return key.met_by(text, output)
