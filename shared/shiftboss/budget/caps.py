"""The ledger's scopes, the cap on each, and fitting a call under them."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Final

from shiftboss.engine.controls import Controls
from shiftboss.settings.schema import Budget
from shiftboss.settings.team import SUPERVISOR
from shiftboss.states import Blocker, Holdup, Reason, ReasonCode
from shiftboss.util.money import Cost, Period, dollars, to_usd
from shiftboss.util.names import DEFAULT, EVERYTHING, command, describe, parts, target

UNLIMITED: Final = 10**14 - 1  # the most that Redis's JSON writes with every digit
FLOOR_TOKENS = 256  # below this, a reply is not worth its prompt


def shared_scope(period: Period, target: str, time: float) -> str:
    return f"{period}:{period.around(time).name}:{target}"


def job_scope(job_id: str, round: int, agent: str | None = None) -> str:
    """Each resume opens a new round, whose accounts start at zero under caps less the old spend."""
    return f"job:{job_id}:{round}" + (f":{agent}" if agent else "")


def scopes_of(
    job_id: str,
    round: int,
    agent: str,
    time: float,
    tenant: str = DEFAULT,
    batch: str | None = None,
) -> list[str]:
    """Every scope that a call counts in, capped or not. The job's own comes first."""
    shared = _shared_scopes(agent, tenant, Period.HOUR.around(time).start)
    lifelong = [target(tenant=tenant, batch=batch)] if batch else []
    return [job_scope(job_id, round), job_scope(job_id, round, agent), *shared, *lifelong]


@lru_cache(maxsize=1024)
def _shared_scopes(agent: str, tenant: str, hour: float) -> tuple[str, ...]:
    targets = (EVERYTHING, target(agent=agent), target(tenant=tenant))
    return tuple(shared_scope(period, name, hour) for period in Period for name in targets)


@dataclass(frozen=True)
class OwnCap:
    """A cap on one job, or on one agent within it. At this cap, work ends."""

    scope: str
    limit: Cost
    carried: Cost  # spent in earlier rounds
    agent: str | None = None

    @property
    def room(self) -> Cost:
        return self.limit - self.carried

    def reason(self, *, in_tokens: bool) -> Reason:
        key = "max_total_tokens" if in_tokens else "max_cost_usd"
        usd = dollars(to_usd(self.limit.micro_usd))
        amount = f"{self.limit.tokens:,} tokens" if in_tokens else usd
        whose = f"The share of {self.agent}" if self.agent else "The job's cap"
        keys = f"{key} or per_agent_cap_pct" if self.agent else key
        message = f"{whose}, {amount}, cannot pay for the next call. Raise {keys} and resume."
        return Reason(ReasonCode.BUDGET_EXCEEDED, message)

    def __str__(self) -> str:
        return f"the share of {self.agent} in the job's budget" if self.agent else "the job's cap"


@dataclass(frozen=True)
class SharedCap:
    """A cap on all jobs together. At this cap, work waits."""

    scope: str
    limit: Cost
    period: Period | None  # a batch's cap has none
    target: str

    @property
    def room(self) -> Cost:
        return self.limit

    @property
    def holdup(self) -> Holdup:
        per = f" --period {self.period}" if self.period not in (None, Period.DAY) else ""
        remedy = f"Raise it with {command(f'budget set{per} --max-cost-usd X', self.target)}"
        otherwise = (
            f"wait for the next {self.period} (UTC)" if self.period else "submit with a higher cap"
        )
        return Holdup(Blocker.BUDGET, f"Too little is left of {self}. {remedy}, or {otherwise}.")

    def __str__(self) -> str:
        amount = dollars(to_usd(self.limit.micro_usd))
        per = f" per {self.period}" if self.period else ""
        return f"the cap of {amount}{per} for {describe(self.target)}"


Cap = OwnCap | SharedCap


def own_caps(
    job_id: str, round: int, agent: str, *, limit: Cost, share: float, carried: Mapping[str, Cost]
) -> list[OwnCap]:
    caps = [OwnCap(job_scope(job_id, round), limit, sum(carried.values(), Cost()))]
    if agent != SUPERVISOR and share < 1:
        part = Cost(int(limit.micro_usd * share), int(limit.tokens * share))
        caps.append(
            OwnCap(job_scope(job_id, round, agent), part, carried.get(agent, Cost()), agent)
        )
    return caps


def shared_caps(
    budget: Budget, controls: Controls, time: float, targets: Iterable[str]
) -> list[SharedCap]:
    """The caps by period on these targets: an operator's, or else the strictest file's."""
    caps, files = [], [budget.shared_caps, *(each.terms.caps for each in controls.parties)]
    for whom in targets:
        for period in Period:
            written = (_written_cap(file, period, whom) for file in files)
            strictest = min((each for each in written if each is not None), default=None)
            limit = controls.caps.get(f"{period}:{whom}", strictest)
            if limit is not None:
                scope = shared_scope(period, whom, time)
                caps.append(SharedCap(scope, Cost(limit, UNLIMITED), period, whom))
    return caps


def batch_caps(tenant: str, batch: str | None, limit: int | None) -> list[SharedCap]:
    if batch is None or limit is None:
        return []
    whom = target(tenant=tenant, batch=batch)
    return [SharedCap(whom, Cost(limit, UNLIMITED), None, whom)]


def _written_cap(caps: Mapping[str, int], period: Period, whom: str) -> int | None:
    others = target(tenant="*") if "tenant" in parts(whom) else whom
    return caps.get(f"{period}:{whom}", caps.get(f"{period}:{others}"))


@dataclass(frozen=True)
class Quote:
    """What a call needs at one output limit."""

    worst: Cost  # held in every scope
    spare: Cost  # must be left in the job's own budget afterwards

    def ceiling(self, cap: Cap) -> Cost:
        """The most that the cap's scope may come to, with this call's hold in it."""
        whole_job = isinstance(cap, OwnCap) and cap.agent is None
        return cap.room - self.spare if whole_job else cap.room


@dataclass(frozen=True)
class Exhausted:
    cap: Cap
    in_tokens: bool


def largest_fit(
    quote: Callable[[int], Quote],
    wanted: int,
    caps: Sequence[Cap],
    spent: Mapping[str, Cost],
    least: int = FLOOR_TOKENS,
) -> int | Exhausted:
    """The largest output limit that would fit if no other call were in flight."""

    def broken(output_tokens: int) -> Exhausted | None:
        needs = quote(output_tokens)
        for cap in caps:
            room = needs.ceiling(cap) - spent[cap.scope]
            if not needs.worst.fits(room):
                return Exhausted(cap, in_tokens=needs.worst.micro_usd <= room.micro_usd)
        return None

    limits = range(min(wanted, least), wanted + 1)
    if exhausted := broken(limits[0]):
        return exhausted
    return limits[bisect_left(limits, True, key=lambda limit: broken(limit) is not None) - 1]


def crossed(cap: Cap, before: Cost, after: Cost, *, threshold: float) -> bool:
    """Whether this charge is the one that took the scope past the warning threshold."""
    line = Cost(int(cap.limit.micro_usd * threshold), int(cap.limit.tokens * threshold))
    line -= cap.limit - cap.room
    return before.fits(line) and not after.fits(line)
