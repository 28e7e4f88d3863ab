"""The checks on tools and people, and that the run had each kind of job."""

import json
from collections import Counter
from functools import partial

from tests.chaos.cases import question_of
from tests.chaos.orders import Nested, Order, ToolLoop, line_of


def no_effect_twice(_, cases):
    for case in cases:
        for line, count in Counter(case.lines).items():
            if count > 1:
                yield f"{case.name} wrote {line!r} {count} times."


def missing_effects_are_reported(_, cases):
    for case in cases:
        for line in _due(case) - set(case.lines) - in_doubt(case):
            yield f"{case.name} never wrote {line!r}, and does not report it as unknown."


def _due(case):
    """The lines that the specialists ask for; where a person has a say, those approved."""
    order = case.order
    if order.choices:
        approved = (each.approval for each in case.decided("tool") if each.approves)
        return {approval["details"]["arguments"]["line"] for approval in approved}
    return {line_of(subtask, n) for subtask in order.subtasks for n in range(order.rounds)}


def in_doubt(case):
    unknown = (call for call in case.told("tool") if call.get("status") == "unknown")
    return {json.loads(call["arguments"])["line"] for call in unknown}


def nothing_runs_without_leave(_, cases):
    for case in cases:
        for line in set(case.lines) - _due(case):
            yield f"{case.name} wrote {line!r} without leave."
        for each in case.decided("plan") + case.decided("subtask"):
            about = each.approval["subtask"]
            denied = each.body["decision"] == "deny"
            for call in case.billed if denied else case.billed[: each.calls_before]:
                if call.subtask and about in (None, call.subtask):
                    yield f"{case.name} bought {question_of(call)} without leave."


def no_decision_is_lost(run, cases):
    yield from run.person.refusals
    for case in cases:
        for row in case.approvals:
            if row.pending_since is not None:
                yield f"{case.name} left approval {row.id} pending."
        asked = Counter(row.subtask_id for row in case.approvals)
        due = Counter(
            {about: len(choices) for about, choices in case.order.approval_requests.items()}
        )
        if asked != due:
            yield f"{case.name} asked for {dict(asked)} approvals, and not {dict(due)}."
        stored = {row.id: row.decision for row in case.approvals}
        for each in case.said:
            id = each.approval["id"]
            if stored.get(id) != each.body:
                yield f"{case.name} was told {each.body}, but keeps {stored.get(id)}."
            traced = [event["decision"] for event in case.told("decision") if event["id"] == id]
            if traced != [each.body["decision"]]:
                yield f"{case.name} was told {each.body}, but its trace has {traced}."
        for subtask, output, _ in case.vouched:
            if case.accepted.get(subtask) != output:
                yield f"{case.name} lost the output that a person accepted for {subtask}."


def _waited_for(kind, case):
    return bool(case.decided(kind))


def _nested(case):
    return isinstance(case.order, Nested) and any("/" in s["id"] for s in case.job["subtasks"])


def _looped(case):
    return isinstance(case.order, ToolLoop) and len(case.lines) > 1


KINDS = {  # by what happened, and not only by what was ordered
    "plain": lambda case: type(case.order) is Order,
    "plan approval": partial(_waited_for, "plan"),
    "subtask approval": partial(_waited_for, "subtask"),
    "tool approval": partial(_waited_for, "tool"),
    "escalation": partial(_waited_for, "escalation"),
    "nested": lambda case: _nested(case) and not case.order.capped,
    "nested and out of money": lambda case: _nested(case) and case.ending[1] == "budget_exceeded",
    "tool loop": lambda case: _looped(case) and not case.order.reject,
    "tool loop run again": lambda case: _looped(case) and any(q.attempt == 2 for q in case.bought),
}


def count_kinds(cases):
    return {kind: sum(map(is_one, cases)) for kind, is_one in KINDS.items()}


def count_decisions(cases):
    made = Counter(each.body["decision"] for case in cases for each in case.said)
    return {choice: made[choice] for choice in ("approve", "deny", "retry")}


def every_kind_occurred(_, cases):
    for kind, count in (count_kinds(cases) | count_decisions(cases)).items():
        if not count:
            yield f"The run had no case of {kind!r}."
