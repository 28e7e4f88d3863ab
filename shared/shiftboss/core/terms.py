"""The caps and prices in one process's settings, and how those of a fleet differ."""

from collections.abc import Iterable, Mapping
from itertools import combinations

from pydantic import BaseModel

from shiftboss.core.money import dollars, to_usd
from shiftboss.core.targets import describe

RateTable = tuple[tuple[str, ...], ...]  # exact fractions, in a row for each length of prompt
MOST_NAMED = 3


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
        f"{one} and {other} disagree about {_some(found)}. The strictest cap and the dearest "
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
