"""Queued jobs wait in lanes, so that no backlog stands in the way of another's job."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self


class Lane(NamedTuple):
    """Jobs that whatever holds up one of them holds up too. They start in order of submission."""

    tenant: str
    priority: int
    team: str
    batch: str | None

    @property
    def key(self) -> str:
        return f"{self.tenant}/{self.priority}/{self.team}/{self.batch or ''}"

    @classmethod
    def parse(cls, key: str) -> Self:
        tenant, priority, team, batch = key.split("/", 3)
        return cls(tenant, int(priority), team, batch or None)


class Shares:
    """Whose turn it is: the tenant with the fewest running jobs, then its most urgent lane."""

    def __init__(self, running: Iterable[Lane], last_served: Mapping[str, float]) -> None:
        self._last_served = last_served
        self._by_lane = Counter(running)
        self.by_tenant = Counter(lane.tenant for lane in self._by_lane.elements())

    def add(self, lane: Lane) -> None:
        self._by_lane[lane] += 1
        self.by_tenant[lane.tenant] += 1

    def in_turn(self, first_jobs: Mapping[Lane, int]) -> list[Lane]:
        """`first_jobs` has the number of each lane's oldest job."""

        def rank(lane: Lane) -> tuple[float, ...]:
            tenant = self.by_tenant[lane.tenant], self._last_served.get(lane.tenant, 0)
            return *tenant, lane.priority, self._by_lane[lane], first_jobs[lane]

        return sorted(first_jobs, key=rank)
