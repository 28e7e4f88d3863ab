"""A plan or a stepwise turn: how it is asked for, read, checked and merged into the graph."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import count
from typing import Any

from pydantic import TypeAdapter, ValidationError

from shiftboss.api_types import PlannedSubtask, size_error
from shiftboss.engine.graph import Level, Subtask, answer_parts
from shiftboss.settings.team import Agent, Team
from shiftboss.states import Reason, ReasonCode
from shiftboss.util.json_reading import respelled, spelled_as
from shiftboss.util.text import clip, find_object, storable, strict_object

MOST_ERRORS = 10
SUBTASK_ID = re.compile(r"\w[\w .-]{0,63}")


Plan = Sequence[PlannedSubtask]
SUBTASKS = TypeAdapter(list[PlannedSubtask])
FINISH = "FINISH"
SHORTLIST_FROM, SHORTLISTED = 50, 12
STEM_LETTERS = 5


class InvalidPlan(Exception):
    def __init__(self, errors: list[str]) -> None:
        self.errors = errors[:MOST_ERRORS]
        super().__init__(" ".join(self.errors))


def plan_schema(agents: Collection[str]) -> dict[str, Any]:
    text = {"type": "string"}
    subtask = strict_object(
        id=text,
        agent={"type": "string", "enum": list(agents)},
        instruction=text,
        depends_on={"type": "array", "items": text},
    )
    return strict_object(subtasks={"type": "array", "items": subtask})


def read_plan(reply: str, *, cut_off: bool) -> Plan:
    if cut_off:
        raise InvalidPlan(["The plan was cut off at the output limit. Write a shorter one."])
    found = find_object(reply, "subtasks")
    if found is None:
        raise InvalidPlan(['The reply is not a JSON object with "subtasks". Write exactly one.'])
    if excess := size_error(entries := _respelled(found["subtasks"])):
        raise InvalidPlan([f"The plan {excess}."])
    try:
        return SUBTASKS.validate_python(entries)
    except ValidationError as error:
        places = ((".".join(map(str, ("subtasks", *e["loc"]))), e["msg"]) for e in error.errors())
        raise InvalidPlan([f"{place}: {why}." for place, why in places]) from None


def _respelled(entries: Any) -> Any:
    """So that `dependsOn` is not dropped as an unknown field."""
    if not isinstance(entries, list):
        return entries
    names = PlannedSubtask.model_fields
    return [respelled(each, names) if isinstance(each, dict) else each for each in entries]


def check_plan(plan: Plan, team: Team, done: Collection[str] = ()) -> Plan:
    """Raise InvalidPlan with the first errors, each worded so that its author can mend it.

    `done` are the ids of accepted subtasks, on which a new plan may build.
    """
    agents, max_subtasks = team.by_name, team.supervisor.max_subtasks
    if not plan and not done:
        raise InvalidPlan(["The plan has no subtasks. It needs at least one."])
    if len(plan) > max_subtasks:
        raise InvalidPlan([f"The plan has {len(plan)} subtasks. Use at most {max_subtasks}."])
    ids = Counter(subtask.id for subtask in plan)
    errors = [f"The id {_shown(id)} is used {n} times." for id, n in ids.items() if n > 1]
    known = {*ids, *done}
    for subtask in plan:
        errors += _errors_of(subtask, agents, known)
    try:
        needs = {s.id: set(s.depends_on) - ({s.id} if s.id in done else set()) for s in plan}
        TopologicalSorter({id: sorted(each) for id, each in needs.items()}).prepare()
    except CycleError as cycle:
        errors.append(f"The dependencies form a cycle: {_listed(cycle.args[1], ' -> ')}.")
    if errors:
        raise InvalidPlan(errors)
    return plan


def _errors_of(subtask: PlannedSubtask, agents: Collection[str], ids: Collection[str]) -> list[str]:
    errors = []
    if not SUBTASK_ID.fullmatch(subtask.id):
        errors.append("needs a short id of letters and digits, such as t1")
    if subtask.agent not in agents:
        valid = ", ".join(agents)
        errors.append(f"names the unknown agent {_shown(subtask.agent)}. Choose from: {valid}")
    if not subtask.instruction.strip():
        errors.append("has no instruction")
    if missing := [id for id in subtask.depends_on if id not in ids]:
        errors.append(f"depends on {_listed(missing, ', ')}, which the plan does not have")
    return [f"Subtask {_shown(subtask.id)} {error}." for error in errors]


def _listed(ids: Sequence[str], between: str) -> str:
    more = [f"{len(ids) - MOST_ERRORS:,} more"] if len(ids) > MOST_ERRORS else []
    return between.join([*map(_shown, ids[:MOST_ERRORS]), *more])


def _shown(name: str) -> str:
    return repr(clip(name, 70))


def same_words(instruction: str) -> str:
    return " ".join(instruction.casefold().split()).rstrip(".!")


def accepted_ids(level: Level, graph: Sequence[Subtask]) -> dict[str, str]:
    """What a new plan may build on: each full id, by the id that the planner knows."""
    done = (each for each in answer_parts(graph, level.parent) if each.accepted)
    return {level.local_id(each.id): each.id for each in done}


def merge_plan(plan: Plan, level: Level, graph: Sequence[Subtask]) -> Plan:
    """The plan under ids that are new in the job, and without what is accepted already."""
    earlier, old = level.all_of(graph), accepted_ids(level, graph)
    taken = {level.local_id(each.id) for each in earlier}
    by_words = defaultdict(list)
    for subtask in earlier:
        if not subtask.replaced:
            by_words[same_words(subtask.instruction)].append(subtask)
    ids, fresh = dict(old), []
    for each in plan:
        if twin := _done_as(each, level, by_words[same_words(each.instruction)]):
            ids[each.id] = twin
            continue
        names = (f"{each.id}.{n}" if n > 1 else each.id for n in count(1))
        own = next(name for name in names if name not in taken)
        taken.add(own)
        ids[each.id] = level.full_id(own)
        fresh.append(each)
    return [
        PlannedSubtask(
            id=ids[each.id],
            agent=each.agent,
            instruction=each.instruction,
            depends_on=tuple(
                dict.fromkeys(old[id] if id == each.id else ids[id] for id in each.depends_on)
            ),
        )
        for each in fresh
    ]


def _done_as(planned: PlannedSubtask, level: Level, alike: Sequence[Subtask]) -> str | None:
    """Where an unfinished subtask has the same words too, only the id tells them apart."""
    if not all(each.accepted for each in alike):
        alike = [each for each in alike if each.id == level.full_id(planned.id)]
    return next((each.id for each in alike if each.accepted), None)


class BadTurn(Exception):
    def __init__(self, feedback: str, reason: Reason | None = None, *, final: bool = False) -> None:
        self.feedback = feedback  # for the supervisor's model
        self.reason = reason or Reason(
            ReasonCode.INVALID_PLAN, f"No sound turn was chosen. {feedback} Reword the task."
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


def shortlist(agents: Sequence[Agent], text: str) -> Sequence[Agent]:
    """Those that share the rarest words with the text. Among equals, the first in the file."""
    if len(agents) < SHORTLIST_FROM:
        return agents
    wanted = _stems(text)
    shared = {
        each.name: wanted & _stems(" ".join([each.name, each.description, *each.capabilities]))
        for each in agents
    }
    known_to = Counter(stem for stems in shared.values() for stem in stems)

    def relevance(agent: Agent) -> float:
        return math.fsum(math.log(len(agents) / known_to[stem]) for stem in shared[agent.name])

    return sorted(agents, key=relevance, reverse=True)[:SHORTLISTED]


def _stems(text: str) -> set[str]:
    words = re.findall(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+", text.casefold())
    return {word if word.isdigit() else word.removesuffix("s")[:STEM_LETTERS] for word in words}
