"""A turn in stepwise mode: how it is asked for, read and checked."""

from collections.abc import Sequence
from itertools import count
from typing import Any

from shiftboss.core.grafting import same_words
from shiftboss.core.graph import Subtask
from shiftboss.core.levels import Level
from shiftboss.core.plan import PlannedSubtask
from shiftboss.core.reading import spelled_as
from shiftboss.core.states import Reason, ReasonCode
from shiftboss.core.text import clip, find_object, storable, strict_object

FINISH = "FINISH"


class BadTurn(Exception):
    def __init__(self, fault: str, reason: Reason | None = None, *, final: bool = False) -> None:
        self.fault = fault  # for the supervisor's model
        self.reason = reason or Reason(
            ReasonCode.INVALID_PLAN, f"No sound turn was chosen. {fault} Reword the task."
        )
        self.final = final  # asking again would not help


def route_schema(agents: Sequence[str]) -> dict[str, Any]:
    names = {"type": "string", "enum": [*agents, FINISH]}
    return strict_object(next=names, instruction={"type": "string"})


def read_turn(reply: str, level: Level, turns: Sequence[Subtask]) -> PlannedSubtask | None:
    """None for FINISH. A turn sees the outputs of all accepted turns before it."""
    found = find_object(reply, "next")
    if found is None:
        raise BadTurn(
            'The reply is not a whole JSON object with "next" and "instruction". Write exactly one.'
        )
    agent = spelled_as(storable(str(found["next"])), [*level.team.by_name, FINISH])
    instruction = storable(str(found.get("instruction") or ""))
    if agent == FINISH and turns:
        return None
    if agent == FINISH:
        raise BadTurn("FINISH came before any turn, but a specialist must write the answer.")
    if agent not in level.team.by_name:
        raise BadTurn(f"{clip(agent, 70)!r} cannot be next. Choose a specialist from the list.")
    if not instruction.strip():
        raise BadTurn("The turn has no instruction.")
    _check_progress(agent, instruction, turns, level.team.supervisor.max_subtasks)
    ids = (level.full_id(f"t{n}") for n in count(len(turns) + 1))
    return PlannedSubtask(
        id=next(id for id in ids if all(id != each.id for each in turns)),
        agent=agent,
        instruction=instruction,
        depends_on=tuple(each.id for each in turns if each.accepted),
    )


def _check_progress(agent: str, instruction: str, turns: Sequence[Subtask], most: int) -> None:
    if len(turns) >= most:
        message = f"The supervisor was not done after {most} turns. Raise max_subtasks and resume."
        raise BadTurn("No turns are left.", Reason(ReasonCode.TURN_LIMIT, message), final=True)
    for each in turns:
        same_agent = agent in (each.agent, each.planned_for)
        if same_agent and same_words(each.instruction) == same_words(instruction):
            message = f"The supervisor kept asking {agent} for what it had asked in {each.id}."
            raise BadTurn(
                f"{agent} has had that instruction. Ask for something new, or say FINISH.",
                Reason(ReasonCode.STUCK, f"{message} Reword the task."),
            )
