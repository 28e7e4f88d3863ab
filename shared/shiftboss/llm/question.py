"""What a step asks of a model, and what it gets."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from shiftboss.core.money import Cost
from shiftboss.llm.messages import Json, Schema, ToolCall
from shiftboss.llm.prompt import Promptable
from shiftboss.settings.team import SUPERVISOR


@dataclass(frozen=True)
class Margins:
    """What a subtask's call must leave in the job's budget, so that its output gets used."""

    reserve: Cost  # for the synthesis, as things stand
    aside: Callable[[int], Cost]  # for this subtask's next calls, by this call's output limit
    defer_to: Callable[[], Sequence[str]] | None = None  # finds those whose asides come first


@dataclass(frozen=True)
class Question:
    role: str
    model: str
    prompt: Promptable
    max_tokens: int
    temperature: float | None
    agent: str = SUPERVISOR
    schema: Schema | None = None
    tools: Sequence[Json] = ()
    margins: Margins | None = None
    seconds: float = float("inf")  # the provider's own limit also holds


@dataclass(frozen=True)
class Answer:
    text: str
    cut_off: bool
    model: str  # the one that replied, which may be a failover
    tool_calls: tuple[ToolCall, ...] = ()
    seconds: float = 0
    micro_usd: int = 0

    def to_journal(self) -> Json:
        return vars(self) | {"tool_calls": [asdict(call) for call in self.tool_calls]}

    @classmethod
    def from_journal(cls, saved: dict[str, Any]) -> Self:
        calls = tuple(ToolCall(**each) for each in saved["tool_calls"])
        return replace(cls(**saved), tool_calls=calls)
