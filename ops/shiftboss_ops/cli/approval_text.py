"""Approvals, written out for the person who must decide them. Nothing in one is cut short."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import regex
from rich.console import RenderableType

from shiftboss.core.approvals import ApprovalKind, Choice
from shiftboss.core.money import dollars
from shiftboss.core.states import ReasonCode
from shiftboss.core.text import clip
from shiftboss.documents import Approval, Job
from shiftboss_ops.cli.terminal import table

UNSEEN = regex.compile(r"(?![ \n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}]")
DONE = {Choice.APPROVE: "approved", Choice.DENY: "denied", Choice.RETRY: "sent back"}
MEANINGS = {
    ApprovalKind.PLAN: ("run the plan", "run none of it", "ask for another plan"),
    ApprovalKind.SUBTASK: ("start the subtask", "fail the subtask", ""),
    ApprovalKind.TOOL: ("make this call", "refuse the call", "ask for a changed call"),
    ApprovalKind.ESCALATION: ("take the best attempt", "fail the subtask", "try again"),
}
WRITE = "give the output yourself"

Details = Mapping[str, Any]


def exactly(value: Any) -> str:
    """JSON that reads back as the value, with an escape for whatever a screen would hide."""
    text = json.dumps(value, indent=2, ensure_ascii=False)
    return str(UNSEEN.sub(lambda found: json.dumps(found[0])[1:-1], text))


def approval_table(pending: Sequence[Approval]) -> RenderableType:
    rows = [(a.id, a.job_id, a.subtask or "", a.kind, clip(a.summary, 120)) for a in pending]
    return table(("id", "job", "subtask", "kind", "summary"), rows)


def waiting_for(pending: Sequence[Approval]) -> Iterator[str]:
    for each in pending:
        place = f"{each.subtask}: " if each.subtask else ""
        yield f"Waits for a person: {place}{clip(each.summary, 300)}"
        yield f"  shiftboss approvals show {each.id}"


def in_full(approval: Approval, job: Job) -> str:
    place = f", subtask {approval.subtask}" if approval.subtask else ""
    body = {
        ApprovalKind.PLAN: _plan,
        ApprovalKind.SUBTASK: _subtask,
        ApprovalKind.TOOL: _tool,
        ApprovalKind.ESCALATION: _escalation,
    }[approval.kind]
    heading = f"Approval {approval.id} ({approval.kind}), for job {job.id}{place}"
    return "\n".join([heading, _quoted("Task", job.task), *body(approval.details)])


def choices_of(approval: Approval) -> dict[str, str]:
    """What can be done with it, and what each does."""
    meanings = dict(zip(Choice, MEANINGS[approval.kind], strict=True))
    choices = {str(choice): meanings[choice] for choice in approval.choices}
    if approval.kind == ApprovalKind.ESCALATION and approval.details["best_output"] is None:
        del choices[Choice.APPROVE]
    if approval.kind in (ApprovalKind.SUBTASK, ApprovalKind.ESCALATION):
        choices["write"] = WRITE
    return choices


def out_of_money(approval: Approval) -> bool:
    return bool(approval.details.get("reason", {}).get("code") == ReasonCode.BUDGET_EXCEEDED)


def what_next(approval: Approval, *, pending: bool) -> str:
    id, job = approval.id, approval.job_id
    if approval.decision:
        return (
            f"Approval {id} was {DONE[approval.decision]} by {approval.decided_by} at "
            f"{approval.decided_at:%Y-%m-%d %H:%M:%S} UTC. To follow the job: shiftboss watch {job}"
        )
    if not pending:
        return f"The job ended before anyone decided. To be asked again: shiftboss resume {job}"
    forms = {"write": f"approve {id} --output TEXT", "retry": f"retry {id} --feedback TEXT"}
    lines = [
        f"To {meaning}: shiftboss approvals {forms.get(choice, f'{choice} {id}')}"
        for choice, meaning in choices_of(approval).items()
    ]
    if out_of_money(approval):
        lines.append("To raise the job's caps, add --max-cost-usd X or --max-total-tokens N.")
    return "\n".join(lines)


def _quoted(label: str, text: str) -> str:
    """Behind a bar, so that no line of a model's can pass for one of ours."""
    return "\n".join([f"{label}:", *(f"  | {line}" for line in text.splitlines() or [""])])


def _plan(details: Details) -> Iterator[str]:
    for each in details["subtasks"]:
        after = f", after {', '.join(each['depends_on'])}" if each["depends_on"] else ""
        yield _quoted(f"{each['id']} ({each['agent']}{after})", each["instruction"])
    yield (
        f"Price: about {dollars(details['estimated_usd'])} and {details['estimated_tokens']:,} "
        f"tokens, if nothing is retried. The job has {dollars(max(0, details['left_usd']))} left."
    )


def _subtask(details: Details) -> Iterator[str]:
    yield _quoted(f"Instruction for {details['agent']}", details["instruction"])
    for id, output in details.get("inputs", {}).items():
        yield _quoted(f"Input from {id}", output or "")


def _tool(details: Details) -> Iterator[str]:
    yield f"A call of {details['tool']}, with exactly these arguments:"
    yield exactly(details["arguments"])


def _escalation(details: Details) -> Iterator[str]:
    yield from _subtask(details)
    attempts = details["attempts"]
    best = next((a for a in reversed(attempts) if a["output"] == details["best_output"]), None)
    for each in attempts:
        facts = [f"Attempt {each['attempt']} at {each['subtask']}"]
        facts += [f"{name} {each[name]}" for name in ("candidate", "model") if each.get(name)]
        facts.append("not scored" if each["score"] is None else f"scored {each['score']:g}/10")
        facts += ["malformed"] * bool(each.get("malformed")) + ["the best"] * (each is best)
        yield _quoted(", ".join(facts), each["output"])
        if each["feedback"]:
            yield _quoted("Verdict", each["feedback"])
    yield _quoted(f"Escalated for {details['reason']['code']}", details["reason"]["message"])
