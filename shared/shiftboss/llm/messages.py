"""What goes to a model and what comes back, in our own terms and for every provider."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Schema:
    """A JSON Schema that the reply should fit, under the name that the server sees."""

    name: str
    definition: Json


@dataclass(frozen=True)
class Request:
    model: str
    messages: list[Json]  # in the Chat Completions form
    max_output_tokens: int
    temperature: float | None = None
    schema: Schema | None = None
    tools: Sequence[Json] = ()  # each with a name, a description and parameters


@dataclass(frozen=True)
class Usage:
    input_tokens: int  # cached ones included
    output_tokens: int  # reasoning included
    cached_tokens: int = 0  # input read from the provider's cache
    cache_write_tokens: int = 0  # input written to it, which some providers price higher


@dataclass(frozen=True)
class ToolCall:
    id: str  # never empty, and unique in its reply
    name: str
    arguments: str  # JSON text, as the model wrote it


@dataclass(frozen=True)
class Reply:
    """A reply that the provider has billed. Without `usage`, its true cost is unknown."""

    text: str
    cut_off: bool  # not a whole answer: it met the output limit or a filter, or is a refusal
    usage: Usage | None
    tool_calls: tuple[ToolCall, ...] = ()
    model: str = field(default="", compare=False)  # as the server names it, for traces


class Fault(StrEnum):
    """Why a request brought no reply, sorted by what should be done about it."""

    BUSY = "busy"  # rate-limited: wait, then ask again
    DOWN = "down"  # unreachable, timed out or broken: back off, or fail over
    LOCKED_OUT = "locked_out"  # wrong key, no credit or no such model: time will not mend it
    BAD_REQUEST = "bad_request"  # this request will never pass, though others may


@dataclass(frozen=True)
class Failure:
    fault: Fault
    message: str  # names cause and remedy, and holds no key
    maybe_billed: bool = False  # the request was sent, and no refusal came back
    retry_after: float | None = None  # seconds
