"""Fitting a call under its caps: as asked, with a smaller output limit, or not at all."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from shiftboss.core.caps import Cap, OwnCap
from shiftboss.core.money import Cost

FLOOR_TOKENS = 256  # below this, a reply is not worth its prompt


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
