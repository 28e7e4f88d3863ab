"""A job's graph of subtasks, and what comes next in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

from shiftboss.core.states import Reason, ReasonCode, SubtaskStatus
from shiftboss.core.text import clip


@dataclass(frozen=True)
class Node:
    """A subtask without its texts, so that a large graph is cheap to read."""

    id: str
    agent: str
    depends_on: Sequence[str]
    status: SubtaskStatus = SubtaskStatus.PENDING
    attempts: int = 0
    output_bytes: int = 0
    revision: int = 1  # of the plan that added it
    replaced: bool = False  # it failed, and a later plan has taken its place
    reason: Reason | None = None
    judged: bool = False  # one of its outputs has had a verdict
    retries: int = 0  # since the job was started or resumed
    moved: bool = False  # to another agent, after it failed with the first
    handed_in: Sequence[Mapping[str, Any]] | None = None  # candidates that wait for the others

    @property
    def accepted(self) -> bool:
        return self.status == SubtaskStatus.ACCEPTED

    @property
    def reason_code(self) -> ReasonCode | None:
        return self.reason.code if self.reason else None


@dataclass(frozen=True, kw_only=True)
class Subtask(Node):
    instruction: str
    score: float | None = None
    output: str | None = None  # the latest that has had a verdict, accepted or not
    feedback: str | None = None
    planned_for: str | None = None  # the agent that the plan named
    vouched: bool = False  # a person accepted it

    @property
    def title(self) -> str:
        return clip(self.instruction, 100)

    @property
    def why_missing(self) -> str:
        if self.reason:
            return self.reason.message
        if self.status == SubtaskStatus.SKIPPED:
            return "It depends on a subtask that failed."
        return "The job ended before it was done."


class GraphSummary(NamedTuple):
    """Sums over a graph. They stand in the job's row, and spare most steps the reading of it."""

    subtasks: int = 0
    kept: int = 0  # not replaced by a later plan, as all of the following are
    pending: int = 0
    unfinished: int = 0
    accepted_bytes: int = 0

    def after(self, old: Node | None, new: Node) -> "GraphSummary":
        """Once a subtask has changed, or has been added."""
        terms = zip(self, _share_of(old) if old else GraphSummary(), _share_of(new), strict=True)
        return GraphSummary(*(total - before + after for total, before, after in terms))


def _share_of(node: Node) -> GraphSummary:
    if node.replaced:
        return GraphSummary(subtasks=1)
    pending, unfinished = node.status == SubtaskStatus.PENDING, not node.status.final
    return GraphSummary(1, 1, pending, unfinished, node.output_bytes if node.accepted else 0)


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
