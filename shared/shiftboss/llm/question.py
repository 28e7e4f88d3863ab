"""What a step asks of a model, and what it gets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from shiftboss.core.money import Cost
from shiftboss.llm.messages import Schema
from shiftboss.llm.prompt import Prompt
from shiftboss.settings.team import SUPERVISOR


@dataclass(frozen=True)
class Margins:
    """What a subtask's call must leave in the job's budget, so that its output gets used."""

    reserve: Cost  # for the synthesis, as things stand
    aside: Callable[[int], Cost]  # for this subtask's next calls, by this call's output limit
    defer_to: Sequence[str] = ()  # subtasks whose asides come first


@dataclass(frozen=True)
class Question:
    role: str
    model: str
    prompt: Prompt
    max_tokens: int
    temperature: float | None
    agent: str = SUPERVISOR
    schema: Schema | None = None
    margins: Margins | None = None
    seconds: float = float("inf")  # the provider's own limit also holds


@dataclass(frozen=True)
class Answer:
    text: str
    cut_off: bool
    model: str  # the one that replied, which may be a failover
