"""`shiftboss doctor`: try everything that a fleet needs, and spend nothing."""

from collections.abc import Callable, Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from redis import RedisError

from shiftboss.core.money import dollars, to_usd
from shiftboss.errors import ConfigError, ShiftbossError
from shiftboss.llm.prices import price_of
from shiftboss.llm.provider import ModelServer
from shiftboss.redis_client import check_redis, connect
from shiftboss.settings.loader import find_settings_file, load_settings
from shiftboss.settings.schema import Settings
from shiftboss.settings.team import Agent
from shiftboss.store import schema
from shiftboss.store.database import Database
from shiftboss.tracing.backends import find_backend
from shiftboss_ops.embedded.redis_server import embedded_redis
from shiftboss_workers.tools import escalate
from shiftboss_workers.tools.toolbox import Toolbox
from shiftboss_workers.validators import check_ready


@dataclass(frozen=True)
class Finding:
    subject: str
    message: str
    exit_status: int = 0


def examine(config: Path | None, *, offline: bool) -> Iterator[Finding]:
    settings = load_settings(config)
    source = find_settings_file(config) or "the built-in team"
    yield Finding("settings", f"{source}: {', '.join(settings.agent_names)}")
    models = sorted(settings.models_in_use)
    for model in models:
        yield _try(f"price of {model}", partial(_price, settings, model))
    if name := settings.observability.trace_backend:
        yield Finding(f"trace back end {name}", _traces(settings))
    if offline:
        return
    yield _try("database", partial(_database, settings))
    yield _try("Redis", partial(_redis, settings))
    yield from _equipment(settings)
    listed = cache(lambda name: ModelServer(name, settings.providers[name]).check())
    for provider in sorted({settings.provider_name(model) for model in models}):
        finding = _try(f"provider {provider}", partial(_provider, listed, provider))
        yield finding
        for model in () if finding.exit_status else models:
            if settings.provider_name(model) == provider:
                yield Finding(f"model {model}", _listing(model, listed(provider)))


def _equipment(settings: Settings) -> Iterator[Finding]:
    def tool(name: str) -> str:
        offered = ", ".join(each.name for each in toolbox.tools(name) if not each.fault)
        if name in toolbox.left_out:
            return f"LEFT OUT. {toolbox.left_out[name]}"
        return "ready" if offered == name else f"offers {offered or 'no tools'}"

    def validators(agent: Agent) -> str:
        check_ready(agent, toolbox)
        return "ready"

    agents = settings.specialists
    with closing(Toolbox(settings)) as toolbox:
        entries: dict[str, Finding] = {}
        for name in dict.fromkeys(name for agent in agents.values() for name in agent.tools):
            entries[name] = _try(f"tool {name}", partial(tool, name))
            yield entries[name]
        for name, why in toolbox.left_out.items():
            if name not in entries:
                yield Finding(f"tool {name}", f"LEFT OUT. {why}")
        for team in settings.all_teams.values():
            for agent in team.agents:
                if agent.tools and not any(entries[name].exit_status for name in agent.tools):
                    seen = ", ".join(toolbox.of(agent, beside=escalate.offered_in(team)))
                    subject = f"tools of {team.full_name(agent.name)}"
                    yield Finding(subject, f"its model sees {seen or 'no tools'}")
        for name, agent in agents.items():
            if agent.validators:
                yield _try(f"validators of {name}", partial(validators, agent))


def _try(subject: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(subject, check())
    except ShiftbossError as error:
        return Finding(subject, str(error), error.exit_status)


def _price(settings: Settings, model: str) -> str:
    price = price_of(settings, model)
    rate_in, rate_out = (dollars(to_usd(100 * price.worst(*n))) for n in [(10_000, 0), (0, 10_000)])
    return f"up to {rate_in} in and {rate_out} out, per million tokens"


def _traces(settings: Settings) -> str:
    try:
        backend = find_backend(settings.observability)
    except ConfigError as error:
        return f"LEFT OUT. {error}"
    assert backend
    text = "with" if settings.observability.trace_text else "without"
    return f"spans will go to {backend.address}, {text} the text of prompts; none was sent now"


def _database(settings: Settings) -> str:
    with closing(Database(settings.database_url)) as db:
        if db.file and not db.file.exists():
            return f"{db.name} will be created at the first start"
        with db.read() as conn:
            if schema.stored_version(conn) is None:
                return f"{db.name} is empty; `shiftboss up` or `shiftboss db upgrade` prepares it"
        schema.prepare(db, create=False)
        return f"{db.name}, format {schema.VERSION}"


def _redis(settings: Settings) -> str:
    own = settings.fleet.redis_url
    with nullcontext(own) if own else embedded_redis(settings.fleet.data_dir) as url:
        check_redis(url)
        try:
            with connect(url) as redis:
                info = redis.info()
        except RedisError as error:
            raise ConfigError(f"The ledger needs the INFO command: {error}. Allow it.") from None
    if info.get("maxmemory") and info.get("maxmemory_policy") != "noeviction":
        raise ConfigError("Redis may evict queued work. Set its maxmemory-policy to noeviction.")
    return f"{'' if own else 'embedded, '}version {info['redis_version']}"


def _provider(listed: Callable[[str], object], name: str) -> str:
    listed(name)
    return "answers, and does not refuse the key"


def _listing(model: str, listed: frozenset[str] | None) -> str:
    if listed is None:
        return "not checked, since its server lists no models"
    if model in listed or f"{model}:latest" in listed:
        return "listed by its server"
    return "not checked, since its server does not list it. Make sure of the name."
