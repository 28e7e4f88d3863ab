"""How agents have done lately, and which of several that can do a subtask should get it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from shiftboss.settings.team import Agent, Team

ENOUGH_ATTEMPTS = 10  # to compare two agents' costs
WORTH_A_SWITCH = 0.9  # of the planned agent's cost
CHANCE = 0.05


class Mark(NamedTuple):
    """One judged attempt."""

    version: str
    first: bool  # the first at its subtask, so independent of the others
    accepted: bool
    micro_usd: int
    seconds: float


@dataclass(frozen=True)
class AgentStats:
    marks: Sequence[Mark]
    available: bool = True  # a worker serves it, it is not paused, and its model is not down

    @property
    def accepted(self) -> int:
        return sum(mark.accepted for mark in self.marks)

    @property
    def micro_usd(self) -> int:
        return sum(mark.micro_usd for mark in self.marks)

    @property
    def median_seconds(self) -> float | None:
        return median(mark.seconds for mark in self.marks) if self.marks else None

    @property
    def per_accepted(self) -> float | None:
        """Micro-dollars for each accepted result. None while there is too little to go by."""
        if len(self.marks) < ENOUGH_ATTEMPTS:
            return None
        return self.micro_usd / self.accepted if self.accepted else math.inf


def stand_ins(team: Team, agent: Agent) -> list[Agent]:
    """Agents with all of its capabilities, whose work is checked at least as its own is."""
    if not agent.capabilities or agent.approval or agent.team:
        return []
    return [
        other
        for other in team.agents
        if other.name != agent.name
        and set(other.capabilities) >= set(agent.capabilities)
        and (other.output_schema, other.validation) == (agent.output_schema, agent.validation)
        and all(each in other.validators for each in agent.validators)
        and not (other.approval or other.team)
    ]


def cheapest(agents: Sequence[Agent], stats: Mapping[str, AgentStats]) -> Agent | None:
    """Of those that are available.

    One with a record goes before one without, unless nothing of its work was accepted.
    """

    def cost(agent: Agent) -> tuple[bool, bool, float]:
        known = stats[agent.name].per_accepted
        return known == math.inf, known is None, agent.cost_weight if known is None else known

    return min((each for each in agents if stats[each.name].available), key=cost, default=None)


def preferred(planned: Agent, others: Sequence[Agent], stats: Mapping[str, AgentStats]) -> Agent:
    """The planned agent, unless it is down, or another has proved clearly cheaper."""
    best = cheapest(others, stats)
    if best is None:
        return planned
    own, its = stats[planned.name].per_accepted, stats[best.name].per_accepted
    cheaper = own is not None and its is not None and its < own * WORTH_A_SWITCH
    return best if cheaper or not stats[planned.name].available else planned


def p_value(one: AgentStats, other: AgentStats) -> float:
    """How often chance alone would set two acceptance rates this far apart: Fisher's exact test."""
    size, other_size, accepted = len(one.marks), len(other.marks), one.accepted + other.accepted
    ways = {
        count: math.comb(size, count) * math.comb(other_size, accepted - count)
        for count in range(max(0, accepted - other_size), min(size, accepted) + 1)
    }
    return sum(each for each in ways.values() if each <= ways[one.accepted]) / sum(ways.values())
