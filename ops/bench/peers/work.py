"""The four kinds of call in the standard job, for a system that brings its own way to ask."""

import json
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

Json = dict[str, Any]
Job = Callable[[str], Awaitable[str]]
Ask = Callable[[str, list[Json], Json], Awaitable[str]]  # model, messages, further parameters

MODELS = SUPERVISOR, JUDGE, WORKER = "sim-supervisor", "sim-judge", "sim-worker"
MAX_TOKENS = 1000


def _record(**fields: Json) -> Json:
    closed = {"required": list(fields), "additionalProperties": False}
    return {"type": "object", "properties": fields, **closed}


def _format(name: str, **fields: Json) -> Json:
    schema = {"name": name, "strict": True, "schema": _record(**fields)}
    return {"response_format": {"type": "json_schema", "json_schema": schema}}


TEXT = {"type": "string"}
SUBTASK = _record(
    id=TEXT, agent=TEXT, instruction=TEXT, depends_on={"type": "array", "items": TEXT}
)
PLAN = _format("plan", subtasks={"type": "array", "items": SUBTASK})
VERDICT = _format("verdict", feedback=TEXT, score={"type": "integer"})


def _messages(system: str, *parts: str) -> list[Json]:
    return [{"role": "system", "content": system}, {"role": "user", "content": "\n".join(parts)}]


async def plan(ask: Ask, task: str) -> list[str]:
    reply = await ask(SUPERVISOR, _messages("Plan the task.", task), PLAN)
    return [subtask["instruction"] for subtask in json.loads(reply)["subtasks"]]


async def attempt(ask: Ask, instruction: str) -> str:
    return await ask(WORKER, _messages("You are a specialist.", instruction), {})


async def judge(ask: Ask, instruction: str, result: str) -> None:
    reply = await ask(JUDGE, _messages("Score the result.", instruction, result), VERDICT)
    assert json.loads(reply)["score"] >= 7


async def judged_attempt(ask: Ask, instruction: str) -> str:
    result = await attempt(ask, instruction)
    await judge(ask, instruction, result)
    return result


async def merge(ask: Ask, task: str, results: Sequence[str]) -> str:
    return await ask(SUPERVISOR, _messages("Combine the results.", task, *results), {})
