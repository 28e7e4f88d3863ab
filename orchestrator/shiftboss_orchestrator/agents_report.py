"""How each agent stands, and how its canary compares."""

from sqlalchemy import Connection

from shiftboss.core.money import to_usd
from shiftboss.core.standing import CHANCE, Standing, p_value
from shiftboss.documents import AgentReport, Record, Trial
from shiftboss.settings.schema import Settings
from shiftboss.settings.team import Agent
from shiftboss.store import registry

MOST_ATTEMPTS = 1000


def report(conn: Connection, settings: Settings) -> list[AgentReport]:
    reports = []
    for team in settings.all_teams.values():
        agents = [agent for agent in team.agents if not agent.team]
        up = registry.available(conn, team, agents)
        for agent in agents:
            name = team.full_name(agent.name)
            record = _record(agent.version, registry.standing(conn, name, MOST_ATTEMPTS))
            trial = _trial(conn, name, agent)
            reports.append(
                AgentReport(name=name, available=agent.name in up, canary=trial, **dict(record))
            )
    return reports


def _trial(conn: Connection, name: str, agent: Agent) -> Trial | None:
    if agent.canary is None:
        return None
    old, new = agent.version, agent.as_canary.version
    before, after = (registry.standing(conn, name, MOST_ATTEMPTS, trial_of=v) for v in (old, new))
    chance = p_value(before, after)
    return Trial(
        share=agent.canary.share,
        current=_record(old, before),
        canary=_record(new, after),
        p_value=chance,
        significant=chance < CHANCE,
    )


def _record(version: str, standing: Standing) -> Record:
    count = len(standing.marks)
    return Record(
        version=version,
        attempts=count,
        acceptance_rate=standing.accepted / count if count else None,
        mean_usd=to_usd(round(standing.micro_usd / count)) if count else None,
        p50_seconds=standing.median_seconds,
    )
