"""What the whole fleet must know at once: pauses, caps, prices and the health of models."""

from collections.abc import Iterable, Mapping
from itertools import combinations

from pydantic import BaseModel

from shiftboss.states import Blocker, Holdup
from shiftboss.util.money import dollars, to_usd
from shiftboss.util.names import EVERYTHING, command, describe, target

RateTable = tuple[tuple[str, ...], ...]  # exact fractions, in a row for each length of prompt
MOST_NAMED = 3
FIRST_COOLDOWN_SECONDS = 1
LONGEST_COOLDOWN_SECONDS = 30


class Terms(BaseModel):
    caps: dict[str, int] = {}  # "<period>:<target>" -> micro-dollars; "tenant:*" is any other
    job_caps: dict[str, dict[str, float]] = {}  # by team and key; only a supervisor has them
    prices: dict[str, RateTable] = {}  # by model

    def differences(self, other: "Terms") -> list[str]:
        """A team or a model that only one of the two has is no difference."""
        caps = (key for key in self.caps | other.caps if self.caps.get(key) != other.caps.get(key))
        return [
            *(_cap(key, self.caps.get(key), other.caps.get(key)) for key in caps),
            *(f"the caps on a job of team {x}" for x in _unequal(self.job_caps, other.job_caps)),
            *(f"the price of {model}" for model in _unequal(self.prices, other.prices)),
        ]


class Party(BaseModel):
    """Processes that have the same terms."""

    processes: list[str]
    terms: Terms

    def __str__(self) -> str:
        return _some(self.processes)


def disagreeing(by_process: Mapping[str, Terms]) -> list[Party]:
    """Every process, grouped by its terms, if any two disagree. Otherwise none."""
    parties: dict[str, Party] = {}
    for name, terms in sorted(by_process.items()):
        party = parties.setdefault(terms.model_dump_json(), Party(processes=[], terms=terms))
        party.processes.append(name)
    return list(parties.values()) if disagreements(parties.values()) else []


def disagreements(parties: Iterable[Party]) -> list[str]:
    return [
        f"{one} and {other} disagree about {_some(found)}. The strictest cap and the highest "
        "price hold until all run with the same settings."
        for one, other in combinations(parties, 2)
        if (found := one.terms.differences(other.terms))
    ]


def _unequal(one: Mapping[str, object], other: Mapping[str, object]) -> list[str]:
    return [name for name in one if name in other and one[name] != other[name]]


def _cap(key: str, *limits: int | None) -> str:
    period, _, whom = key.partition(":")
    amounts = " against ".join("none" if x is None else dollars(to_usd(x)) for x in limits)
    return f"the cap per {period} for {describe(whom)} ({amounts})"


def _some(names: list[str]) -> str:
    more = f" with {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more


class Breaker(BaseModel):
    """A model that gets no call until `until`."""

    until: float
    message: str
    cooldown: float = 0  # above 0 the model is down: after `until`, one step may probe it
    locked_out: bool = False

    @property
    def down(self) -> bool:
        return self.cooldown > 0


class Overrun(BaseModel):
    """How far a model has billed past our bounds. Its later holds allow for as much."""

    output_factor: float = 1
    extra_input_tokens: int = 0
    price_factor: float = 1

    @property
    def beyond_allowing(self) -> bool:
        """Holds this large would fail every job at its cap, so the model is paused instead."""
        return self.output_factor * self.price_factor > 32 or self.extra_input_tokens > 32_000


class Controls(BaseModel):
    """Stored as one value. Each method that changes it says whether it did."""

    revision: int = 0
    eased_at: int = 0  # the last revision that may let parked steps go on
    paused: set[str] = set()
    causes: dict[str, str] = {}  # of the pauses that batches set on themselves
    parties: list[Party] = []  # only while the processes' settings disagree
    caps: dict[str, int] = {}  # "<period>:<target>" -> micro-dollars, in place of the file's
    breakers: dict[str, Breaker] = {}
    throttled: set[str] = set()  # models whose calls need a permit
    overruns: dict[str, Overrun] = {}
    reasoning: dict[str, dict[str, int]] = {}  # tokens of learnt room, by model and effort

    def wake_blocked_steps(self) -> bool:
        self.eased_at = self.revision + 1
        return True

    def pause_of(self, *targets: str) -> Holdup | None:
        """The pause that covers the fleet or one of these targets, if there is one."""
        paused = (name for name in (EVERYTHING, *targets) if name in self.paused)
        return next(map(self.pause_on, paused), None)

    def pause_for(self, name: str, cause: str) -> bool:
        if name in self.paused:
            return False
        self.paused.add(name)
        self.causes[name] = cause
        return True

    def drop_own_pause(self, name: str) -> bool:
        if self.causes.pop(name, None) is None:
            return False
        self.paused.discard(name)
        return self.wake_blocked_steps()

    def pause_on(self, name: str) -> Holdup:
        remedy = f"{command('unpause', name)} carries on."
        if cause := self.causes.get(name):
            lead = f"The {describe(name)} paused itself, since {cause}."
            return Holdup(Blocker.PAUSE, f"{lead} Mend the cause of its failures. Then {remedy}")
        return Holdup(Blocker.PAUSE, f"Calls are paused for {describe(name)}. {remedy}")

    def slow_down(self, model: str, message: str, *, until: float) -> bool:
        """Honour a Retry-After."""
        breaker = self.breakers.get(model) or Breaker(until=0, message=message)
        if until <= breaker.until:
            return False
        self.breakers[model] = breaker.model_copy(update={"until": until})
        return True

    def throttle(self, models: set[str]) -> bool:
        known = models <= self.throttled
        self.throttled |= models
        return not known

    def unthrottle(self, model: str) -> bool:
        known = model in self.throttled
        self.throttled.discard(model)
        return known

    def trip(self, model: str, message: str, *, now: float, locked_out: bool) -> bool:
        """Mark a model as down. False if that was known, for the same kind of cause."""
        known = self.breakers.get(model) or Breaker(until=0, message=message)
        if known.down and (known.locked_out or not locked_out):
            return False
        self.breakers[model] = Breaker(
            until=max(known.until, now + FIRST_COOLDOWN_SECONDS),
            message=message,
            cooldown=FIRST_COOLDOWN_SECONDS,
            locked_out=locked_out,
        )
        return True

    def take_probe(self, model: str, *, now: float) -> bool:
        """Claim the one probe of a model that is down, and put off the next."""
        breaker = self.breakers.get(model)
        if breaker is None or not breaker.down or breaker.until > now:
            return False
        breaker.cooldown = min(2 * breaker.cooldown, LONGEST_COOLDOWN_SECONDS)
        breaker.until = now + breaker.cooldown
        return True

    def return_probe(self, model: str, *, now: float) -> bool:
        """The step that took it could not make its call after all."""
        if breaker := self.breakers.get(model):
            breaker.until = now
        return breaker is not None

    def recover(self, model: str) -> bool:
        return self.breakers.pop(model, None) is not None and self.wake_blocked_steps()

    def reasoning_room(self, model: str, effort: str | None) -> int:
        return self.reasoning.get(model, {}).get(effort or "", 0)

    def widen_reasoning(self, model: str, effort: str | None, tokens: int) -> bool:
        if tokens <= self.reasoning_room(model, effort):
            return False
        self.reasoning.setdefault(model, {})[effort or ""] = tokens
        return True

    def allow_for(self, model: str, seen: Overrun) -> bool:
        known = self.overruns.get(model) or Overrun()
        self.overruns[model] = Overrun(
            output_factor=max(known.output_factor, seen.output_factor),
            extra_input_tokens=max(known.extra_input_tokens, seen.extra_input_tokens),
            price_factor=max(known.price_factor, seen.price_factor),
        )
        if self.overruns[model].beyond_allowing:
            self.paused.add(target(model=model))
        return self.overruns[model] != known
