"""The keywords that the clients take, for type checkers. `shiftboss.inputs` checks their values."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, Literal, TypedDict

from shiftboss.inputs import Priority

When = date | str  # a datetime too; UTC, unless it says otherwise
Group = Literal["tenant", "day", "team", "agent", "model"]
Budget = Mapping[str, float]  # max_cost_usd, max_total_tokens


class RequestFields(TypedDict, total=False):
    context: Any
    team: str | None
    tenant: str | None
    budget: Budget | None
    priority: Priority
    deadline_seconds: float | None
    output_schema: Mapping[str, Any] | None
    plan: Sequence[Mapping[str, Any]] | None
    metadata: Mapping[str, Any]
    idempotency_key: str | None
    webhook_url: str | None


class Filters(TypedDict, total=False):
    status: str | None
    reason: str | None
    batch: str | None
    team: str | None
    tenant: str | None
    since: When | None
