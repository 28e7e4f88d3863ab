"""The consult step: a person says whether a subtask may start, or what becomes of a failed one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from shiftboss.core.answer import Subtask
from shiftboss.core.approvals import ApprovalKind, Choice, Petition, Ruling
from shiftboss.core.levels import Level
from shiftboss.core.states import SubtaskStatus
from shiftboss.core.text import clip
from shiftboss.documents import Event
from shiftboss.runtime.people import ask_people
from shiftboss.runtime.work import Change, Work
from shiftboss.store import steps, views
from shiftboss.store.dispatch import start_attempt
from shiftboss.store.progress import accept, fail_subtask
from shiftboss.store.transition import Transition
from shiftboss_orchestrator.reopening import Reopening

WAITING = SubtaskStatus.WAITING


def consult(work: Work) -> Change:
    subtask, inputs = work.subtask, work.inputs
    about = {
        "task": work.request["task"],
        "agent": subtask.agent,
        "instruction": subtask.instruction,
    }
    if (schema := work.team.by_name[subtask.agent].output_schema) is not None:
        about["output_schema"] = schema
    if reason := work.step.input.get("reason"):
        attempts = _attempts(work.read(views.events_of_subtask, subtask.id))
        petition = _escalation(about, reason, attempts, subtask.id)
    else:
        petition = _go_ahead(about, inputs)
    [ruling] = ask_people(work, petition)
    files = petition.details.get("best_files", []) if ruling.output is None else []
    if ruling.decision == Choice.APPROVE and ruling.output is None:
        ruling = replace(ruling, output=petition.details.get("best_output"))
    return partial(_act_on, ruling, files, subtask, work.level)


def _go_ahead(about: dict[str, Any], inputs: Sequence[Subtask]) -> Petition:
    summary = f"{about['agent']} is to start on: {clip(about['instruction'], 160)}"
    details = about | {"inputs": {each.id: each.output for each in inputs}}
    return Petition(
        "approval", ApprovalKind.SUBTASK, summary, details, (Choice.APPROVE, Choice.DENY)
    )


def _attempts(events: Sequence[Event]) -> list[dict[str, Any]]:
    """Each with its verdict, if it has had one."""
    attempts: dict[object, dict[str, Any]] = {}
    for event in events:
        which = event.subtask, event.data.get("attempt"), event.data.get("candidate")
        if event.type == "attempt":
            attempts[which] = {
                "subtask": event.subtask,
                "score": None,
                "feedback": None,
            } | event.data
        elif event.type == "verdict" and which in attempts and "answer" not in event.data:
            attempts[which] |= {name: event.data[name] for name in ("score", "feedback")}
    return [*attempts.values()]


def _escalation(
    about: dict[str, Any], reason: dict[str, str], attempts: list[dict[str, Any]], id: str
) -> Petition:
    usable = [each for each in attempts if each["subtask"] == id and not each.get("malformed")]
    best = max(reversed(usable), key=lambda each: each["score"] or 0, default=None)
    summary = f"{about['agent']} could not finish. {clip(reason['message'], 200)}"
    details = {
        "reason": reason,
        "attempts": attempts,
        "best_output": best["output"] if best else None,
        "best_files": best.get("files", []) if best else [],
    }
    return Petition("approval", ApprovalKind.ESCALATION, summary, about | details)


def _act_on(
    ruling: Ruling, files: Sequence[str], subtask: Subtask, level: Level, t: Transition
) -> None:
    if ruling.decision == Choice.DENY:
        fail_subtask(t, level, subtask.id, WAITING, ruling.denial("it"))
    elif ruling.output is not None:
        steps.take_stopped(t.conn, t.job.id, subtask.id)
        accept(t, level, subtask.id, WAITING, ruling.output, files, vouched=True, score=None)
    else:
        reopening = Reopening(t, under=subtask.id, feedback=ruling.feedback)
        if not reopening.subtask(level, subtask):
            reopening.move(subtask, SubtaskStatus.RUNNING)
            start_attempt(t, level, subtask.agent, subtask.id, subtask.attempts + 1)
