"""The living registry: how each agent has done, and whether it can take work now."""

from collections.abc import Sequence

from sqlalchemy import Connection, insert, select

from shiftboss.core.queues import agent_queue
from shiftboss.core.standing import Mark, Standing, cheapest, preferred, stand_ins
from shiftboss.core.targets import target
from shiftboss.settings.team import Agent, Team
from shiftboss.store import fleet
from shiftboss.store.database import Now
from shiftboss.store.prepared import Prepared
from shiftboss.store.tables import marks

RECENT_SECONDS = 7 * 86_400
MOST_FOR_ROUTING = 200
ADD = Prepared(insert(marks).inline())


def add_marks(conn: Connection, agent: str, new: Sequence[Mark], *, now: float) -> None:
    ADD.send_each(conn, [mark._asdict() | {"agent": agent, "at": now} for mark in new])


def standing(conn: Connection, agent: str, most: int, *, trial_of: str | None = None) -> Standing:
    """The latest attempts of the past week; or for a trial, one version's first attempts."""
    found = select(*(marks.c[name] for name in Mark._fields)).where(
        marks.c.agent == agent, marks.c.at > select(Now() - RECENT_SECONDS).scalar_subquery()
    )
    if trial_of:
        found = found.where(marks.c.version == trial_of, marks.c.first)
    return Standing(
        [Mark(*row) for row in conn.execute(found.order_by(marks.c.at.desc()).limit(most))]
    )


def available(conn: Connection, team: Team, agents: Sequence[Agent]) -> set[str]:
    """Those that a worker serves, that are not paused, and whose model is not known to be down."""
    served, state = fleet.slots_by_queue(conn), fleet.read_state(conn)

    def is_up(agent: Agent) -> bool:
        name, breaker = team.full_name(agent.name), state.controls.breakers.get(agent.model)
        paused = state.controls.pause_of(target(agent=name), target(model=agent.model))
        down = breaker is not None and breaker.down and breaker.until > state.now
        return agent_queue(name) in served and not paused and not down

    return {agent.name for agent in agents if is_up(agent)}


def choose(conn: Connection, team: Team, planned: Agent, *, by_cost: bool) -> Agent:
    """The agent that gets a new subtask."""
    others = stand_ins(team, planned)
    if not others:
        return planned
    up = available(conn, team, [planned, *others])
    if planned.name in up and not by_cost:
        return planned
    return preferred(planned, others, up, _standings(conn, team, [planned, *others]))


def stand_in_for(conn: Connection, team: Team, failing: Agent) -> Agent | None:
    others = stand_ins(team, failing)
    up = available(conn, team, others) if others else set()
    ready = [other for other in others if other.name in up]
    return cheapest(ready, _standings(conn, team, ready))


def _standings(conn: Connection, team: Team, agents: Sequence[Agent]) -> dict[str, Standing]:
    return {a.name: standing(conn, team.full_name(a.name), MOST_FOR_ROUTING) for a in agents}
