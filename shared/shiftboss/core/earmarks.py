"""Under a shared cap, which jobs may start, so that the money buys finished jobs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from shiftboss.core.caps import SharedCap
from shiftboss.core.controls import EVERYTHING

Spend = Mapping[str, int]  # micro-dollars by target: the fleet, and each agent
FIRST_JOBS = 2  # started on trust when no job has finished yet; each that does allows two more


@dataclass(frozen=True)
class Prospect:
    """A job that runs, or asks to."""

    cap: int  # its own, in micro-dollars
    spent: Spend


class Earmarks:
    """What running jobs are still expected to cost, set against each shared cap."""

    def __init__(
        self,
        caps: Sequence[SharedCap],
        spent: Mapping[str, int],
        history: Sequence[Spend],
        running: Sequence[Prospect],
    ) -> None:
        self._caps = caps
        self._left = {cap: cap.limit.micro_usd - spent[cap.scope] for cap in caps}
        self._usual = {cap: _usual_cost(cap, history) for cap in caps}
        self._trusted = FIRST_JOBS + 2 * len(history)
        self._earmarked = dict.fromkeys(caps, 0)
        self._jobs = 0
        for job in running:
            self._add(job)

    def take(self, job: Prospect) -> SharedCap | None:
        """Earmark the job's cost under every cap, or return the cap that it does not fit."""
        for cap in self._caps:
            need = self._need(job, cap)
            margin = self._expected(job, cap) if self._jobs else 0  # for the last holds
            if need and self._earmarked[cap] + need + margin > self._left[cap]:
                return cap
        self._add(job)
        return None

    def out_of_reach(self, job: Prospect, cap: SharedCap) -> bool:
        """Whether the job would not fit even if the running ones cost nothing more."""
        return self._expected(job, cap) > self._left[cap]

    def _add(self, job: Prospect) -> None:
        for cap in self._caps:
            self._earmarked[cap] += self._need(job, cap)
        self._jobs += 1

    def _need(self, job: Prospect, cap: SharedCap) -> int:
        if self._jobs < self._trusted:
            return self._expected(job, cap)
        return max(0, job.cap - job.spent.get(cap.target, 0))

    def _expected(self, job: Prospect, cap: SharedCap) -> int:
        return max(0, min(self._usual[cap], job.cap) - job.spent.get(cap.target, 0))


def _usual_cost(cap: SharedCap, history: Sequence[Spend]) -> int:
    """What nine recent jobs in ten stayed within, but never more than a whole period allows."""
    if not history:
        return 1 if cap.target == EVERYTHING else 0
    costs = sorted(job.get(cap.target, 0) for job in history)
    return min(costs[len(costs) * 9 // 10], max(1, cap.limit.micro_usd))
