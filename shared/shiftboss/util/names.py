"""The names of the queues, and of whatever a pause or a shared cap can apply to."""

import shlex

SUPERVISOR_QUEUE = "supervisor"
MOST_SLOTS = 10_000
EVERYTHING = "fleet"
DEFAULT = "default"  # the tenant and the team of a job that names none


def agent_queue(agent: str) -> str:
    return f"agent.{agent}"


def queue_agent(queue: str) -> str:
    return queue.removeprefix(agent_queue(""))


def target(
    *,
    agent: str | None = None,
    model: str | None = None,
    tenant: str | None = None,
    batch: str | None = None,
) -> str:
    if batch:
        return f"batch:{tenant}/{batch}"
    if agent:
        return f"agent:{agent}"
    if model:
        return f"model:{model}"
    return f"tenant:{tenant}" if tenant else EVERYTHING


def parts(target: str) -> dict[str, str]:
    """The keywords that `target` was given."""
    kind, _, name = target.partition(":")
    if kind == "batch":
        tenant, _, batch = name.partition("/")
        return {"batch": batch, "tenant": tenant}
    return {kind: name} if name else {}


def owners(tenant: str, batch: str | None) -> list[str]:
    """The targets that a job belongs to."""
    return [target(tenant=tenant), *([target(tenant=tenant, batch=batch)] if batch else [])]


def describe(target: str) -> str:
    return " of ".join(f"{kind} {name}" for kind, name in _shown(target).items()) or "the fleet"


def command(name: str, target: str) -> str:
    """The command line that does something to this target."""
    flags = "".join(f" --{kind} {shlex.quote(name)}" for kind, name in _shown(target).items())
    return f"`shiftboss {name}{flags}`"


def _shown(target: str) -> dict[str, str]:
    named = parts(target)
    return {"batch": named["batch"]} if "batch" in named and named["tenant"] == DEFAULT else named
