"""Money, in whole micro-dollars so that sums are exact, and the UTC periods that caps cover."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

MICRO = 1_000_000


def to_micro(usd: float) -> int:
    """Convert a cap. It is rounded down, so that it is never more than the user wrote."""
    return int(Decimal(str(usd)) * MICRO)


def to_usd(micro_usd: int) -> float:
    return micro_usd / MICRO


def dollars(usd: float) -> str:
    """Write an amount for people: cents at least, and every digit that is not zero."""
    whole, fraction = f"{usd:,.6f}".split(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"


class Cost(NamedTuple):
    """An amount in both of the ledger's units."""

    micro_usd: int = 0
    tokens: int = 0

    def __add__(self, other: "Cost") -> "Cost":  # type: ignore[override]
        return Cost(self.micro_usd + other.micro_usd, self.tokens + other.tokens)

    def __sub__(self, other: "Cost") -> "Cost":
        return Cost(self.micro_usd - other.micro_usd, self.tokens - other.tokens)

    def fits(self, room: "Cost") -> bool:
        return self.micro_usd <= room.micro_usd and self.tokens <= room.tokens


class Span(NamedTuple):
    name: str  # such as 2026-12-25
    start: float
    end: float


class Period(StrEnum):
    HOUR = "hour"
    DAY = "day"
    MONTH = "month"

    def around(self, time: float) -> Span:
        return _span(self, int(time // 3600))


@lru_cache(maxsize=64)
def _span(period: Period, hours: int) -> Span:
    start = datetime.fromtimestamp(hours * 3600, UTC)
    match period:
        case Period.HOUR:
            name, end = f"{start:%Y-%m-%dT%H}", start + timedelta(hours=1)
        case Period.DAY:
            start = start.replace(hour=0)
            name, end = f"{start:%Y-%m-%d}", start + timedelta(days=1)
        case Period.MONTH:
            start = start.replace(day=1, hour=0)
            name, end = f"{start:%Y-%m}", (start + timedelta(days=32)).replace(day=1)
    return Span(name, start.timestamp(), end.timestamp())
