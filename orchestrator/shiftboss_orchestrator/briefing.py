"""What the supervisor of a level knows when it plans or merges."""

from collections.abc import Sequence
from dataclasses import dataclass

from shiftboss.core.answer import Subtask
from shiftboss.core.graph import Graph
from shiftboss.runtime.work import Work
from shiftboss.store import subtasks


@dataclass(frozen=True)
class Briefing:
    graph: Graph = ()  # the whole job's
    subtasks: Sequence[Subtask] = ()  # likewise
    assignment: Subtask | None = None  # what a nested team has taken on
    inputs: Sequence[Subtask] = ()  # of that assignment


def briefing(work: Work) -> Briefing:
    if work.step.input.get("first"):
        return Briefing()
    graph, whole = work.read(subtasks.read_both)
    if work.level.parent is None:
        return Briefing(graph, whole)
    return Briefing(graph, whole, work.subtask, work.inputs)
