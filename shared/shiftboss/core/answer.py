"""How a job ends: its status, its reason, and an answer that needs no model."""

from collections.abc import Sequence
from dataclasses import dataclass

from shiftboss.core.graph import Graph, Subtask
from shiftboss.core.states import JobStatus, Reason, ReasonCode


@dataclass(frozen=True)
class Ending:
    status: JobStatus
    reason: Reason | None
    answer: str | None


def conclude(
    subtasks: Sequence[Subtask], *, merged: str | None = None, reason: Reason | None = None
) -> Ending:
    """Without `merged`, the answer is the accepted outputs one after another."""
    accepted = [subtask for subtask in subtasks if subtask.accepted]
    missing = [subtask for subtask in subtasks if not subtask.accepted]
    reason = reason or first_reason(missing)
    if not accepted:
        return Ending(JobStatus.FAILED, reason, None)
    parts = [merged] if merged else _side_by_side(accepted)
    if missing:
        lines = (f"- {each.id} ({each.title}): {each.why_missing}" for each in missing)
        parts.append("\n".join(["Missing from this answer:", *lines]))
    status = JobStatus.PARTIAL if missing or reason else JobStatus.SUCCEEDED
    return Ending(status, reason, "\n\n".join(parts))


def _side_by_side(accepted: Sequence[Subtask]) -> list[str]:
    if len(accepted) == 1:
        return [accepted[0].output or ""]
    return [f"## {each.id}: {each.title}\n\n{each.output}" for each in accepted]


def first_reason(missing: Graph) -> Reason | None:
    """A lack of money comes before other causes, since a resume cannot pass without more."""
    failures = [(each.id, each.reason) for each in missing if each.reason]
    if not failures:
        return None
    id, reason = min(failures, key=lambda each: each[1].code != ReasonCode.BUDGET_EXCEEDED)
    return Reason(reason.code, f"Subtask {id}: {reason.message}")
