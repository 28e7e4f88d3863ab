"""A job's graph has levels: the job's own, and one beneath each subtask that a team takes on.

A subtask's id says where it stands: `t2/t1` is beneath `t2`.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from shiftboss.core.graph import Graph, Node
from shiftboss.settings.team import Team

N = TypeVar("N", bound=Node)


def parent_of(id: str) -> str | None:
    return id.rpartition("/")[0] or None


def lineage(id: str | None) -> list[str]:
    """The subtask, its parent, and so on up."""
    return [id, *lineage(parent_of(id))] if id else []


def parts(graph: Sequence[N], parent: str | None = None) -> list[N]:
    """What an answer is made of.

    A team that fell short still gives what it has accepted, unless its result was rejected above.
    """
    found = []
    for each in graph:
        if parent_of(each.id) == parent:
            found += [] if each.replaced else [each]
            if not (each.accepted or each.judged):
                found += [p for p in parts(graph, each.id) if p.accepted]
    return found


def makeup(parts: Graph) -> str:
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
