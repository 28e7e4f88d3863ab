"""Hours, days and months by the UTC calendar. Times are seconds since 1970."""

from datetime import UTC, datetime, timedelta
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple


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
