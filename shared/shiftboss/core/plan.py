"""A plan: how it is asked for, read and checked."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from shiftboss.core.reading import respelled
from shiftboss.core.text import clip, find_object, storable, strict_object
from shiftboss.settings.team import Team

MOST_SUBTASKS = 1000  # the highest that `max_subtasks` can be
MOST_DEPENDENCIES = 20_000  # in all; each step that starts a subtask reads them
MOST_FAULTS = 10
SUBTASK_ID = re.compile(r"\w[\w .-]{0,63}")
Text = Annotated[str, AfterValidator(storable)]


class PlannedSubtask(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    id: Text
    agent: Text
    instruction: Text
    depends_on: Annotated[tuple[Text, ...], Field(fail_fast=True)] = ()


Plan = Sequence[PlannedSubtask]
SUBTASKS = TypeAdapter(list[PlannedSubtask])


class UnsoundPlan(Exception):
    def __init__(self, faults: list[str]) -> None:
        self.faults = faults[:MOST_FAULTS]
        super().__init__(" ".join(self.faults))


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
        raise UnsoundPlan(["The plan was cut off at the output limit. Write a shorter one."])
    found = find_object(reply, "subtasks")
    if found is None:
        raise UnsoundPlan(['The reply is not a JSON object with "subtasks". Write exactly one.'])
    if fault := size_fault(entries := _respelled(found["subtasks"])):
        raise UnsoundPlan([f"The plan {fault}."])
    try:
        return SUBTASKS.validate_python(entries)
    except ValidationError as error:
        places = ((".".join(map(str, ("subtasks", *e["loc"]))), e["msg"]) for e in error.errors())
        raise UnsoundPlan([f"{place}: {fault}." for place, fault in places]) from None


def size_fault(entries: Any) -> str | None:
    """Why a plan is too large to be read. Its entries are as they were written."""
    if not isinstance(entries, list | tuple):
        return None
    if len(entries) > MOST_SUBTASKS:
        return f"has {len(entries):,} subtasks, over the limit of {MOST_SUBTASKS:,}. Use fewer"
    needs = (each.get("depends_on") for each in entries if isinstance(each, dict))
    count = sum(len(each) for each in needs if isinstance(each, list | tuple))
    if count > MOST_DEPENDENCIES:
        return (
            f"has {count:,} dependencies, over the limit of {MOST_DEPENDENCIES:,}. "
            "Let each subtask depend only on those whose output it reads"
        )
    return None


def _respelled(entries: Any) -> Any:
    """So that `dependsOn` is not dropped as an unknown field."""
    if not isinstance(entries, list):
        return entries
    names = PlannedSubtask.model_fields
    return [respelled(each, names) if isinstance(each, dict) else each for each in entries]


def check_plan(plan: Plan, team: Team, done: Collection[str] = ()) -> Plan:
    """Raise UnsoundPlan with the first faults, each worded so that its author can mend it.

    `done` are the ids of accepted subtasks, on which a new plan may build.
    """
    agents, max_subtasks = team.by_name, team.supervisor.max_subtasks
    if not plan and not done:
        raise UnsoundPlan(["The plan has no subtasks. It needs at least one."])
    if len(plan) > max_subtasks:
        raise UnsoundPlan([f"The plan has {len(plan)} subtasks. Use at most {max_subtasks}."])
    ids = Counter(subtask.id for subtask in plan)
    faults = [f"The id {_shown(id)} is used {n} times." for id, n in ids.items() if n > 1]
    known = {*ids, *done}
    for subtask in plan:
        faults += _faults_of(subtask, agents, known)
    try:
        needs = {s.id: set(s.depends_on) - ({s.id} if s.id in done else set()) for s in plan}
        TopologicalSorter({id: sorted(each) for id, each in needs.items()}).prepare()
    except CycleError as cycle:
        faults.append(f"The dependencies form a cycle: {_listed(cycle.args[1], ' -> ')}.")
    if faults:
        raise UnsoundPlan(faults)
    return plan


def _faults_of(subtask: PlannedSubtask, agents: Collection[str], ids: Collection[str]) -> list[str]:
    faults = []
    if not SUBTASK_ID.fullmatch(subtask.id):
        faults.append("needs a short id of letters and digits, such as t1")
    if subtask.agent not in agents:
        valid = ", ".join(agents)
        faults.append(f"names the unknown agent {_shown(subtask.agent)}. Choose from: {valid}")
    if not subtask.instruction.strip():
        faults.append("has no instruction")
    if missing := [id for id in subtask.depends_on if id not in ids]:
        faults.append(f"depends on {_listed(missing, ', ')}, which the plan does not have")
    return [f"Subtask {_shown(subtask.id)} {fault}." for fault in faults]


def _listed(ids: Sequence[str], between: str) -> str:
    more = [f"{len(ids) - MOST_FAULTS:,} more"] if len(ids) > MOST_FAULTS else []
    return between.join([*map(_shown, ids[:MOST_FAULTS]), *more])


def _shown(name: str) -> str:
    return repr(clip(name, 70))
