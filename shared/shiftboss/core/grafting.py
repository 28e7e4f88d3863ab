"""Joining a new plan to the graph that has grown so far."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count

from shiftboss.core.graph import Subtask
from shiftboss.core.levels import Level, parts
from shiftboss.core.plan import Plan, PlannedSubtask


def same_words(instruction: str) -> str:
    return " ".join(instruction.casefold().split()).rstrip(".!")


def accepted_ids(level: Level, graph: Sequence[Subtask]) -> dict[str, str]:
    """What a new plan may build on: each full id, by the id that the planner knows."""
    done = (each for each in parts(graph, level.parent) if each.accepted)
    return {level.local_id(each.id): each.id for each in done}


def graft(plan: Plan, level: Level, graph: Sequence[Subtask]) -> Plan:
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
