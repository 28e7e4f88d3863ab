"""A job's graph of subtasks, and what comes next in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter

from shiftboss.core.states import ReasonCode, SubtaskStatus


@dataclass(frozen=True, slots=True)
class Node:
    """A subtask without its texts."""

    id: str
    agent: str
    depends_on: Sequence[str]
    status: SubtaskStatus = SubtaskStatus.PENDING
    attempts: int = 0
    output_bytes: int = 0
    revision: int = 1
    replaced: bool = False
    reason_code: ReasonCode | None = None
    judged: bool = False  # one of its outputs has had a verdict


@dataclass(frozen=True)
class Extent:
    """Sums over a graph, which spare most steps the reading of it."""

    subtasks: int
    kept: int  # not replaced by a later plan
    accepted_bytes: int


Graph = Sequence[Node]
# No new plan may find a way around these.
BINDING = (ReasonCode.BUDGET_EXCEEDED, ReasonCode.DENIED)


@dataclass(frozen=True)
class Moves:
    start: list[Node]  # all of their dependencies are accepted
    skip: list[Node]  # one of their dependencies never will be
    settled: bool  # after these moves, no subtask is left to wait for


def next_moves(graph: Graph) -> Moves:
    status = {node.id: node.status for node in graph}
    pending = [node for node in graph if node.status == SubtaskStatus.PENDING]
    unaccepted = {node.id for node in graph if node.status != SubtaskStatus.ACCEPTED}
    skip = _doomed(pending, status)
    start = [node for node in pending if unaccepted.isdisjoint(node.depends_on)]
    return Moves(start, skip, settled=sum(not node.status.final for node in graph) == len(skip))


def is_bound(graph: Graph) -> bool:
    return any(node.reason_code in BINDING for node in graph)


def _doomed(pending: Graph, status: dict[str, SubtaskStatus]) -> list[Node]:
    dead = {id for id in status if status[id] in (SubtaskStatus.FAILED, SubtaskStatus.SKIPPED)}
    if not dead:
        return []
    needs = {node.id: node.depends_on for node in pending}
    for id in TopologicalSorter(needs).static_order():
        if not dead.isdisjoint(needs.get(id, ())):
            dead.add(id)
    return [node for node in pending if node.id in dead]
