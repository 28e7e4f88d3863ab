"""A job's graph of subtasks, what comes next in it, and the answer that it makes with no model.

The graph has levels: the job's own, and one beneath each subtask that a team takes on. A subtask's
id says where it stands: `t2/t1` is beneath `t2`.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from operator import add, sub
from typing import Any, NamedTuple, TypeVar

from shiftboss.settings.team import Team
from shiftboss.states import JobStatus, Reason, ReasonCode, SubtaskStatus
from shiftboss.util.text import clip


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
    nested: int = 0  # beneath another
    kept: int = 0  # not replaced by a later plan, as all of the following are
    pending: int = 0
    unfinished: int = 0
    accepted_bytes: int = 0

    def after(self, old: Node | None, new: Node) -> "GraphSummary":
        """Once a subtask has changed, or has been added."""
        without = map(sub, self, _share_of(old)) if old else self
        return GraphSummary._make(map(add, without, _share_of(new)))


def _share_of(node: Node) -> GraphSummary:
    nested = int(parent_of(node.id) is not None)
    if node.replaced:
        return GraphSummary(1, nested)
    pending, unfinished = node.status == SubtaskStatus.PENDING, not node.status.final
    return GraphSummary(1, nested, 1, pending, unfinished, node.output_bytes * node.accepted)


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


N = TypeVar("N", bound=Node)


def parent_of(id: str) -> str | None:
    return id.rpartition("/")[0] or None


def lineage(id: str | None) -> list[str]:
    """The subtask, its parent, and so on up."""
    return [id, *lineage(parent_of(id))] if id else []


def answer_parts(graph: Sequence[N], parent: str | None = None) -> list[N]:
    """What an answer is made of.

    A team that fell short still gives what it has accepted, unless its result was rejected above.
    """
    found = []
    for each in graph:
        if parent_of(each.id) == parent:
            found += [] if each.replaced else [each]
            if not (each.accepted or each.judged):
                found += [p for p in answer_parts(graph, each.id) if p.accepted]
    return found


def digest_of(parts: Graph) -> str:
    """Tells whether a synthesis was made of just these accepted parts."""
    accepted = sorted(each.id for each in parts if each.accepted)
    return hashlib.sha256("\n".join(accepted).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Level:
    root: Team  # the job's
    path: tuple[str, ...] = ()  # the names of the nested teams down to this level's
    parent: str | None = None

    @property
    def team(self) -> Team:
        team = self.root
        for name in self.path:
            team = team.nested[name]
        return team

    @property
    def above(self) -> "Level":
        assert self.parent, "the job's own level has none above it"
        return Level(self.root, self.path[:-1], parent_of(self.parent))

    def beneath(self, subtask_id: str, agent: str) -> "Level | None":
        """None unless the agent is a team."""
        name = self.team.by_name[agent].team
        return Level(self.root, (*self.path, name), subtask_id) if name else None

    def full_id(self, id: str) -> str:
        return f"{self.parent}/{id}" if self.parent else id

    def local_id(self, id: str) -> str:
        """The id as this level's planner knows it."""
        return id.removeprefix(self.full_id(""))

    def all_of(self, graph: Sequence[N]) -> list[N]:
        return [each for each in graph if parent_of(each.id) == self.parent]

    def members(self, graph: Sequence[N]) -> list[N]:
        """Without the failures that a later plan has replaced."""
        return [each for each in self.all_of(graph) if not each.replaced]


@dataclass(frozen=True)
class Ending:
    status: JobStatus
    reason: Reason | None
    answer: str | None


def conclude(
    subtasks: Sequence[Subtask], *, merged: str | None = None, reason: Reason | None = None
) -> Ending:
    """Without `merged`, the answer is the accepted outputs one after another."""
    accepted = [subtask for subtask in subtasks if subtask.accepted]
    missing = [subtask for subtask in subtasks if not subtask.accepted]
    reason = reason or first_reason(missing)
    if not accepted:
        return Ending(JobStatus.FAILED, reason, None)
    parts = [merged] if merged else _side_by_side(accepted)
    if missing:
        lines = (f"- {each.id} ({each.title}): {each.why_missing}" for each in missing)
        parts.append("\n".join(["Missing from this answer:", *lines]))
    status = JobStatus.PARTIAL if missing or reason else JobStatus.SUCCEEDED
    return Ending(status, reason, "\n\n".join(parts))


def _side_by_side(accepted: Sequence[Subtask]) -> list[str]:
    if len(accepted) == 1:
        return [accepted[0].output or ""]
    return [f"## {each.id}: {each.title}\n\n{each.output}" for each in accepted]


def first_reason(missing: Graph) -> Reason | None:
    """A lack of money comes before other causes, since a resume cannot pass without more."""
    failures = [(each.id, each.reason) for each in missing if each.reason]
    if not failures:
        return None
    id, reason = min(failures, key=lambda each: each[1].code != ReasonCode.BUDGET_EXCEEDED)
    return Reason(reason.code, f"Subtask {id}: {reason.message}")
