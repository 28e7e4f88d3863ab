"""Events, written out for people. A nested team's lines are indented beneath its subtask's."""

from collections.abc import Iterator, Mapping, Sequence
from textwrap import indent
from typing import Any

from shiftboss.core.money import dollars
from shiftboss.core.text import clip
from shiftboss.documents import Event
from shiftboss_ops.cli.approval_text import DONE

TURNS = ("approval", "decision", "escalated", "reassigned", "plan_too_dear", "input_summarised")


def margin(subtask: str | None) -> str:
    return "  " * (subtask or "").count("/")


def describe(event: Event) -> str | None:
    """A line for the events that someone who follows a job wants to see."""
    subject = event.subtask or ""
    subject += f", candidate {event.data['candidate']}" if "candidate" in event.data else ""
    if words := _of_the_work(event.type, event.data):
        line = f"{subject or 'answer'}: {words}"
    elif words := _of_the_course(event.type, event.data):
        line = f"{subject}: {words}" if subject else words[0].upper() + words[1:]
    else:
        return str(event.data["message"]) if event.type == "provider_error" else None
    return indent(line, margin(event.subtask))


def is_a_turn(event: Event) -> bool:
    """Whether it tells what the table of subtasks cannot."""
    if event.type == "plan":
        return bool(event.data.get("replaces") or event.data.get("cached_from"))
    return event.type in TURNS or (event.type == "tool" and event.data["status"] == "denied")


def doubts(events: Sequence[Event]) -> Iterator[str]:
    """Once for each tool call whose outcome is unknown."""
    unknown = [e for e in events if e.type == "tool" and e.data["status"] == "unknown"]
    for subtask, call in dict.fromkeys((e.subtask, _call(e.data, 300)) for e in unknown):
        yield (
            f"OUTCOME UNKNOWN: {subtask} called {call}. It may or may not have had its effect, "
            "and it was not repeated. Check that yourself."
        )


def _of_the_work(type: str, data: Mapping[str, Any]) -> str | None:
    match type:
        case "attempt":
            return f"attempt {data['attempt']} is in: {clip(data['output'], 100)}"
        case "tool" if data["status"] == "unknown":
            return f"{_call(data, 80)} -> OUTCOME UNKNOWN: it may or may not have had its effect"
        case "tool":
            return f"{_call(data, 80)} -> {clip(data['result'], 140)}"
        case "verdict":
            score = "" if data["score"] is None else f" with {data['score']:g}/10"
            if data["accepted"]:
                return f"{'accepted' if data.get('kept', True) else 'passed'}{score}"
            return f"rejected{score}, with the feedback: {clip(data['feedback'], 200)}"
        case "subtask_failed" | "candidate_failed":
            return f"failed. {data['reason']['message']}"
        case "subtask_skipped":
            return "skipped, since it depends on a subtask that failed"
    return None


def _of_the_course(type: str, data: Mapping[str, Any]) -> str | None:
    match type:
        case "plan":
            return "\n".join([f"planned{_origin(data)}:", *map(_planned, data["subtasks"])])
        case "plan_rejected":
            return f"plan sent back: {clip(' '.join(data['faults']), 200)}"
        case "plan_too_dear":
            price = f"{dollars(data['estimated_usd'])} and {data['estimated_tokens']:,} tokens"
            left = dollars(max(0, data["left_usd"]))
            return f"plan sent back as too dear: about {price}, with {left} left"
        case "approval":
            return f"approval {data['id']} asks a person: {clip(data['summary'], 300)}"
        case "decision":
            return _decided(data)
        case "escalated":
            whither = " to a person" if data["target"] == "human-in-loop" else ""
            return f"escalated{whither} ({data['reason']['code']})"
        case "reassigned":
            return f"given to {data['agent']} instead of {data['instead_of']}"
        case "input_summarised":
            return f"summarised an input of {data['characters']:,} characters for {data['model']}"
    return None


def _call(data: Mapping[str, Any], width: int) -> str:
    return f"{clip(data['tool'], 64)} {clip(data['arguments'], width)}"


def _origin(plan: Mapping[str, Any]) -> str:
    if plan.get("cached_from"):
        return f" as job {plan['cached_from']} was, from the cache"
    revision = f" (revision {plan['revision']})" if "revision" in plan else ""
    return revision + (
        f", in place of {', '.join(plan['replaces'])}" if plan.get("replaces") else ""
    )


def _planned(subtask: Mapping[str, str]) -> str:
    after = f", after {', '.join(subtask['depends_on'])}" if subtask["depends_on"] else ""
    return f"  {subtask['id']} ({subtask['agent']}{after}): {clip(subtask['instruction'], 200)}"


def _decided(data: Mapping[str, Any]) -> str:
    parts = [f"approval {data['id']} was {DONE[data['decision']]} by {data['by']}"]
    if "output" in data:
        parts.append("who gave the output")
    parts += [f"with {name} {cap:,}" for name, cap in data.get("budget", {}).items()]
    if "feedback" in data:
        parts.append(f"with the feedback: {clip(data['feedback'], 200)}")
    return ", ".join(parts)
