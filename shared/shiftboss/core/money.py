"""Money is counted in whole micro-dollars, so that sums are exact."""

from decimal import Decimal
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
